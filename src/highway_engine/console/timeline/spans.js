/** Folds a run's log into spans: the things that took time, and the moments between them. */

import { duration, glimpse } from "../format.js";

/** @import { RunEvent } from "../api.js" */

/**
 * @typedef {"model" | "tool" | "step" | "wait" | "approval" | "child" | "pause"} Lasting
 * @typedef {"message" | "signal" | "worker" | "note" | "end"} Instant
 * @typedef {"open" | "done" | "failed" | "lost" | "unknown" | "cancelled"} State
 * @typedef {{code: string, message: string}} Failure
 * @typedef {{start: number, end: number | null, state: State, worker: string, error?: Failure}} Attempt
 * @typedef {{outcome: keyof typeof OUTCOMES, by: string, comment: string, at: number}} Resolution
 *
 * @typedef {object} Span
 * @property {Lasting | Instant} kind
 * @property {string} name
 * @property {string} note A few words beside the name.
 * @property {number} start
 * @property {number | null} end
 * @property {State} state
 * @property {Attempt[]} attempts Of a step.
 * @property {number} version Grows whenever the span changes.
 * @property {boolean} [instant]
 * @property {string} [badge]
 * @property {unknown} [input]
 * @property {unknown} [output]
 * @property {Failure} [error]
 * @property {{input_tokens: number, output_tokens: number}} [usage]
 * @property {string} [runId] Of a child.
 * @property {string} [stepId]
 * @property {Resolution} [resolution] Of a step whose outcome was unknown.
 * @property {boolean} [isCopy] It happened in the run that this one retries or was forked from.
 */

export const OUTCOMES = {
  completed: "It took effect",
  failed: "It did not take effect",
  retry: "Run it again",
};

const SUB_AGENT = "_sub_agent";
const AGENT_INBOX = ["user_message", "stop", "end_chat"];

export class Spans {
  /** @type {Span[]} In the order in which they began. */
  all = [];
  totals = { modelCalls: 0, toolCalls: 0, retries: 0 };
  /** @type {string | null} The worker that started the latest step. */
  worker = null;
  /** @type {Map<string, Span>} */
  #byId = new Map();
  #time = 0;

  /** @param {RunEvent} event */
  add({ event_type: type, timestamp, payload }) {
    if (type === "message_delta") return;
    this.#time = Date.parse(timestamp);
    switch (type) {
      case "workflow_started":
        return this.#mark("end", "Started", payload.workflow_name, { input: payload.inputs });
      case "workflow_completed":
        return this.#finish("Completed", "done", { output: payload.output });
      case "workflow_failed":
        return this.#finish("Failed", "failed", failure(payload.error));
      case "workflow_cancelled":
        return this.#finish("Cancelled", "cancelled", {
          input: payload,
          badge: payload.forced_by && "forced",
          note: [payload.forced_by && `by ${payload.forced_by}`, payload.reason]
            .filter(Boolean)
            .join(": "),
        });
      case "cancel_requested":
        return this.#mark("signal", "Cancel requested", payload.reason ?? "", { input: payload });
      case "workflow_paused":
        return this.#hold("Paused", payload.error ? failure(payload.error) : { input: payload });
      case "workflow_parked":
        return this.#hold("Parked", failure(payload.error));
      case "workflow_resumed":
        return this.#close("pause", "done");
      case "workflow_forked":
        return this.#endCopy(payload);

      case "step_queued":
        return this.#queue(payload);
      case "step_started":
        return this.#startAttempt(payload);
      case "step_completed":
        return this.#endStep(payload.step_id, "done", { output: payload.output });
      case "step_failed":
        return this.#failAttempt(payload);
      case "step_cancelled":
        return this.#endStep(payload.step_id, payload.outcome_unknown ? "unknown" : "cancelled");
      case "step_resolved":
        return this.#resolve(payload);

      case "wait_started":
        return this.#startWait(payload);
      case "wait_completed":
        return this.#close(`wait ${payload.wait_id}`, "done");
      case "wait_cancelled":
        return this.#close(`wait ${payload.wait_id}`, "cancelled");

