/** One run: its controls, timeline, transcript and data. */

import { runPath } from "../api.js";
import { fill, h, icon } from "../dom.js";
import { jsonView } from "../json.js";
import { Timeline } from "../timeline.js";
import { approvalCard } from "./approvals.js";
import { ask } from "./ask.js";
import { Transcript } from "./transcript.js";
import { between, button, live, problemLine, reason, runLink, status, when } from "./widgets.js";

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
    facts(run),
    run.error && h("p", { class: "problem" }, run.error.message),
    ...inDoubt.map(([stepId, name]) =>
      h(
        "div",
        { class: "panel doubt" },
        h("p", {}, h("strong", {}, name), " was cut off, and may or may not have taken effect."),
        !run.ended_at && button("Resolve", () => controls.resolve(stepId), { about: stepId }),
      ),
    ),
    ...approvals.map((approval) => approvalCard(api, { ...approval, status: "pending" }, refresh)),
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
function facts(run) {
  const definition = run.definition_id && `#/definitions/${run.definition_id}`;
  const entries = Object.entries({
    Run: h("span", { class: "id" }, run.workflow_run_id),
    Started: when(run.created_at),
    Took: run.ended_at && between(run.created_at, run.ended_at),
    "Current step": run.current_step,
    Parent: run.parent_run_id && runLink(run.parent_run_id),
    Code: definition ? h("a", { href: definition }, "Definition") : "Python",
    Runtime: run.runtime,
  });
  const pairs = entries.map(
    ([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value)),
  );
  return h("dl", { class: "facts" }, pairs);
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
class Steps {
  /** @type {Map<string, string>} Names by step id. */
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
        this.all.set(payload.step_id, payload.name);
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

class Controls {
  /**
   * @param {Api} api
   * @param {string} runId
   * @param {Steps} steps
   * @param {HTMLElement} problem
   * @param {() => unknown} refresh
   */
  constructor(api, runId, steps, problem, refresh) {
    this.api = api;
    this.path = runPath(runId);
    this.steps = steps;
    this.problem = problem;
    this.refresh = refresh;
  }

  /** @param {any} run */
  for({ status, ended_at }) {
    const held = status === "paused" || status === "parked";
    const fork = button("Fork", () => this.fork());
    if (ended_at) {
      const retry = status === "failed" && button("Retry", () => this.retry(), { kind: "primary" });
      return [retry, fork, button("Delete", () => this.delete())];
    }
    return [
      held
        ? button("Resume", () => this.order("resume"), { kind: "primary" })
        : button("Pause", () => this.order("pause")),
      button("Signal", () => this.signal()),
      fork,
      button("Cancel", () => this.cancel()),
    ];
  }

  /**
   * @param {string} action
   * @param {object} [body]
   */
  async post(action, body) {
    const answer = await this.api.post(`${this.path}/${action}`, body);
    if (answer.new_run_id) location.hash = `#/runs/${answer.new_run_id}`;
    else this.refresh();
  }

  /**
   * If the engine refuses because work might be done twice, ask again with its reason.
   * @param {string} action
   * @param {object} [body]
   */
  async postOrConfirm(action, body) {
    try {
      await this.post(action, body);
    } catch (error) {
      const flag = /** @type {any} */ (error).details?.needs;
      if (!flag) throw error;
      const question = {
        title: "Do it a second time?",
        text: reason(error),
        action: "Go ahead anyway",
        danger: true,
      };
      ask(question, () => this.post(action, { ...body, [flag]: true }));
    }
  }

  /** @param {string} action */
  order(action) {
    fill(this.problem);
    this.post(action).catch((error) => fill(this.problem, reason(error)));
  }

  signal() {
    const question = {
      title: "Send a signal",
      text: "It waits in the run’s inbox until the workflow asks for it.",
      action: "Send signal",
      fields: {
        signal_name: { label: "Name", required: true },
        signal_payload: { label: "Payload (JSON)", json: {} },
      },
    };
    ask(question, (values) => this.post("signals", values));
  }

  cancel() {
    const question = {
      title: "Cancel this run?",
      text: "Its steps and children stop, and it may clean up. This cannot be undone.",
      action: "Cancel the run",
      danger: true,
      fields: { reason: { label: "Reason (optional)" } },
    };
    ask(question, (values) => this.post("cancel", values));
  }

  retry() {
    const text = "A new run keeps the finished steps, and goes on from the one that failed.";
    const question = { title: "Retry this run?", text, action: "Retry the run" };
    ask(question, () => this.postOrConfirm("retry"));
  }

  fork() {
    /** @type {[string, string][]} */
    const choices = [...this.steps.all].map(([id, name], index) => [id, `${index + 1}. ${name}`]);
    if (!choices.length) return fill(this.problem, "This run has no step to fork from yet.");
    const question = {
      title: "Fork this run",
      text: "A new run keeps everything before the step, and does that step and the rest anew.",
      action: "Fork the run",
      fields: { step_id: { label: "From step", choices: choices.reverse() } },
    };
    ask(question, (values) => this.postOrConfirm("fork", values));
  }

  /** @param {string} stepId */
  resolve(stepId) {
    /** @type {[string, string][]} */
    const choices = [
      ["completed", "It took effect"],
      ["failed", "It did not take effect"],
      ["retry", "Run it again"],
    ];
    const question = {
      title: "What really happened?",
      text: "Check with the system that the step called, then tell the run.",
      action: "Resolve the step",
      fields: {
        outcome: { label: "Outcome", choices },
        output: { label: "Its result, if it took effect (JSON)", json: null },
        comment: { label: "Comment (optional)" },
      },
    };
    ask(question, (values) => this.post(`steps/${encodeURIComponent(stepId)}/resolve`, values));
  }

  delete() {
    const text = "Its log, its children and all their text are erased. This cannot be undone.";
    ask({ title: "Delete this run?", text, action: "Delete the run", danger: true }, async () => {
      await this.api.send("DELETE", this.path);
      location.hash = "#/runs";
    });
  }
}
