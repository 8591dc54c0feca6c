/** A conversation is a fold over its run's log, so every tab and every reload sees the same. */

import { isSubAgent, theAgent } from "./agents.js";
import { parseJson } from "./engine.js";
import { flightIn, isTicket } from "./travel.js";
import { lateOutcome } from "./wording.js";

/** @import { Attachment } from "./attachments.js" */
/** @import { RunEvent } from "./server.js" */
/** @import { Failure } from "./wording.js" */

/**
 * @typedef {{kind: "user", text: string, files: Attachment[], refused?: boolean}} Said
 * @typedef {{kind: "reply", text: string, thinking: string, speaker?: string, staff?: string, writing: boolean, stopped?: boolean, error?: Failure}} Reply
 * @typedef {{kind: "call", id: string, name: string, arguments: any, agent?: string, error?: Failure}} Call
 * @typedef {{kind: "result", value: any}} Result
 * @typedef {{kind: "approval", request: any, decision: any, search: any}} Approval
 * @typedef {{kind: "notice", tone: "aside" | "quiet" | "bad", title: string, text?: string}} Notice
 * @typedef {(Said | Reply | Call | Result | Approval | Notice) & {version?: number, hidden?: boolean, messageId?: string}} Item
 * @typedef {"running" | "listening" | "asking" | "ending" | "paused" | "parked" | "completed" | "failed" | "cancelled"} Status
 */

export class Conversation {
  /** @type {Item[]} */
  items = [];
  /** @type {Map<number, Item & Said>} Messages that are stored, and that the run has yet to take. */
  queued = new Map();
  /** @type {{tool: string, fields: Map<string, unknown>} | null} A missing field is undefined. */
  collected = null;
  /** @type {Map<string, any>} Every booking by its confirmation, even if an edit went back past it. */
  tickets = new Map();
  workflowName = "";
  summary = "";
  /** @type {string | null} The sub-agent that gets the next message. */
  subAgent = null;
  /** @type {number | null} When a model that is unavailable is asked again. */
  retryAt = null;
  lastEventAt = 0;
  canRetry = false;
  canRegenerate = false;
  /** The chat takes no more messages, but has yet to finish its turn or its summary. */
  isEnding = false;
  /** @type {Status | null} */
  ended = null;
  /** @type {Status | null} */
  #held = null;
  #inTurn = false;
  /** Several agents speak, so each reply says whose it is. */
  #hasTeam = false;
  /** @type {Set<number>} Requests to retry or regenerate, until their turn ends. */
  #repeats = new Set();
  /** @type {(Item & Reply) | null} */
  #failure = null;
  /** @type {Map<string, Item>} */
  #byId = new Map();
  /** @type {Map<string, Item & Call>} */
  #unanswered = new Map();
  /** @type {Set<string>} */
  #pendingApprovals = new Set();
  /** @type {Set<string>} Their arguments show on an approval card, and need no second place. */
  #toolsOnCards = new Set();
  /** @type {any[]} */
  #searches = [];

