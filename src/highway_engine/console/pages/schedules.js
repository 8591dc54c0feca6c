/** Cron schedules: their list, and one with its history. */

import { fill, h } from "../dom.js";
import { momentIn } from "../format.js";
import { jsonView } from "../json.js";
import { may } from "../session.js";
import { ask } from "./ask.js";
import { askForSchedule, askToEdit } from "./launch.js";
import {
  backLink,
  between,
  button,
  facts,
  heading,
  live,
  nothing,
  problemLine,
  reason,
  runLink,
  status,
  table,
  when,
  withQuery,
} from "./widgets.js";

const HISTORY_SIZE = 25;

/** @type {import("./widgets.js").Page} */
export function schedulesPage({ api, signal }) {
  const problem = problemLine();
  /** @type {string[]} */
  let names = [];
  const list = live(
    signal,
    () => api.get("/schedules"),
    (/** @type {{schedules: any[]}} */ { schedules }, refresh) => {
      names = schedules.map((schedule) => schedule.job_name);
      if (!schedules.length) {
        return nothing(
          "No schedules",
          "A schedule starts a workflow at the times that you choose.",
        );
      }
      return table(schedules, {
        Name: (s) => [
          h("a", { class: "name", href: `#/schedules/${s.schedule_id}` }, s.job_name),
          h("p", { class: "error clipped" }, s.last_error ?? s.last_run?.error?.message),
        ],
        Status: (s) => scheduleStatus(s),
        Workflow: (s) => workflowLink(s),
        When: (s) => [h("code", {}, s.schedule_cron), h("p", {}, s.timezone)],
        "Last run": ({ last_run: run }) =>
          run && h("a", { href: `#/runs/${run.workflow_run_id}` }, status(run.status)),
        "Next run": (s) => s.is_active && zoned(s.next_run_at, s),
        ...(may("manage_workflows") && {
          Actions: (s) => h("div", { class: "actions" }, actions(api, s, problem, refresh)),
        }),
      });
    },
  );
  const create = () => askForSchedule(api, names, list.refresh);
  return [
    heading(
      "Schedules",
      may("manage_workflows") && button("New schedule", create, { kind: "primary" }),
    ),
    problem,
    list.element,
  ];
}

/** @type {import("./widgets.js").Page} */
export function schedulePage({ api, id, query, signal }) {
  const problem = problemLine();
  const page = { before: query.get("before"), limit: HISTORY_SIZE + 1 };
  const load = () =>
    Promise.all([api.get(`/schedules/${id}`), api.get(`/schedules/${id}/history`, page)]);
  const { element } = live(
    signal,
    load,
    ([schedule, { history }], refresh) => [
      h(
        "div",
        { class: "heading" },
        backLink("#/schedules", "All schedules"),
        h("h1", {}, schedule.job_name),
        scheduleStatus(schedule),
        may("manage_workflows") &&
          h("div", { class: "actions" }, actions(api, schedule, problem, refresh)),
      ),
      problem,
      scheduleFacts(schedule),
      trouble(schedule),
      h(
        "div",
        { class: "given" },
        given("Inputs", schedule.inputs),
        given("Context", schedule.context),
      ),
      h("h2", {}, "History"),
      ...historyOf(schedule, history, query),
    ],
    () => nothing("No such schedule", "It may have been deleted."),
  );
  return [element];
}

/** @param {any} schedule */
const scheduleStatus = ({ is_active, is_failing }) =>
  status(is_failing ? "failing" : is_active ? "active" : "paused");

/** @param {any} schedule */
const workflowLink = ({ workflow_name }) =>
  h("a", { href: `#/runs?${new URLSearchParams({ workflow_name })}` }, workflow_name);

/**
 * A time as the schedule's own clock shows it.
 * @param {string} time
 * @param {any} schedule
 */
const zoned = (time, { timezone }) => h("time", { datetime: time }, momentIn(time, timezone));

/** @param {any} schedule */
function scheduleFacts(schedule) {
  const { definition_id, version_pin, is_active, next_run_at } = schedule;
  return facts({
    Workflow: workflowLink(schedule),
    Version: definition_id
      ? h("a", { href: `#/definitions/${definition_id}` }, `v${version_pin}`)
      : "The latest",
    When: h("code", {}, schedule.schedule_cron),
    "Time zone": schedule.timezone,
    "Next run": is_active && zoned(next_run_at, schedule),
    "In your time": is_active && when(next_run_at),
    "Most runs at once": schedule.max_active_runs,
    "After downtime": schedule.catchup ? "A run for each missed time" : "One run",
    Queue: schedule.queue,
    User: schedule.user_id,
  });
}

/** @param {any} schedule */
function trouble({ failures_in_a_row: failures, last_error, is_failing }) {
  const runs =
    failures === 1 ? "A run has" : `${failures > 99 ? "At least 100" : failures} runs have`;
  const lines = [failures && `${runs} failed or parked, and none has completed since.`, last_error];
  const text = lines.filter(Boolean).join("\n");
  return text && h("p", { class: is_failing ? "problem" : "panel notice" }, text);
}

/**
 * @param {string} title
 * @param {unknown} value
 */
const given = (title, value) => !!value && h("div", {}, h("h2", {}, title), jsonView(value));

/**
 * @param {any} schedule
 * @param {any[]} history One more than a page, if there are older runs.
 * @param {URLSearchParams} query
 */
function historyOf(schedule, history, query) {
  const shown = history.slice(0, HISTORY_SIZE);
  const link = (/** @type {string} */ label, /** @type {string} */ before) =>
    h("a", { class: "button", href: withQuery(query, { before }) }, label);
  const runs = table(shown, {
    Due: (run) => zoned(run.scheduled_for, schedule),
    Status: (run) => status(run.status),
    Run: (run) => runLink(run.workflow_run_id),
    Error: (run) => run.error && h("span", { title: run.error.message }, run.error.message),
    "Ended after": (run) => run.ended_at && between(run.scheduled_for, run.ended_at),
  });
  return [
    shown.length ? runs : nothing("No runs", "Each run that it starts will appear here."),
    h(
      "div",
      { class: "actions" },
      query.has("before") && link("Newest runs", ""),
      history.length > shown.length && link("Older runs", shown.at(-1).scheduled_for),
    ),
  ];
}

/**
 * @param {import("../api.js").Api} api
 * @param {any} schedule
 * @param {HTMLElement} problem
 * @param {() => unknown} refresh
 */
function actions(api, schedule, problem, refresh) {
  const { schedule_id: about, job_name, is_active } = schedule;
  const path = `/schedules/${about}`;
  const flip = () => {
    fill(problem);
    api
      .send("PATCH", path, { is_active: !is_active })
      .then(refresh, (error) => fill(problem, reason(error)));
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
  const remove = async () => {
    await api.send("DELETE", path);
    if (location.hash === "#/schedules") refresh();
    else location.hash = "#/schedules";
  };
  return [
    button("Edit", () => askToEdit(api, schedule, refresh), { about }),
    button(is_active ? "Pause" : "Resume", flip, { about }),
    button("Delete", () => ask(question, remove), { about }),
  ];
}
