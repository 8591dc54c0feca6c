/** What an operator can do to one run. */

import { runPath } from "../api.js";
import { fill } from "../dom.js";
import { jsonView } from "../json.js";
import { OUTCOMES } from "../timeline/spans.js";
import { ask } from "./ask.js";
import { forkPointField } from "./fork-points.js";
import { button, identifier, reason, runLink } from "./widgets.js";

/** @import { Api } from "../api.js" */
/** @import { Timeline } from "../timeline.js" */

export class Controls {
  /**
   * @param {Api} api
   * @param {string} runId
   * @param {Timeline} timeline
   * @param {HTMLElement} problem
   * @param {() => unknown} refresh
   */
  constructor(api, runId, timeline, problem, refresh) {
    this.api = api;
    this.runId = runId;
    this.workflowName = "";
    this.path = runPath(runId);
    this.timeline = timeline;
    this.problem = problem;
    this.refresh = refresh;
  }

  /** @param {any} run Its `actions` are those that its state and the token allow. */
  for(run) {
    this.workflowName = run.workflow_name;
    const retry = run.successors?.find((/** @type {any} */ link) => link.kind === "retry");
    /**
     * @param {string} label
     * @param {() => unknown} click
     */
    const offer = (label, click, isPrimary = false) =>
      run.actions.includes(label.toLowerCase()) &&
      button(label, click, { kind: isPrimary ? "primary" : undefined, about: this.runId });
    return [
      offer("Resume", () => this.order("resume"), true),
      offer("Retry", () => this.retry(retry?.workflow_run_id), !retry),
      !run.cancel_requested && offer("Pause", () => this.order("pause")),
      offer("Signal", () => this.signal()),
      offer("Fork", () => this.fork()),
      !run.cancel_requested && offer("Cancel", () => this.cancel(run.status === "parked")),
      offer("Delete", () => this.delete()),
    ];
  }

  /** @param {string} [stepId] */
  step(stepId) {
    return stepId ? this.timeline.spans.find((span) => span.stepId === stepId) : undefined;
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
        subject: { "Fork from": this.step(body?.step_id)?.name },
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

  forceCancel() {
    const text =
      "It ends at once. Clean-up that has not finished, such as a refund, is left undone.";
    const question = { title: "End this run now?", text, action: "End the run", danger: true };
    this.ask(question, () => this.post("cancel", { force: true }));
  }

  /** @param {string} [earlier] The id of a retry that it has had. */
  retry(earlier) {
    if (!earlier) {
      const text =
        "A new run goes on from the step that failed or, if it cannot, starts afresh. You are asked before a finished step is done again.";
      const question = { title: "Retry this run?", text, action: "Retry the run" };
      return this.ask(question, () => this.postOrConfirm("retry"));
    }
    const question = {
      title: "Retry it a second time?",
      text: "This run has been retried. Another retry does every step again, from the start.",
      subject: { "Retried as": runLink(earlier) },
      action: "Retry from the start",
      danger: true,
    };
    this.ask(question, () => this.post("retry", { from_start: true }));
  }

  fork() {
    const step_id = forkPointField(this.timeline.spans);
    if (!step_id) return fill(this.problem, "This run has no step to fork from yet.");
    const question = {
      title: "Fork this run",
      text: "A new run keeps everything before the step, and does that step and the rest anew.",
      action: "Fork the run",
      fields: { step_id },
    };
    this.ask(question, (values) => this.postOrConfirm("fork", values));
  }

  /**
   * @param {string} stepId
   * @param {string} name
   */
  resolve(stepId, name) {
    const question = {
      title: "What really happened?",
      text: "Check with the system that the step called, then tell the run.",
      subject: { Step: name, Input: jsonView(this.step(stepId)?.input) },
      action: "Resolve the step",
      fields: {
        outcome: { label: "Outcome", choices: Object.entries(OUTCOMES) },
        output: { label: "Its result, if it took effect (JSON)", json: null },
        comment: { label: "Comment (optional)", hint: "How you know. It is kept with your name" },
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