  /** @returns {Status} */
  get status() {
    if (this.ended || this.#held) return this.ended ?? this.#held ?? "running";
    if (this.isEnding) return this.#inTurn ? "running" : "ending";
    if (this.#inTurn || this.queued.size || this.#repeats.size) return "running";
    return this.#pendingApprovals.size ? "asking" : "listening";
  }

  /** Whether it takes more messages. */
  get isOpen() {
    return !this.ended && !this.isEnding;
  }

  get isWriting() {
    const last = this.items.at(-1);
    return last?.kind === "reply" && last.writing && !last.hidden && !this.queued.size;
  }

  /** The texts of the messages that the agent never read. */
  get undelivered() {
    const refused = this.items.filter((item) => item.kind === "user" && item.refused);
    return [...refused, ...this.queued.values()].map((item) => /** @type {Said} */ (item).text);
  }

  /** @param {RunEvent} event */
  add({ seq, event_type: type, timestamp, payload }) {
    this.lastEventAt = Date.parse(timestamp);
    switch (type) {
      case "workflow_started":
        this.workflowName = payload.workflow_name;
        return;
      case "workflow_paused":
        this.#held = "paused";
        if (payload.error?.code !== "restored") return;
        return this.#notice(
          "bad",
          "Restored from a backup",
          "It goes on once our staff have checked it.",
        );
      case "workflow_parked":
        this.#held = "parked";
        return this.#notice(
          "bad",
          "This conversation is on hold",
          "It goes on once a fault is mended.",
        );
      case "workflow_resumed":
        this.#held = null;
        return;
      case "cancel_requested":
        if (this.#held !== "parked") return;
        return this.#notice("quiet", "Cancel requested", "It ends once the fault is mended.");
      case "workflow_completed":
        this.summary = typeof payload.output?.summary === "string" ? payload.output.summary : "";
        return this.#end("completed");
      case "workflow_failed":
        return this.#end("failed");
      case "workflow_cancelled":
        return this.#end("cancelled");
      case "chat_ended": // The run may go on to another chat.
        this.isEnding = false;
        return;

      case "signal_received":
      case "update_received":
        return this.#receive(seq, payload);
      case "message_refused":
        return this.#refuse(payload.source_seq);
      case "step_started":
        this.#inTurn ||= payload.name === "model";
        return;
      case "turn_ended":
        return this.#endTurn(payload);
      case "variable_set":
        return payload.name === "tool_data" ? this.#collect(payload.value) : undefined;

      case "message_delta": {
        const reply = this.#reply(payload);
        this.retryAt = null;
        reply[payload.channel === "thinking" ? "thinking" : "text"] += payload.text;
        return this.#change(reply, { hidden: false });
      }
      case "message_discarded":
        return this.#change(this.#reply(payload), { text: "", thinking: "", hidden: true });
      case "model_retrying":
        this.retryAt = Date.parse(payload.retry_at);
        return;
      case "message_completed":
        return this.#complete(payload);
      case "chat_rewound":
        return this.#rewind(payload);
      case "chat_taken_over":
        return this.#notice("quiet", `${payload.staff} has joined the conversation`);
      case "chat_given_back":
        return this.#notice("quiet", "The agent is back");
      case "approval_requested":
        return this.#ask(payload);
      case "approval_resolved":
        return this.#decide(payload.approval_key, payload);
    }
  }

  /**
   * @param {number} seq
   * @param {any} message A signal or an update.
   */
  #receive(seq, { name, payload }) {
    if (name === "end_chat") this.isEnding = true;
    if (name === "retry_turn" || name === "regenerate") this.#repeats.add(seq);
    if (name === "retry_turn") {
      this.retryAt = null;
      this.#replaceFailure(null);
    }
    if (name !== "user_message") return;
    const { message: text = "", $attachments: files = [] } = payload ?? {};
    if (typeof text !== "string" || !Array.isArray(files)) return;
    if (text.trim() || files.length) this.queued.set(seq, { kind: "user", text, files });
  }

  /** @param {number} seq */
  #refuse(seq) {
    const message = this.queued.get(seq);
    this.queued.delete(seq);
    if (message) this.items.push({ ...message, refused: true });
    else if (this.#repeats.delete(seq)) this.#notice("aside", "That could not be tried again");
  }

