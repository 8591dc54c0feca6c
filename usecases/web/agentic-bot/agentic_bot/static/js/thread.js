/** Draws a conversation. Only what changed is drawn again, and only the latest part is kept. */

import { approvalCard } from "./approval.js";
import { attachmentLink } from "./attachments.js";
import { $, asText, fill, h, icon, words } from "./dom.js";
import { clickGuard } from "./engine.js";
import { markdown } from "./markdown.js";
import { day, resultCard } from "./travel.js";

/** @import { Decide } from "./approval.js" */
/** @import { Call, Conversation, Item, Reply } from "./conversation.js" */

const PAGE = 80;
const NEAR_END_PX = 48;

export class Thread {
  #scroller = $("#scroller");
  #list = $("#thread");
  #conversation;
  #actions;
  /** @type {Map<Item, {version: number | undefined, element: HTMLElement}>} */
  #drawn = new Map();
  /** @type {WeakSet<Item>} */
  #announced = new WeakSet();
  #limit = PAGE;
  #keepsToEnd = true;
  #scrollTop = 0;
  /** @type {Conversation["collected"] | undefined} */
  #collected;
  #typing = h("div", { class: "typing", "aria-hidden": "true" }, h("i"), h("i"), h("i"));
  #earlier = h(
    "button",
    { type: "button", class: "earlier", click: () => this.#showEarlier() },
    "Show earlier messages",
  );

