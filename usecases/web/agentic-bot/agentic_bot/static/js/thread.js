/** Draws a conversation. Only what changed is drawn again, and only the latest part is kept. */

import { displayName, theAgent } from "./agents.js";
import { approvalCard } from "./approval.js";
import { $, arrange, asText, button, fill, h, setText, words } from "./dom.js";
import { clickGuard } from "./engine.js";
import { call, notice, reply, said } from "./messages.js";
import { Tail } from "./tail.js";
import { day, resultCard } from "./travel.js";

/** @import { Decide } from "./approval.js" */
/** @import { Conversation, Item } from "./conversation.js" */
/** @import { Edit } from "./messages.js" */
/** @import { Session } from "./session.js" */
/** @import { TailActions } from "./tail.js" */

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
  #tail;
  #earlier = button("Show earlier messages", () => this.#showEarlier(), { class: "earlier" });

  /**
   * @param {Session} session
   * @param {{say: (text: string) => void, edit: Edit, decide: Decide} & TailActions} actions
   */
  constructor(session, actions) {
    const signal = session.closed;
    this.#conversation = session.conversation;
    this.#actions = actions;
    this.#tail = new Tail(session, actions, announce);
    this.#scroller.addEventListener("scroll", () => this.#scrolled(), { signal });
    const resizes = new ResizeObserver(() => this.#keepToEnd());
    resizes.observe(this.#list);
    resizes.observe(this.#scroller);
    signal.addEventListener("abort", () => resizes.disconnect());
    this.draw(false);
  }

  /** @param {boolean} live False for what happened before this page opened. */
  draw(live) {
    const { items, queued, ended, isOpen } = this.#conversation;
    const shown = [...items.slice(-this.#limit), ...queued.values()].filter((item) => !item.hidden);
    const focused = [...this.#drawn].find(([, { element }]) => element.matches(":focus-within"));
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
    this.#tail.draw(live);
    if (shown.length || !isOpen) elements.push(this.#tail.element);
    arrange(this.#list, elements);

    if (!isOpen) {
      for (const each of this.#list.querySelectorAll(".offer, .edit")) {
        each.setAttribute("disabled", "");
      }
    }
    if (hadFocus && !this.#list.contains(document.activeElement)) this.#keepPlace(focused?.[0]);
    this.#drawSpeaker();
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
        return said(item, this.#actions.edit);
      case "reply":
        return reply(item, previous);
      case "call":
        return call(item);
      case "result":
        return resultCard(item.value, this.#actions.say) ?? h("div", { hidden: true });
      case "approval":
        return approvalCard(item, this.#actions.decide);
      case "notice":
        return notice(item);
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
    announce(source?.textContent ?? "");
  }

  /**
   * The control that had the focus has gone, so Tab must go on from what took its place.
   * @param {Item} [item] What the control was part of.
   */
  #keepPlace(item) {
    const element = (item && this.#drawn.get(item)?.element) ?? this.#tail.element;
    element.tabIndex = -1;
    element.focus({ preventScroll: true });
  }

  #drawSpeaker() {
    const { subAgent, workflowName, isOpen } = this.#conversation;
    $("#handed-over").hidden = !subAgent || !isOpen;
    if (!subAgent) return;
    setText($("#handed-over p"), `You are with ${theAgent(subAgent)}`);
    setText($("#hand-back span"), `Back to ${theAgent(workflowName)}`);
  }

  #drawCollected() {
    const { collected, isOpen } = this.#conversation;
    const panel = $("#collected");
    panel.hidden = !collected?.fields.size || !isOpen;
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
    const heading = h("p", {}, "Collected so far", h("strong", {}, displayName(collected.tool)));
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

/** @param {string} text */
function announce(text) {
  const announcer = $("#announcer");
  announcer.append(h("p", {}, text));
  if (announcer.children.length > 5) announcer.firstChild?.remove();
}
