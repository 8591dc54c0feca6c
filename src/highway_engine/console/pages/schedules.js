/** Cron schedules. */

import { fill, h } from "../dom.js";
import { jsonView } from "../json.js";
import { ask } from "./ask.js";
import {
  button,
  heading,
  live,
  nothing,
  problemLine,
  reason,
  status,
  table,
  when,
} from "./widgets.js";

/** @type {import("./widgets.js").Page} */
export function schedulesPage({ api, signal }) {
  const problem = problemLine();

  function create() {
    const question = {
      title: "New schedule",
      text: "It starts the latest version of a workflow. A schedule of the same name is replaced.",
      action: "Save the schedule",
      fields: {
        job_name: { label: "Name", required: true },
        workflow_name: { label: "Workflow", required: true },
        schedule_cron: { label: "Cron expression", value: "0 9 * * 1-5", required: true },
        timezone: { label: "Time zone", value: Intl.DateTimeFormat().resolvedOptions().timeZone },
        inputs: { label: "Inputs (JSON)", json: {} },
      },
    };
    ask(question, (values) => api.post("/schedules", values).then(list.refresh));
  }

  /** @param {any} schedule */
  function actions(schedule) {
    const { schedule_id: about, job_name, is_active } = schedule;
    const path = `/schedules/${about}`;
    const flip = () => {
      fill(problem);
      api
        .send("PATCH", path, { is_active: !is_active })
        .then(list.refresh, (error) => fill(problem, reason(error)));
    };
    const question = {
      title: `Delete ${job_name}?`,
      text: "The runs that it has started go on.",
      subject: {
        Workflow: schedule.workflow_name,
        When: `${schedule.schedule_cron} ${schedule.timezone}`,
        Inputs: jsonView(schedule.inputs),
      },
      action: "Delete the schedule",
      danger: true,
    };
    const remove = () => ask(question, () => api.send("DELETE", path).then(list.refresh));
    return h(
      "div",
      { class: "actions" },
      button(is_active ? "Pause" : "Resume", flip, { about }),
      button("Delete", remove, { about }),
    );
  }

  /** @param {any[]} schedules */
  const scheduleTable = (schedules) =>
    table(schedules, {
      Name: (s) => [
        h("strong", {}, s.job_name),
        s.last_error && h("p", { class: "error" }, s.last_error),
      ],
      Status: (s) => status(s.is_active ? "active" : "paused"),
      Workflow: ({ workflow_name }) =>
        h("a", { href: `#/runs?${new URLSearchParams({ workflow_name })}` }, workflow_name),
      When: (s) => [h("code", {}, s.schedule_cron), ` ${s.timezone}`],
      "Next run": (s) => s.is_active && when(s.next_run_at),
      Actions: actions,
    });
  /** @type {ReturnType<typeof live>} */
  const list = live(
    signal,
    () => api.get("/schedules"),
    ({ schedules }) =>
      schedules.length
        ? scheduleTable(schedules)
        : nothing("No schedules", "A schedule starts a workflow at the times that you choose."),
  );
  return [
    heading("Schedules", button("New schedule", create, { kind: "primary" })),
    problem,
    list.element,
  ];
}
