/** One run: its controls, timeline, transcript and data. */

import { runPath } from "../api.js";
import { fill, h, icon } from "../dom.js";
import { cost, count, tokens } from "../format.js";
import { jsonView } from "../json.js";
import { Timeline } from "../timeline.js";
import { approvalCard } from "./approvals.js";
import { Controls } from "./controls.js";
import { Transcript } from "./transcript.js";
import {
  between,
  button,
  facts,
  identifier,
  live,
  problemLine,
  runLink,
  status,
  when,
} from "./widgets.js";

/** @import { Api, RunEvent } from "../api.js" */

/** @type {import("./widgets.js").Page} */
export function runPage({ api, id, signal }) {
  const transcript = new Transcript();
  const steps = new Steps();
  const problem = problemLine();
  const data = h("div", { class: "stack", tabindex: 0, hidden: true });
  const controls = new Controls(api, id, steps, problem, () => summary.refresh());

  const load = async () => ({
    run: await api.get(runPath(id)),
    approvals: [...steps.approvals.values()],
    inDoubt: [...steps.inDoubt],
  });
  const summary = live(signal, load, ({ run, approvals, inDoubt }, refresh) => [
    h(
      "div",
      { class: "heading" },
      h("a", { href: "#/runs", class: "back", "aria-label": "All runs" }, icon("back")),
      h("h1", {}, run.workflow_name),
      status(run.status),
      h("div", { class: "actions" }, controls.for(run)),
    ),
    runFacts(run),
    run.error && h("p", { class: "problem" }, run.error.message),
    ...inDoubt.map(([stepId, name]) =>
      h(
        "div",
        { class: "panel doubt" },
        h("p", {}, h("strong", {}, name), " was cut off, and may or may not have taken effect."),
        !run.ended_at &&
          button("Resolve", () => controls.resolve(stepId, name), { about: `${id} ${stepId}` }),
      ),
    ),
    ...approvals.map((approval) =>
      approvalCard(
        api,
        { ...approval, status: "pending", workflow_name: run.workflow_name },
        refresh,
      ),
    ),
  ]);

  const timeline = new Timeline();
  timeline.token = api.token();
  timeline.setAttribute("api-url", api.url);
  timeline.setAttribute("run-id", id);
  timeline.addEventListener("hwe-events", (event) => {
    /** @type {RunEvent[]} */
    const events = /** @type {CustomEvent} */ (event).detail;
    transcript.add(events);
    if (steps.add(events)) summary.refresh();
  });

  const tabs = [button("Transcript", () => showData(false)), button("Data", () => showData(true))];
  /** @param {boolean} shown */
  async function showData(shown) {
    data.hidden = !shown;
    transcript.element.hidden = shown;
    tabs[0].ariaPressed = String(!shown);
    tabs[1].ariaPressed = String(shown);
    if (shown) fill(data, await dataOf(api, id).catch(problemLine));
  }
  showData(false);

  const side = h(
    "section",
    { class: "panel side", "aria-label": "Transcript and data" },
    h("div", { class: "segments" }, tabs),
    transcript.element,
    data,
  );
  const chart = h("section", { class: "panel", "aria-label": "Timeline" }, timeline);
  return [summary.element, problem, h("div", { class: "split" }, chart, side)];
}

/** @param {any} run */
function runFacts(run) {
  const definition = run.definition_id && `#/definitions/${run.definition_id}`;
  return facts({
    Run: identifier(run.workflow_run_id),
    Started: when(run.created_at),
    Took: run.ended_at && between(run.created_at, run.ended_at),
    "Current step": run.current_step,
    Parent: run.parent_run_id && runLink(run.parent_run_id),
    Code: definition ? h("a", { href: definition }, "Definition") : "Python",
    User: run.user_id,
    Tokens: run.usage.calls > 0 && count(tokens(run.usage)),
    Cost: run.usage.calls > 0 && cost(run.usage),
    Runtime: run.runtime,
  });
}

/**
 * @param {Api} api
 * @param {string} id
 */
async function dataOf(api, id) {
  const run = await api.get(runPath(id));
  const { variables } = await api.get(`${runPath(id)}/query`, { all: "true" });
  return Object.entries({ Inputs: run.inputs, Result: run.result, Variables: variables }).map(
    ([name, value]) => value && h("div", {}, h("h2", {}, name), jsonView(value)),
  );
}

/** What the controls need to know from the log. */
export class Steps {
  /** @type {Map<string, {name: string, input: unknown}>} By step id. */
  all = new Map();
  /** @type {Map<string, string>} */
  inDoubt = new Map();
  /** @type {Map<string, any>} Those that are pending. */
  approvals = new Map();

  /**
   * @param {RunEvent[]} events
   * @returns {boolean} Whether the run's summary may have changed.
   */
  add(events) {
    for (const { event_type: type, payload, timestamp } of events) {
      if (type === "step_started" && payload.kind !== "internal") {
        if (!this.all.has(payload.step_id)) this.all.set(payload.step_id, payload);
      } else if (type === "step_failed" && payload.error.code === "outcome_unknown") {
        if (!payload.retry_at) this.inDoubt.set(payload.step_id, payload.name);
      } else if (type === "step_resolved") this.inDoubt.delete(payload.step_id);
      else if (type === "approval_requested") {
        this.approvals.set(payload.approval_key, { ...payload, created_at: timestamp });
      } else if (type === "approval_resolved") this.approvals.delete(payload.approval_key);
      else if (/^workflow_(completed|failed|cancelled)$/.test(type)) this.approvals.clear();
    }
    return events.some(({ event_type }) =>
      /^(workflow|approval)_|_(failed|resolved)$/.test(event_type),
    );
  }
}
