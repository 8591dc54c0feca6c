/** What an operator can do to one run. */

import { runPath } from "../api.js";
import { fill } from "../dom.js";
import { jsonView } from "../json.js";
import { ask } from "./ask.js";
import { button, identifier, reason } from "./widgets.js";

/** @import { Api } from "../api.js" */
/** @import { Steps } from "./run.js" */

export class Controls {
  /**
   * @param {Api} api
   * @param {string} runId
   * @param {Steps} steps
   * @param {HTMLElement} problem
   * @param {() => unknown} refresh
   */
  constructor(api, runId, steps, problem, refresh) {
    this.api = api;
    this.runId = runId;
    this.workflowName = "";
    this.path = runPath(runId);
    this.steps = steps;
    this.problem = problem;
    this.refresh = refresh;
  }

  /** @param {any} run */
  for({ status, ended_at, workflow_name }) {
    this.workflowName = workflow_name;
    const about = this.runId;
    const held = status === "paused" || status === "parked";
    const fork = button("Fork", () => this.fork(), { about });
    if (ended_at) {
      const retry =
        status === "failed" && button("Retry", () => this.retry(), { kind: "primary", about });
      return [retry, fork, button("Delete", () => this.delete(), { about })];
    }
    return [
      held
        ? button("Resume", () => this.order("resume"), { kind: "primary", about })
        : button("Pause", () => this.order("pause"), { about }),
      button("Signal", () => this.signal(), { about }),
      fork,
      button("Cancel", () => this.cancel(status === "parked"), { about }),
    ];
  }

  /** @type {typeof ask} Asks about this run, and says which it is. */
  ask(question, act) {
    const run = { Workflow: this.workflowName, Run: identifier(this.runId) };
    ask({ ...question, subject: { ...run, ...question.subject } }, act);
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
   * @param {{step_id?: string}} [body]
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
        subject: { "Fork from": this.steps.all.get(body?.step_id ?? "")?.name },
        action: "Go ahead anyway",
        danger: true,
      };
      this.ask(question, () => this.post(action, { ...body, [flag]: true }));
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
    this.ask(question, (values) => this.post("signals", values));
  }

  /** @param {boolean} isParked */
  cancel(isParked) {
    /** @type {[string, string][]} */
    const choices = [
      ["", isParked ? "Wait until its code can go on and clean up" : "Let it clean up"],
      ["force", "Force: end it at once, with no clean-up"],
    ];
    const question = {
      title: "Cancel this run?",
      text: "Its steps and children stop. This cannot be undone.",
      action: "Cancel the run",
      danger: true,
      fields: { reason: { label: "Reason (optional)" }, how: { label: "Clean-up", choices } },
    };
    this.ask(question, ({ reason, how }) =>
      this.post("cancel", { reason, force: how === "force" }),
    );
  }

  retry() {
    const text = "A new run keeps the finished steps, and goes on from the one that failed.";
    const question = { title: "Retry this run?", text, action: "Retry the run" };
    this.ask(question, () => this.postOrConfirm("retry"));
  }

  fork() {
    /** @type {[string, string][]} */
    const choices = [...this.steps.all].map(([id, { name }], index) => [
      id,
      `${index + 1}. ${name}`,
    ]);
    if (!choices.length) return fill(this.problem, "This run has no step to fork from yet.");
    const question = {
      title: "Fork this run",
      text: "A new run keeps everything before the step, and does that step and the rest anew.",
      action: "Fork the run",
      fields: { step_id: { label: "From step", choices: choices.reverse() } },
    };
    this.ask(question, (values) => this.postOrConfirm("fork", values));
  }

  /**
   * @param {string} stepId
   * @param {string} name
   */
  resolve(stepId, name) {
    /** @type {[string, string][]} */
    const choices = [
      ["completed", "It took effect"],
      ["failed", "It did not take effect"],
      ["retry", "Run it again"],
    ];
    const question = {
      title: "What really happened?",
      text: "Check with the system that the step called, then tell the run.",
      subject: { Step: name, Input: jsonView(this.steps.all.get(stepId)?.input) },
      action: "Resolve the step",
      fields: {
        outcome: { label: "Outcome", choices },
        output: { label: "Its result, if it took effect (JSON)", json: null },
        comment: { label: "Comment (optional)" },
      },
    };
    this.ask(question, (values) =>
      this.post(`steps/${encodeURIComponent(stepId)}/resolve`, values),
    );
  }

  delete() {
    const text = "Its log, its children and all their text are erased. This cannot be undone.";
    this.ask(
      { title: "Delete this run?", text, action: "Delete the run", danger: true },
      async () => {
        await this.api.send("DELETE", this.path);
        location.hash = "#/runs";
      },
    );
  }
}
