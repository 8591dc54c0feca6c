/** A conversation is a fold over its run's log, so every tab and every reload sees the same. */

import { parseJson } from "./engine.js";
import { flightIn } from "./travel.js";

/** @import { Attachment } from "./attachments.js" */
/** @import { RunEvent } from "./server.js" */

/**
 * @typedef {{kind: "user", text: string, files: Attachment[]}} Said
 * @typedef {{kind: "reply", text: string, thinking: string, agent?: string, staff?: string, writing: boolean, stopped?: boolean, error?: string}} Reply
 * @typedef {{kind: "call", name: string, arguments: any, agent?: string, error?: string}} Call
 * @typedef {{kind: "result", value: any}} Result
 * @typedef {{kind: "approval", request: any, decision: any, search: any}} Approval
 * @typedef {{kind: "notice", tone: "quiet" | "bad", title: string, text?: string}} Notice
 * @typedef {(Said | Reply | Call | Result | Approval | Notice) & {version?: number, hidden?: boolean, messageId?: string}} Item
 * @typedef {"running" | "listening" | "asking" | "paused" | "parked" | "completed" | "failed" | "cancelled"} Status
 */

export class Conversation {
  /** @type {Item[]} */
  items = [];
  /** @type {Map<number, Item>} Messages that are stored, and that the run has yet to take. */
  queued = new Map();
  /** @type {{tool: string, fields: Map<string, unknown>} | null} A missing field is undefined. */
  collected = null;
  workflowName = "";
  /** @type {Status | null} */
  ended = null;
  /** @type {Status | null} */
  #held = null;
  #inTurn = false;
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
    if (this.#inTurn || this.queued.size) return "running";
    return this.#pendingApprovals.size ? "asking" : "listening";
  }

  /** @param {RunEvent} event */
  add({ seq, event_type: type, payload }) {
    switch (type) {
      case "workflow_started":
        this.workflowName = payload.workflow_name;
        return;
      case "workflow_paused":
        this.#held = "paused";
        if (payload.error?.code !== "restored") return;
        return this.#notice("bad", "Restored from a backup", "It waits for an operator’s check.");
      case "workflow_parked":
        this.#held = "parked";
        return this.#notice("bad", "The engine set this run aside", payload.error.message);
      case "workflow_resumed":
        this.#held = null;
        return;
      case "cancel_requested":
        if (this.#held !== "parked") return;
        return this.#notice("quiet", "Cancel requested", "The run ends once its code can go on.");
      case "workflow_completed":
        return this.#end("completed", "Conversation complete", payload.output?.summary);
      case "workflow_failed":
        return this.#end("failed", "The run failed", payload.error.message);
      case "workflow_cancelled":
        return this.#end("cancelled", "The run was cancelled");

      case "signal_received":
      case "update_received": {
        if (payload.name !== "user_message") return;
        const { message: text = "", $attachments: files = [] } = payload.payload ?? {};
        if (typeof text !== "string" || !Array.isArray(files)) return;
        if (text.trim() || files.length) this.queued.set(seq, { kind: "user", text, files });
        return;
      }
      case "message_refused":
        this.queued.delete(payload.source_seq);
        return this.#notice("bad", "That message was refused", payload.error.message);
      case "step_started":
        this.#inTurn ||= payload.name === "model";
        return;
      case "turn_ended":
        this.#inTurn = Boolean(payload.is_last);
        return;
      case "variable_set":
        return payload.name === "tool_data" ? this.#collect(payload.value) : undefined;

      case "message_delta": {
        const reply = this.#reply(payload);
        reply[payload.channel === "thinking" ? "thinking" : "text"] += payload.text;
        return this.#change(reply, { hidden: false });
      }
      case "message_discarded":
        return this.#change(this.#reply(payload), { text: "", thinking: "", hidden: true });
      case "model_retrying":
        // The first two pauses are over within a second and a half.
        if (payload.attempt !== 3) return;
        return this.#notice("quiet", "The model is unavailable", "Trying again until it is back.");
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

  /** @param {any} message */
  #complete(message) {
    const first = this.items.length;
    this.#addMessage(message);
    for (const item of this.items.slice(first)) item.messageId = message.message_id;
  }

  /** @param {any} rewound An edit or a regeneration drops what follows a user's message. */
  #rewind({ message_id, edited, kept = [] }) {
    const at = this.items.findIndex((item) => item.messageId === message_id);
    const later = this.items.splice(edited ? Math.max(at, 0) : at + 1);
    this.items.push(...later.filter((item) => kept.includes(item.messageId)));
  }

  /** @param {any} message */
  #addMessage(message) {
    const { role, content, error, agent } = message;
    if (role === "user") {
      this.queued.delete(message.source_seq);
      this.#inTurn = !message.imported;
      this.items.push({ kind: "user", text: content, files: message.attachments ?? [] });
    } else if (role === "tool") this.#answer(message);
    else if (role === "system") this.#notice(error ? "bad" : "quiet", "From the engine", content);
    else {
      const reply = this.#reply(message);
      this.#change(reply, {
        text: content ?? "",
        agent,
        staff: message.staff,
        messageId: message.message_id,
        writing: false,
        stopped: message.stopped,
        error: error?.message,
        hidden: !(content || reply.thinking || error || message.stopped),
      });
      for (const { id, name, arguments: values } of message.tool_calls ?? []) {
        /** @type {Call} */
        const call = { kind: "call", name, arguments: values, agent };
        this.items.push(call);
        this.#unanswered.set(`${agent} ${id}`, call);
      }
    }
  }

  /** @param {any} message */
  #answer({ tool_call_id, agent, content, error }) {
    const call = this.#unanswered.get(`${agent} ${tool_call_id}`);
    this.#unanswered.delete(`${agent} ${tool_call_id}`);
    if (call && error) this.#change(call, { error: error.message });
    if (error) return;
    const value = parse(content);
    if (Array.isArray(value?.flights)) this.#searches.push(value);
    this.items.push({ kind: "result", value });
  }

  /** @param {any} request */
  #ask(request) {
    const flightId = request.approval_data?.arguments?.flight_id;
    /** @type {Approval} */
    const approval = {
      kind: "approval",
      request,
      decision: null,
      search: this.#searches.findLast((search) => flightIn(search, flightId)),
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
    if (approval) this.#change(approval, { decision });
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

  /**
   * @param {Status} status
   * @param {string} title
   * @param {string} [text]
   */
  #end(status, title, text) {
    this.ended = status;
    for (const key of this.#pendingApprovals) this.#decide(key, { status: "cancelled" });
    for (const item of this.items) {
      if (item.kind === "reply" && item.writing)
        this.#change(item, { writing: false, stopped: true });
    }
    this.#notice(status === "failed" ? "bad" : "quiet", title, text);
  }

  /** @param {any} message */
  #reply({ message_id, agent }) {
    const id = `reply ${agent} ${message_id}`;
    if (!this.#byId.has(id)) {
      /** @type {Item} */
      const reply = { kind: "reply", text: "", thinking: "", agent, writing: true, hidden: true };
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