  /** @param {any} turn */
  #endTurn({ status, is_last, agent = null, can_retry = false }) {
    this.#inTurn = false;
    this.#repeats.clear();
    this.isEnding ||= is_last;
    this.subAgent = agent;
    this.retryAt = null;
    this.canRetry = can_retry;
    this.canRegenerate = status === "answered" || status === "stopped";
  }

  /** @param {(Item & Reply) | null} failure Only a turn's latest failure is worth showing. */
  #replaceFailure(failure) {
    if (this.#failure) this.#change(this.#failure, { hidden: true });
    this.#failure = failure;
  }

  /** @param {any} message */
  #complete(message) {
    const first = this.items.length;
    if (message.role === "user") this.#addSaid(message);
    else if (message.role === "tool") this.#answer(message);
    else if (message.role === "assistant") this.#addReply(message);
    else this.#notice(message.error ? "bad" : "quiet", ...lateOutcome(message.error));
    for (const item of this.items.slice(first)) item.messageId = message.message_id;
  }

  /**
   * An edit or a regeneration drops what follows a user's message, but undoes no booking.
   * @param {any} rewound
   */
  #rewind({ message_id, edited, kept = [] }) {
    const at = this.items.findIndex((item) => item.messageId === message_id);
    const later = this.items.splice(edited ? Math.max(at, 0) : at + 1);
    const stays = (/** @type {Item} */ item) =>
      kept.includes(item.messageId) || (item.kind === "result" && isTicket(item.value));
    this.items.push(...later.filter(stays));
    this.#inTurn = true;
  }

  /** @param {any} message */
  #addSaid({ content, attachments = [], source_seq, imported }) {
    this.queued.delete(source_seq);
    this.#inTurn = !imported;
    this.#failure = null;
    this.items.push({ kind: "user", text: content, files: attachments });
  }

  /** @param {any} message */
  #addReply(message) {
    const { content = "", error, agent, stopped, tool_calls: calls = [] } = message;
    const reply = this.#reply(message);
    this.retryAt = null;
    if (error) this.#replaceFailure(reply);
    this.#change(reply, {
      text: content,
      staff: message.staff,
      messageId: message.message_id,
      writing: false,
      stopped,
      error,
      hidden: !(content.trim() || reply.thinking || error || stopped),
    });
    for (const { id, name, arguments: values } of calls) {
      const hidden = Boolean(agent) && name === "finish"; // Its parent's result says as much.
      /** @type {Item} */
      const call = { kind: "call", id, name, arguments: values, agent, hidden };
      this.items.push(call);
      this.#unanswered.set(`${agent} ${id}`, call);
      this.#hasTeam ||= isSubAgent(name);
    }
  }

  /** @param {any} message */
  #answer({ tool_call_id, name, agent, content, error }) {
    const call = this.#unanswered.get(`${agent} ${tool_call_id}`);
    this.#unanswered.delete(`${agent} ${tool_call_id}`);
    if (name === this.subAgent) {
      this.subAgent = this.collected = null;
      this.#notice("aside", `Back with ${theAgent(agent ?? this.workflowName)}`);
    }
    if (call && error) this.#change(call, { error });
    if (error) return;
    const value = parse(content);
    if (Array.isArray(value?.flights)) this.#searches.push(value);
    if (isTicket(value)) {
      if (this.tickets.has(value.confirmation)) return; // A regenerated call books nothing anew.
      this.tickets.set(value.confirmation, value);
    }
    this.items.push({ kind: "result", value });
  }

  /** @param {any} request */
  #ask(request) {
    const booking = request.approval_data?.arguments;
    /** @type {Approval} */
    const approval = {
      kind: "approval",
      request,
      decision: null,
      search: this.#searches.findLast((search) => flightIn(search, booking)),
    };
    this.items.push(approval);
    this.#toolsOnCards.add(request.approval_data?.tool);
    this.collected = null;
    this.#byId.set(`approval ${request.approval_key}`, approval);
    this.#pendingApprovals.add(request.approval_key);
  }

  /**
   * @param {string} key
   * @param {any} decision
   */
  #decide(key, decision) {
    this.#pendingApprovals.delete(key);
    this.#inTurn ||= decision.status === "approved" || decision.status === "rejected";
    const approval = this.#byId.get(`approval ${key}`);
    if (approval?.kind !== "approval") return;
    this.#change(approval, { decision });
    const call = [...this.#unanswered.values()].find(
      ({ id }) => id === approval.request.tool_call_id,
    );
    if (call && decision.arguments) this.#change(call, { arguments: decision.arguments });
  }

  /** @param {any} toolData */
  #collect(toolData) {
    const isOnCard = this.#toolsOnCards.has(toolData?.tool) && !toolData?.missing?.length;
    if (!toolData?.tool || isOnCard) {
      this.collected = null;
      return;
    }
    const values = toolData.arguments ?? {};
    const names = [...Object.keys(values), ...(toolData.missing ?? [])];
    // A field keeps its place as it fills in.
    const before = this.collected?.tool === toolData.tool ? this.collected?.fields.keys() : [];
    const ordered = [...(before ?? []), ...names].filter((name) => names.includes(name));
    const fields = new Map(ordered.map((name) => [name, values[name]]));
    this.collected = { tool: toolData.tool, fields };
  }

  /** @param {Status} status */
  #end(status) {
    this.ended = status;
    for (const key of this.#pendingApprovals) this.#decide(key, { status: "cancelled" });
    for (const item of this.items) {
      if (item.kind === "reply" && item.writing)
        this.#change(item, { writing: false, stopped: true });
    }
  }

  /** @param {any} message */
  #reply({ message_id, agent }) {
    const id = `reply ${agent} ${message_id}`;
    if (!this.#byId.has(id)) {
      const speaker = agent ?? (this.#hasTeam ? this.workflowName : undefined);
      /** @type {Item} */
      const reply = { kind: "reply", text: "", thinking: "", speaker, writing: true, hidden: true };
      this.#byId.set(id, reply);
      this.items.push(reply);
    }
    return /** @type {Item & Reply} */ (this.#byId.get(id));
  }

  /**
   * @param {Notice["tone"]} tone
   * @param {string} title
   * @param {string} [text]
   */
  #notice(tone, title, text) {
    this.items.push({ kind: "notice", tone, title, text });
  }

  /**
   * @template {Item} Changed
   * @param {Changed} item
   * @param {Partial<Changed>} fields
   */
  #change(item, fields) {
    Object.assign(item, fields, { version: (item.version ?? 0) + 1 });
  }
}

/** @param {string} content A tool's result, which may have been cut short. */
function parse(content) {
  try {
    return parseJson(content);
  } catch {
    return null;
  }
}