      case "child_started":
        return this.#open(`child ${payload.run_id}`, "child", payload.workflow_name, {
          ...(payload.workflow_name === SUB_AGENT && { name: "Sub-agent" }),
          runId: payload.run_id,
        });
      case "child_ended":
        return this.#close(
          `child ${payload.run_id}`,
          payload.status === "completed" ? "done" : payload.status,
          payload.error ? failure(payload.error) : { output: payload.output },
        );

      case "approval_requested":
        return this.#open(`approval ${payload.approval_key}`, "approval", "Approval", {
          note: payload.approval_data?.tool ?? payload.title,
          input: payload.approval_data,
          badge: "pending",
        });
      case "approval_resolved":
        return this.#close(
          `approval ${payload.approval_key}`,
          payload.status === "approved" ? "done" : "cancelled",
          { output: payload, badge: payload.status },
        );

      case "signal_received":
      case "update_received":
        return this.#receive(type === "signal_received" ? "Signal" : "Update", payload);
      case "turn_ended":
        return payload?.status === "waiting" || payload?.is_last ? undefined : this.#rest();
      case "chat_ended":
        return this.#close("rest", "done");
      case "chat_rewound":
        return this.#mark("note", payload?.edited ? "Edit" : "Regenerate", "", { input: payload });
      case "chat_taken_over":
        return this.#mark("note", "Taken over", glimpse(payload?.staff), { input: payload });
      case "chat_given_back":
        return this.#mark("note", "Given back", "", { input: payload });
      case "chat_started":
      case "view_saved":
      case "message_completed":
      case "message_discarded":
      case "update_replied":
      case "variable_set":
      case "variable_appended":
      case "cancel_delivered":
      case "interrupt_requested":
      case "outcome_delivered":
      case "result_kept":
      case "snapshot_taken":
      case "patch_applied":
        return;
      default:
        return this.#mark("note", type, glimpse(payload), { input: payload });
    }
  }

  /** @param {any} step */
  #queue({ step_id, name, concurrency, rate }) {
    const id = `queue ${step_id}`;
    if (this.#byId.get(id)?.end === null) return; // another worker has taken the run, and waits on
    const each = (/** @type {any} */ { key }) => (key ? ` for each ${key}` : "");
    const limits = [
      concurrency && `${concurrency.count} at once${each(concurrency)}`,
      rate && `${rate.count} in ${duration(rate.per * 1000)}${each(rate)}`,
    ];
    this.#close("rest", "done");
    this.#open(id, "wait", "Queued", {
      note: `${name} is limited to ${limits.filter(Boolean).join(", and to ")}`,
      input: { concurrency, rate },
    });
  }

  /** @param {any} step */
  #startAttempt({ step_id, name, kind, worker, input }) {
    const id = `step ${step_id}`;
    this.#close(`queue ${step_id}`, "done");
    if (this.worker !== null && worker !== this.worker) {
      this.#mark("worker", "New worker", worker, { input: { from: this.worker, to: worker } });
    }
    this.worker = worker;
    if (kind === "internal") return;
    this.#close("rest", "done");

    if (!this.#byId.has(id)) {
      const shownAs = kind === "model" || kind === "tool" ? kind : "step";
      this.#open(id, shownAs, kind === "model" && name === "model" ? "Model" : name, {
        input,
        stepId: step_id,
        note: kind === "tool" ? glimpse(input?.arguments ?? input) : "",
      });
    }
    const span = /** @type {Span} */ (this.#byId.get(id));
    if (span.isCopy || !span.attempts.length) {
      if (kind === "model") this.totals.modelCalls++;
      if (kind === "tool") this.totals.toolCalls++;
    }
    // An attempt that is still open when the next begins died with its worker, or stayed behind.
    this.#endAttempt(span, span.isCopy ? "cancelled" : "lost");
    span.attempts.push({ start: this.#time, end: null, state: "open", worker });
    if (span.attempts.length > 1) {
      this.totals.retries++;
      const badge = `attempt ${span.attempts.length}`;
      this.#change(id, { badge, end: null, state: "open", error: undefined, isCopy: false });
    }
  }

  /**
   * All so far is a copy. The totals begin again, since a run's usage counts only its own calls.
   * @param {any} fork
   */
  #endCopy(fork) {
    for (const span of this.all) Object.assign(span, { isCopy: true }).version++;
    this.totals = { modelCalls: 0, toolCalls: 0, retries: 0 };
    this.worker = null;
    const name = fork.retried?.length ? "Retried" : "Forked";
    this.#mark("note", name, `from run ${fork.run_id.slice(0, 8)}`, { input: fork });
  }

  /** @param {any} resolved */
  #resolve({ step_id, outcome, output, by, comment }) {
    this.#change(`step ${step_id}`, {
      state: outcome === "completed" ? "done" : "cancelled",
      badge: "resolved",
      note: `by ${by}${comment && `: ${glimpse(comment)}`}`,
      resolution: { outcome, by, comment, at: this.#time },
      error: undefined,
      output,
    });
  }

  /** @param {any} step */
  #failAttempt({ step_id, error, retry_at }) {
    const state = error.code === "outcome_unknown" ? "unknown" : "failed";
    if (!retry_at) return this.#endStep(step_id, state, failure(error));
    this.#endAttempt(this.#byId.get(`step ${step_id}`), state, error);
    this.#change(`step ${step_id}`, { badge: "will retry" });
  }

  /**
   * @param {string} stepId
   * @param {State} state
   * @param {Partial<Span>} fields
   */
  #endStep(stepId, state, fields = {}) {
    this.#close(`queue ${stepId}`, "cancelled");
    const span = this.#byId.get(`step ${stepId}`);
    if (!span) return;
    this.#endAttempt(span, state, fields.error);
    const badge = { unknown: "outcome unknown", failed: "failed", cancelled: "cancelled" };
    this.#close(`step ${stepId}`, state, fields);
    if (state in badge) span.badge = badge[/** @type {keyof typeof badge} */ (state)];
    if (span.kind === "model" && state === "done") this.#noteReply(span);
  }

  /**
   * @param {Span | undefined} span
   * @param {State} state
   * @param {Failure} [error]
   */
  #endAttempt(span, state, error) {
    const attempt = span?.attempts.at(-1);
    if (attempt?.state === "open") Object.assign(attempt, { end: this.#time, state, error });
  }

  /** @param {any} wait */
  #startWait({ wait_id, events, deadline }) {
    /** @type {string[]} */
    const names = events ?? [];
    if (names.some(isPlumbing)) return;
    // An agent listens during its turns too, which is not waiting.
    if (names.includes("stop")) {
      const isAgent = names.every((name) => AGENT_INBOX.includes(name));
      if (isAgent && this.all.length === 1 && this.all[0].note !== SUB_AGENT) this.#rest();
      if (isAgent) return;
    }
    this.#open(`wait ${wait_id}`, "wait", names.length ? "Wait" : "Timer", {
      note: names.length ? `for ${names.join(" or ")}` : "",
      input: { events: names, deadline },
    });
  }

  #rest() {
    this.#close("rest", "done");
    this.#open("rest", "wait", "Wait", { note: "for a message" });
  }

  /**
   * @param {string} how
   * @param {any} message
   */
  #receive(how, { name, payload }) {
    if (isPlumbing(name)) return;
    const input = { name, payload };
    if (name === "user_message" || name === "end_chat") this.#close("rest", "done");
    if (name === "user_message")
      this.#mark("message", "Message", glimpse(payload?.message ?? payload), { input });
    else this.#mark("signal", how, glimpse(input), { input });
  }

  /** @param {Span} span A model call that has completed. */
  #noteReply(span) {
    /** @type {any} */
    const output = span.output ?? {};
    const { content, response, value, tool_calls } = output.message ?? output;
    const tools = Array.isArray(tool_calls) ? tool_calls.map((c) => (c.function ?? c).name) : [];
    span.note = tools.length ? `chose ${tools.join(", ")}` : glimpse(content ?? response ?? value);
    if (typeof output.usage?.input_tokens === "number") span.usage = output.usage;
  }

  /**
   * @param {string} name
   * @param {Partial<Span>} fields
   */
  #hold(name, fields) {
    this.#close("pause", "done");
    this.#open("pause", "pause", name, fields);
  }

  /**
   * @param {string} name
   * @param {State} state
   * @param {Partial<Span>} fields
   */
  #finish(name, state, fields) {
    for (const [id, span] of this.#byId) {
      if (span.end !== null) continue;
      this.#endAttempt(span, "cancelled");
      this.#close(id, "cancelled", { badge: undefined });
    }
    this.#mark("end", name, "", { state, ...fields });
  }

  /**
   * @param {string} id
   * @param {Lasting} kind
   * @param {string} name
   * @param {Partial<Span>} fields
   */
  #open(id, kind, name, fields) {
    this.#byId.set(id, this.#push(kind, name, fields));
  }

  /**
   * @param {Instant} kind
   * @param {string} name
   * @param {string} note
   * @param {Partial<Span>} fields
   */
  #mark(kind, name, note, fields) {
    this.#push(kind, name, { note, instant: true, end: this.#time, state: "done", ...fields });
  }

  /**
   * @param {Span["kind"]} kind
   * @param {string} name
   * @param {Partial<Span>} fields
   */
  #push(kind, name, fields) {
    const start = this.#time;
    /** @type {Span} */
    const span = {
      kind,
      name,
      note: "",
      start,
      end: null,
      state: "open",
      attempts: [],
      version: 0,
    };
    this.all.push(Object.assign(span, fields));
    return span;
  }

  /**
   * @param {string} id
   * @param {State} state
   * @param {Partial<Span>} fields
   */
  #close(id, state, fields = {}) {
    if (this.#byId.get(id)?.end === null) this.#change(id, { end: this.#time, state, ...fields });
  }

  /**
   * @param {string} id
   * @param {Partial<Span>} fields
   */
  #change(id, fields) {
    const span = this.#byId.get(id);
    if (span) Object.assign(span, fields).version++;
  }
}

/**
 * Such waits and signals are drawn as the approval or the child that they serve.
 * @param {string} name
 */
const isPlumbing = (name) => name.startsWith("$");

/** @param {Failure} error */
const failure = (error) => ({ error, note: glimpse(error.message) });
