/** One run: its controls, timeline, transcript and data. */

import { runPath } from "../api.js";
import { h } from "../dom.js";
import { cost, count, tokens } from "../format.js";
import { Timeline } from "../timeline.js";
import { approvalCard } from "./approvals.js";
import { Controls } from "./controls.js";
import { RunData } from "./run-data.js";
import { notableSteps, notices } from "./run-notices.js";
import { Transcript } from "./transcript.js";
import {
  backLink,
  between,
  button,
  facts,
  identifier,
  live,
  nothing,
  problemLine,
  runLink,
  runStatus,
  when,
} from "./widgets.js";

/** @import { RunEvent } from "../api.js" */

/** Events after which the summary is read again at once, and not only at its next turn. */
const CHANGES_SUMMARY = /^(workflow|approval|cancel|turn)_|_(failed|queued|resolved)$/;

/** @type {import("./widgets.js").Page} */
export function runPage({ api, id, signal }) {
  const timeline = new Timeline();
  const transcript = new Transcript();
  const data = new RunData(api, signal);
  /** @type {Map<string, any>} Those that are pending. */
  const approvals = new Map();
  const problem = problemLine();
  const controls = new Controls(api, id, timeline, problem, () => summary.refresh());
  const chart = h("section", { class: "panel", "aria-label": "Timeline" }, timeline);
  const panels = h("div", { class: "split" }, chart, sidePanel(transcript, data));

  const load = async () => ({
    run: await api.get(runPath(id)),
    pending: [...approvals.values()],
    steps: notableSteps(timeline.spans),
  });
  const whenMissing = () => {
    panels.remove(); // which ends the timeline's reading
    data.run = null;
    return nothing("No such run", "It may have been deleted, or belong to another tenant.");
  };
  const summary = live(
    signal,
    load,
    ({ run, pending, steps }, refresh) => {
      data.run = run;
      const about = { status: "pending", workflow_name: run.workflow_name };
      return [
        h(
          "div",
          { class: "heading" },
          backLink("#/runs", "All runs"),
          h("h1", {}, run.workflow_name),
          runStatus(run),
          h("div", { class: "actions" }, controls.for(run)),
        ),
        runFacts(run),
        ...notices(run, steps, controls),
        ...(run.ended_at ? [] : pending).map((a) => approvalCard(api, { ...a, ...about }, refresh)),
      ];
    },
    whenMissing,
  );

  timeline.token = api.token();
  timeline.setAttribute("api-url", api.url);
  timeline.setAttribute("run-id", id);
  timeline.addEventListener("hwe-events", (event) => {
    /** @type {RunEvent[]} */
    const events = /** @type {CustomEvent} */ (event).detail;
    transcript.add(events);
    for (const { event_type: type, payload, timestamp: created_at } of events) {
      if (type === "approval_resolved") approvals.delete(payload.approval_key);
      if (type === "approval_requested") {
        approvals.set(payload.approval_key, { ...payload, created_at });
      }
    }
    if (events.some(({ event_type }) => CHANGES_SUMMARY.test(event_type))) summary.refresh();
  });
  return [summary.element, problem, panels];
}

/**
 * @param {Transcript} transcript
 * @param {RunData} data
 */
function sidePanel(transcript, data) {
  const tabs = [button("Transcript", () => showData(false)), button("Data", () => showData(true))];
  /** @param {boolean} shown */
  function showData(shown) {
    data.element.hidden = !shown;
    transcript.element.hidden = shown;
    tabs[0].ariaPressed = String(!shown);
    tabs[1].ariaPressed = String(shown);
    data.refresh();
  }
  showData(false);
  return h(
    "section",
    { class: "panel side", "aria-label": "Transcript and data" },
    h("div", { class: "segments" }, tabs),
    transcript.element,
    data.element,
  );
}

/** @param {any} run */
function runFacts(run) {
  const { workflow_run_id: id, definition_id, schedule_id, usage } = run;
  const link = (/** @type {string} */ href, /** @type {string} */ text) => h("a", { href }, text);
  const parts = `${count(usage.input_tokens)} in and ${count(usage.output_tokens)} out`;
  const title = `${parts}, with its children's, and without what it has copied`;
  return facts({
    Run: identifier(id),
    Started: when(run.created_at),
    "Started by": schedule_id && link(`#/schedules/${schedule_id}`, "A schedule"),
    Took: run.ended_at && between(run.created_at, run.ended_at),
    "Current step": run.current_step,
    Parent: run.parent_run_id && runLink(run.parent_run_id),
    Code: definition_id ? link(`#/definitions/${definition_id}`, "Definition") : "Python",
    User: run.user_id,
    Chat: run.title && !run.parent_run_id && link(`#/conversations/${id}`, "Conversation"),
    Tokens: usage.calls > 0 && h("span", { title }, count(tokens(usage))),
    Cost: usage.calls > 0 && cost(usage),
    Queue: run.queue,
    Priority: run.priority,
    Runtime: run.runtime,
  });
}