  /**
   * @param {Conversation} conversation
   * @param {{say: (text: string) => void, decide: Decide}} actions
   * @param {AbortSignal} signal
   */
  constructor(conversation, actions, signal) {
    this.#conversation = conversation;
    this.#actions = actions;
    this.#scroller.addEventListener("scroll", () => this.#scrolled(), { signal });
    const resizes = new ResizeObserver(() => this.#keepToEnd());
    resizes.observe(this.#list);
    resizes.observe(this.#scroller);
    signal.addEventListener("abort", () => resizes.disconnect());
    this.draw(false);
  }

  /** @param {boolean} live False for what happened before this page opened. */
  draw(live) {
    const { items, queued, status, ended } = this.#conversation;
    const shown = [...items.slice(-this.#limit), ...queued.values()].filter((item) => !item.hidden);
    const last = shown.at(-1);
    const hadFocus = this.#list.contains(document.activeElement);

    const before = this.#drawn;
    this.#drawn = new Map();
    const elements = shown.map((item) => {
      let drawn = before.get(item);
      if (!drawn || drawn.version !== item.version) {
        const element = this.#item(item, drawn?.element);
        element.classList.toggle("arriving", live && !drawn && item.kind !== "user");
        drawn = { version: item.version, element };
      }
      this.#drawn.set(item, drawn);
      this.#announce(item, drawn.element, live);
      return drawn.element;
    });
    for (const item of queued.values()) {
      const note = ended ? "Not delivered" : "Saved. The agent will read it next.";
      this.#drawn.get(item)?.element.setAttribute("data-note", note);
    }
    if (items.length > this.#limit) elements.unshift(this.#earlier);
    if (status === "running" && !(last?.kind === "reply" && last.writing)) {
      elements.push(this.#typing);
    }
    arrange(this.#list, elements);

    if (ended)
      for (const offer of this.#list.querySelectorAll(".offer")) offer.setAttribute("disabled", "");
    if (hadFocus && !this.#list.contains(document.activeElement)) {
      this.#scroller.focus({ preventScroll: true });
    }
    this.#drawCollected();
    this.#keepToEnd();
  }

  showEnd() {
    this.#keepsToEnd = true;
    this.#keepToEnd();
  }

  /**
   * @param {Item} item
   * @param {HTMLElement} [previous]
   * @returns {HTMLElement}
   */
  #item(item, previous) {
    switch (item.kind) {
      case "user":
        return h(
          "div",
          { class: "said" },
          unseen("You: "),
          item.files.length > 0 && h("div", { class: "files" }, item.files.map(attachmentLink)),
          !!item.text && h("p", { dir: "auto" }, item.text),
        );
      case "reply":
        return reply(item, previous);
      case "call":
        return call(item);
      case "result":
        return resultCard(item.value, this.#actions.say) ?? h("div", { hidden: true });
      case "approval":
        return approvalCard(item, this.#actions.decide);
      case "notice":
        return h(
          "div",
          { class: "notice", "data-tone": item.tone },
          h("strong", {}, icon(item.tone === "bad" ? "warning" : "flag"), item.title),
          !!item.text && h("p", {}, asText(item.text)),
        );
    }
  }

  /**
   * A screen reader hears each thing once, when it is whole.
   * @param {Item} item
   * @param {HTMLElement} element
   * @param {boolean} live
   */
  #announce(item, element, live) {
    if (this.#announced.has(item) || (item.kind === "reply" && item.writing)) return;
    this.#announced.add(item);
    if (!live || item.kind === "user" || item.kind === "call") return;
    const source = item.kind === "reply" ? element.querySelector(".prose, .problem") : element;
    const announcer = $("#announcer");
    announcer.append(h("p", {}, source?.textContent));
    if (announcer.children.length > 5) announcer.firstChild?.remove();
  }

  #drawCollected() {
    const { collected, ended } = this.#conversation;
    const panel = $("#collected");
    panel.hidden = !collected?.fields.size || Boolean(ended);
    if (!collected || collected === this.#collected) return;
    this.#collected = collected;
    const fields = [...collected.fields].map(([name, value]) =>
      h(
        "div",
        { "data-missing": value === undefined },
        h("dt", {}, words(name)),
        h("dd", { title: asText(value) }, value === undefined ? "needed" : day(value)),
      ),
    );
    const heading = h("p", {}, "Collected so far", h("strong", {}, words(collected.tool)));
    fill(panel, heading, h("dl", {}, fields));
  }

  #showEarlier() {
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    this.#limit += PAGE;
    this.#keepsToEnd = false;
    this.draw(false);
    this.#scrollTo(this.#scroller.scrollHeight - fromEnd);
  }

  #scrolled() {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    if (scrollHeight - scrollTop - clientHeight < NEAR_END_PX) this.#keepsToEnd = true;
    else if (scrollTop < this.#scrollTop) this.#keepsToEnd = false;
    this.#scrollTop = scrollTop;
  }

  #keepToEnd() {
    if (this.#keepsToEnd && this.#drawn.size) this.#scrollTo(this.#scroller.scrollHeight);
  }

  /** @param {number} top */
  #scrollTo(top) {
    const before = this.#scroller.scrollTop;
    this.#scroller.scrollTop = top;
    if (this.#scroller.scrollTop !== before) clickGuard.pageScrolled();
  }
}

/**
 * @param {Reply} item
 * @param {HTMLElement} [previous] Its thoughts are kept, so that they can be opened mid-stream.
 */
function reply({ text, thinking, agent, staff, writing, stopped, error }, previous) {
  const element = previous ?? h("div", { class: "reply" });
  const thoughts =
    element.querySelector("details") ?? h("details", {}, h("summary", {}, "Thinking"), h("p"));
  /** @type {Element} */ (thoughts.lastChild).textContent = thinking;
  element.toggleAttribute("data-writing", writing);
  const parts = [
    staff ? h("p", { class: "speaker" }, staff) : agent ? speaker(agent) : unseen("Agent: "),
    !!thinking && thoughts,
    !!text && text !== error && h("div", { class: "prose", dir: "auto" }, markdown(text)),
    !!error && h("p", { class: "problem" }, icon("warning"), error),
    !!stopped && h("p", { class: "stopped" }, icon("stop"), "Stopped"),
  ];
  arrange(
    element,
    parts.filter((part) => part !== false),
  );
  return element;
}

/** @param {Call} item */
function call({ name, arguments: values, agent, error }) {
  const shown = Object.values(values ?? {}).map((value) => day(value));
  return h(
    "div",
    { class: "call", "data-failed": Boolean(error) },
    agent && speaker(agent),
    icon(error ? "warning" : "tool"),
    h("strong", {}, name),
    h("span", { title: error }, error ?? shown.join(" · ")),
  );
}

/** @param {string} agent */
const speaker = (agent) => h("p", { class: "speaker" }, icon("agent"), words(agent));

/** @param {string} text */
const unseen = (text) => h("span", { class: "unseen" }, text);

/**
 * Make these the children, leaving alone those that are in place, with their focus and selection.
 * @param {Element} parent
 * @param {Element[]} children
 */
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}
