/** What follows the last message: the wait for a reply, a way to try again, or the chat's end. */

import { button, fill, h, icon, setText } from "./dom.js";
import { serverTime } from "./server.js";
import { ticketLine } from "./travel.js";

/** @import { Child } from "./dom.js" */
/** @import { Session } from "./session.js" */
/** @typedef {Record<"retry" | "regenerate" | "stop" | "startAnew", () => void>} TailActions */

/** After this long a silence, dots alone look like a fault. */
const PATIENCE_SECONDS = 10;
const TICK_MS = 500;

/** @type {Record<string, string>} */
const ENDINGS = {
  completed: "Conversation complete",
  failed: "This conversation has stopped because of a fault",
  cancelled: "This conversation was cancelled",
};

export class Tail {
  element = h("div", { class: "tail", tabindex: -1 });
  #session;
  #actions;
  #announce;
  /** What is drawn. Only a change redraws it, so that its button keeps the focus. */
  #state = "";
  #clock = h("span", { class: "clock" });

  /**
   * @param {Session} session
   * @param {TailActions} actions
   * @param {(text: string) => void} announce
   */
  constructor(session, actions, announce) {
    this.#session = session;
    this.#actions = actions;
    this.#announce = announce;
    const ticks = setInterval(() => this.draw(true), TICK_MS);
    session.closed.addEventListener("abort", () => clearInterval(ticks));
  }

  /** @param {boolean} live */
  draw(live) {
    const [state, content, time = ""] = this.#now();
    setText(this.#clock, time);
    if (state === this.#state) return;
    this.#state = state;
    const hadFocus = this.element.contains(document.activeElement);
    fill(this.element, content());
    if (hadFocus) this.element.focus({ preventScroll: true });
    const headline = this.element.querySelector("strong")?.textContent;
    if (live && headline) this.#announce(headline);
  }

  /** @returns {[state: string, content: () => Child, time?: string]} */
  #now() {
    const { conversation, status } = this.#session;
    const { ended, canRetry, canRegenerate } = conversation;
    if (ended || conversation.status === "ending") return [`end ${ended}`, () => this.#ending()];
    if (status === "running" || status === "unattended") return this.#waiting();
    if (status !== "listening") return ["none", () => null];
    if (canRetry) return ["failed", () => this.#tryAgain({ class: "primary" })];
    if (!canRegenerate) return ["none", () => null];
    const options = { class: "quiet", "data-sends": true };
    return ["idle", () => button([icon("again"), "Regenerate"], this.#actions.regenerate, options)];
  }

  /** @returns {[state: string, content: () => Child, time?: string]} */
  #waiting() {
    const { conversation, status } = this.#session;
    const { retryAt, lastEventAt, isEnding, isWriting } = conversation;
    const silence = Math.floor((serverTime() - lastEventAt) / 1000);
    const isAttended = status === "running";
    /** @type {(title: string, time: string) => [string, () => Child, string]} */
    const wait = (title, time) => [
      `${title} ${isAttended} ${isEnding}`,
      () => this.#wait(title, isAttended && this.#cutShort()),
      time,
    ];

    if (retryAt !== null) {
      const left = Math.ceil((retryAt - serverTime()) / 1000);
      const time = left > 0 ? `Trying again in ${duration(left)}.` : "Trying again now.";
      return wait("The assistant is not available right now", time);
    }
    if (silence >= PATIENCE_SECONDS) {
      return wait("This is taking longer than usual", `Waiting for ${duration(silence)}.`);
    }
    if (isWriting) return ["none", () => null];
    const dots = () => h("div", { class: "typing", "aria-hidden": "true" }, h("i"), h("i"), h("i"));
    return ["typing", dots];
  }

  /**
   * @param {string} title
   * @param {Child} wayOn
   */
  #wait(title, wayOn) {
    return h(
      "div",
      { class: "notice waiting" },
      h("div", {}, h("strong", {}, icon("clock"), title), h("p", {}, this.#clock)),
      wayOn,
    );
  }

  /** A chat that is ending still waits for its turn, and takes nothing but `stop`. */
  #cutShort() {
    if (!this.#session.conversation.isEnding) return this.#tryAgain({});
    return button([icon("stop"), "End now"], this.#actions.stop, { "data-sends": true });
  }

  /** @param {{class?: string}} look */
  #tryAgain(look) {
    const options = { ...look, "data-sends": true };
    return button([icon("again"), "Try again"], this.#actions.retry, options);
  }

  /** The tickets are the tool's own results. A model's summary may get them wrong. */
  #ending() {
    const { ended, tickets, summary } = this.#session.conversation;
    const title = ended ? ENDINGS[ended] : "Ending the conversation…";
    const count = tickets.size === 1 ? "one ticket" : `${tickets.size} tickets`;
    return h(
      "div",
      { class: "notice ending", "data-tone": ended === "failed" ? "bad" : "quiet" },
      h("strong", {}, icon(ended === "failed" ? "warning" : "flag"), title),
      h("p", {}, tickets.size ? `You booked ${count}.` : "No ticket was booked."),
      tickets.size > 0 && h("ul", {}, [...tickets.values()].map(ticketLine)),
      !!summary &&
        h("details", {}, h("summary", {}, "The assistant’s own notes"), h("p", {}, summary)),
      button([icon("plus"), "Start a new chat"], this.#actions.startAnew),
    );
  }
}

/** @param {number} seconds */
const duration = (seconds) =>
  seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
