/** A run's messages as plain text, with nothing left out. */

import { fill, h } from "../dom.js";
import { glimpse } from "../format.js";
import { jsonView } from "../json.js";

export class Transcript {
  element = h("div", { class: "transcript", tabindex: 0 });
  /** @type {Map<string, HTMLElement>} */
  #messages = new Map();
  /** @type {Map<string, HTMLElement[]>} By a call's id, what says that its outcome is unknown. */
  #inDoubt = new Map();
  /** @type {HTMLElement[]} Such a notice comes just before the call's result, which has the id. */
  #warnings = [];

  constructor() {
    keepEndInView(this.element);
  }

  /** @param {import("../api.js").RunEvent[]} events */
  add(events) {
    const { element } = this;
    const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
    for (const { event_type: type, payload } of events) {
      if (type === "message_completed") this.#complete(payload);
      else if (type === "message_discarded") fill(this.#message(payload));
      else if (type === "chat_rewound") this.#rewind(payload);
      else if (type === "message_delta" && payload.channel === "text") {
        const message = this.#message(payload);
        if (!message.firstChild) fill(message, speaker(payload), h("p"));
        message.lastElementChild?.append(payload.text);
      }
    }
    if (atEnd) element.scrollTop = element.scrollHeight;
  }

  /** @param {any} payload */
  #complete(payload) {
    const { role, error, tool_call_id: callId } = payload;
    const message = this.#message(payload);
    fill(message, whole(payload));
    // The engine's notice about a call says how it really ended.
    if (role === "system" && callId) this.#settle(callId);
    if (error?.code !== "outcome_unknown") return;
    if (callId) this.#inDoubt.set(callId, [...this.#warnings.splice(0, 1), message]);
    else this.#warnings.push(message);
  }

  /** @param {string} callId */
  #settle(callId) {
    for (const message of this.#inDoubt.get(callId) ?? []) {
      message.firstChild?.appendChild(document.createTextNode(" · settled"));
      message.querySelector(".error")?.replaceWith(h("p", {}, "The outcome was unknown at first."));
    }
    this.#inDoubt.delete(callId);
  }

  /**
   * What an edit or a regeneration drops is marked, since an operator should still see it.
   * @param {any} payload
   */
  #rewind({ message_id, edited, kept = [] }) {
    const ids = [...this.#messages.keys()];
    for (const id of ids.slice(ids.indexOf(message_id) + (edited ? 0 : 1))) {
      const message = this.#messages.get(id);
      if (!message || kept.includes(id) || message.dataset.dropped) continue;
      message.dataset.dropped = "true";
      message.firstChild?.appendChild(document.createTextNode(" · dropped"));
    }
  }

  /** @param {any} payload */
  #message({ message_id }) {
    const message = this.#messages.get(message_id) ?? this.element.appendChild(h("div"));
    this.#messages.set(message_id, message);
    return message;
  }
}

/**
 * A notice or the box for replies takes room from the messages, which must not hide the last.
 * @param {HTMLElement} element
 */
function keepEndInView(element) {
  let height = Infinity;
  new ResizeObserver(() => {
    element.scrollTop += Math.min(Math.max(height - element.clientHeight, 0), element.scrollHeight);
    height = element.clientHeight;
  }).observe(element);
}

/** @param {any} message */
function speaker({ role = "assistant", agent, name, staff, stopped }) {
  const about = [staff ? `${staff} (staff)` : role, agent, name, stopped && "stopped"]
    .filter(Boolean)
    .join(" · ");
  return h("p", { class: "speaker", "data-role": role }, about);
}

/** @param {any} message */
function whole(message) {
  const { role, content, error, tool_calls, attachments } = message;
  const text =
    role === "tool" && !error
      ? folded(glimpse(content), () => h("pre", { class: "json" }, content))
      : content && h("p", { class: error && "error" }, content);
  const calls = (tool_calls ?? []).map((/** @type {any} */ call) =>
    folded(`${call.name}(${glimpse(call.arguments)})`, () => jsonView(call.arguments)),
  );
  const files = (attachments ?? []).map((/** @type {any} */ file) =>
    folded(`File: ${file.name}`, () => jsonView(file)),
  );
  return [speaker(message), text, ...files, ...calls];
}

/**
 * @param {string} label
 * @param {() => HTMLElement} build Called when it is first opened.
 */
function folded(label, build) {
  const details = h("details", {}, h("summary", {}, label));
  details.addEventListener("toggle", () => details.append(build()), { once: true });
  return details;
}
