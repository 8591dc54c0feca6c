/**
 * <hwe-timeline>: a run, live, as bars on a time axis and as a list of events.
 *
 * With `api-url`, `run-id` and the `token` property it follows the run by itself, and passes
 * on what it reads as `hwe-events`. It calls `renewToken` when the token has expired. A page that
 * already reads the log leaves `run-id` out and calls `add`. `hwe-reset` says that the events will
 * come again from the first.
 */

import { API_URL, Api, isReset } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { clock, count, glimpse } from "./format.js";
import { Chart } from "./timeline/chart.js";
import { eventDetails, spanDetails } from "./timeline/details.js";
import { VirtualList } from "./timeline/list.js";
import { RenewableToken } from "./timeline/token.js";
import { Tree } from "./timeline/tree.js";

/** @import { ApiError, Listener, RunEvent } from "./api.js" */

const BUSY_TICK_MS = 50;
const IDLE_TICK_MS = 500;
const QUIET_AFTER_MS = 20_000;

export class Timeline extends HTMLElement {
  static observedAttributes = ["api-url", "run-id"];

  #token = new RenewableToken();
  #reading = new AbortController();
  #tree = this.#newTree();
  #rowsAreStale = false;
  #changedAt = 0;
  #frame = 0;
  #tick = 0;
  #shownTotals = "";
  /** @type {unknown[]} */
  #shownDetails = [];

  #chart = new Chart(
    () => this.#redraw(),
    (row, open) => {
      this.#tree.toggle(row, open);
      this.#rowsChanged();
    },
  );
  /** @type {VirtualList<RunEvent>} */
  #log = new VirtualList("Events", { onChange: () => this.#redraw() });
  #eventCount = h("span", { class: "count" });
  #tabs = [
    h("button", { type: "button", click: () => this.#showLog(false) }, "Timeline"),
    h("button", { type: "button", click: () => this.#showLog(true) }, "Events ", this.#eventCount),
  ];
  #totals = h("dl", { class: "totals" });
  #problem = h("p", { class: "problem", role: "status" });
  #empty = h("div", { class: "empty" }, h("slot", {}, "No events yet."));
  #details = h("section", { class: "details", "aria-label": "Details", hidden: true });
  #latest = h(
    "button",
    { type: "button", class: "latest", hidden: true, click: () => this.#list.follow() },
    icon("down"),
    "Latest",
  );
  #body = h("div", { class: "body" }, this.#chart.element, this.#log.element, this.#latest);
  #resizes = new ResizeObserver(() => this.#redraw());

  constructor() {
    super();
    const href = new URL("timeline/timeline.css", import.meta.url).href;
    const frame = h(
      "div",
      { class: "frame", hidden: true, keydown: (event) => this.#pressed(event) },
      h("div", { class: "toolbar" }, h("div", { class: "tabs" }, this.#tabs), this.#totals),
      this.#problem,
      this.#body,
      this.#empty,
      this.#details,
    );
    const load = () => frame.removeAttribute("hidden");
    fill(this.attachShadow({ mode: "open" }), h("link", { rel: "stylesheet", href, load }), frame);
    this.#showLog(false);
    // A page may set these before this module has loaded, which would hide the setters.
    for (const name of ["token", "renewToken"].filter((each) => Object.hasOwn(this, each))) {
      const value = Reflect.get(this, name);
      Reflect.deleteProperty(this, name);
      Reflect.set(this, name, value);
    }
  }

  get token() {
    return this.#token.value;
  }

  /** Setting a fresh token carries on from the last event, even if the old one had expired. */
  set token(token) {
    this.#token.value = token;
  }

  get renewToken() {
    return this.#token.renew;
  }

  /** Gives a fresh token. It is called when the API does not accept the token, or there is none. */
  set renewToken(renew) {
    this.#token.renew = renew;
    this.#token.retry();
  }

  /** What the run itself has done so far, without its children. */
  get spans() {
    return this.#tree.spans.all;
  }

  connectedCallback() {
    this.#resizes.observe(this.#body);
    if (this.hasAttribute("run-id")) this.clear();
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    this.#reading.abort();
    clearTimeout(this.#tick);
  }

  attributeChangedCallback() {
    this.clear();
  }

  /** @param {RunEvent[]} events The next events of the run's log. */
  add(events) {
    const reset = events.findLastIndex(isReset);
    if (reset >= 0) this.clear();
    const kept = events.slice(reset + 1);
    for (const event of kept) this.#log.items.push(event);
    this.#tree.add(kept);
    this.#rowsChanged();
  }

  /** Forget all events. With a `run-id`, read them again. */
  clear() {
    this.#reading.abort();
    this.#reading = new AbortController();
    this.#tree = this.#newTree();
    this.#log.items = [];
    this.#log.follow();
    this.#chart.list.follow();
    this.#showProblem("");
    this.#rowsChanged();
    const { signal } = this.#reading;
    // Attributes are set one by one, and only the last of these calls goes on.
    queueMicrotask(() => {
      const runId = this.getAttribute("run-id");
      if (!runId || !this.isConnected || signal.aborted) return;
      const onEvents = (/** @type {RunEvent[]} */ events) => {
        this.add(events);
        this.dispatchEvent(new CustomEvent("hwe-events", { detail: events }));
      };
      this.#api.stream(runId, {
        onEvents,
        onReset: () => this.#reset(),
        onConnection: (error) => this.#showProblem(error ? `${error.message} Reconnecting…` : ""),
        onRefused: this.#whenRefused(runId, true),
        signal,
      });
    });
  }

  /** A failover has cut short this run's log, or a child's. */
  #reset() {
    this.clear();
    this.dispatchEvent(new CustomEvent("hwe-reset", { bubbles: true }));
  }

  get #api() {
    return new Api(this.getAttribute("api-url") ?? API_URL, () => this.token);
  }

  get #list() {
    return this.#log.element.hidden ? this.#chart.list : this.#log;
  }

  #newTree() {
    return new Tree((runId, add) => {
      const onEvents = (/** @type {RunEvent[]} */ events) => {
        add(events);
        this.#rowsChanged();
      };
      const isQuiet = () => performance.now() - this.#changedAt > QUIET_AFTER_MS;
      const { signal } = this.#reading;
      const onRefused = this.#whenRefused(runId, false);
      this.#api.poll(runId, { onEvents, onReset: () => this.#reset(), onRefused, signal }, isQuiet);
    });
  }

  /**
   * The API's message is for whoever built the page, so a visitor gets plainer words.
   * @param {string} runId
   * @param {boolean} isShown
   * @returns {Listener["onRefused"]}
   */
  #whenRefused(runId, isShown) {
    return (error, token) =>
      this.#token.replace(error, token, () => {
        if (!isShown) return;
        console.warn(`hwe-timeline: ${error.message}`);
        this.#showProblem(refusal(error, token, runId));
      });
  }

  /** @param {string} text */
  #showProblem(text) {
    if (this.#problem.textContent !== text) this.#problem.textContent = text;
  }

  /** @param {boolean} shown */
  #showLog(shown) {
    this.#chart.element.hidden = shown;
    this.#log.element.hidden = !shown;
    for (const [index, tab] of this.#tabs.entries()) {
      tab.ariaPressed = String(shown === (index === 1));
    }
    this.#redraw();
  }

  /** @param {KeyboardEvent} event */
  #pressed(event) {
    if (event.key === "Escape") this.#closeDetails();
  }

  #closeDetails() {
    this.#list.select(null);
    this.#list.element.focus();
  }

  #rowsChanged() {
    this.#rowsAreStale = true;
    this.#changedAt = performance.now();
    this.#redraw();
  }

  #redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      clearTimeout(this.#tick);
      if (this.isConnected) this.#draw();
    });
  }

  #draw() {
    const events = this.#log.items;
    const [first, last] = [events[0], events.at(-1)];
    if (this.#rowsAreStale) this.#chart.list.items = this.#tree.flatten();
    this.#rowsAreStale = false;
    this.#body.hidden = !first;
    this.#empty.hidden = Boolean(first);
    this.#eventCount.textContent = first ? count(events.length) : "";
    this.#drawTotals();
    this.#drawDetails();
    if (!first || !last) return;

    if (this.#list === this.#log) this.#drawLog();
    else {
      const now = Math.max(Date.now(), Date.parse(last.timestamp));
      const open = this.#chart.draw(Date.parse(first.timestamp), now).filter((s) => s.end === null);
      const pace = open.some((span) => span.attempts.length) ? BUSY_TICK_MS : IDLE_TICK_MS;
      if (open.length) this.#tick = setTimeout(() => this.#redraw(), pace);
    }
    this.#latest.hidden = this.#list.following || this.#list.selected !== null;
  }

  #drawLog() {
    for (const { item, row } of this.#log.layOut().rows) {
      if (row.firstChild) continue;
      row.classList.add("event");
      row.dataset.family = item.event_type.split("_")[0];
      fill(
        row,
        h("span", { class: "seq" }, item.seq),
        h("span", { class: "clock" }, clock(Date.parse(item.timestamp))),
        h("span", { class: "type" }, item.event_type),
        h("span", { class: "note" }, glimpse(item.payload?.text ?? item.payload)),
      );
    }
  }

  #drawTotals() {
    const tree = this.#tree;
    const totals = Object.entries({
      "Model calls": tree.total("modelCalls"),
      Tools: tree.total("toolCalls"),
      Retries: tree.total("retries"),
      Worker: tree.spans.worker,
    }).filter(([, value]) => value);
    if (this.#shownTotals === String(totals)) return;
    this.#shownTotals = String(totals);
    const pairs = totals.map(([name, value]) =>
      h(
        "div",
        { "data-total": name },
        h("dt", {}, name),
        h("dd", {}, typeof value === "number" ? count(value) : value),
      ),
    );
    fill(this.#totals, pairs);
  }

  #drawDetails() {
    const item = this.#list.selected;
    const version = item && "span" in item ? item.span.version : 0;
    if (this.#shownDetails[0] === item && this.#shownDetails[1] === version) return;
    this.#shownDetails = [item, version];
    this.#details.hidden = !item;
    if (!item) return;
    const span = "span" in item ? item.span : null;
    const close = { type: "button", "aria-label": "Close details" };
    this.#details.dataset.kind = span?.kind ?? "note";
    fill(
      this.#details,
      h(
        "div",
        { class: "heading" },
        h("span", { class: "glyph" }, icon(span?.kind ?? "note")),
        h("strong", {}, "span" in item ? item.span.name : item.event_type),
        h("button", { ...close, click: () => this.#closeDetails() }, icon("close")),
      ),
      h(
        "div",
        { class: "content", tabindex: 0 },
        "span" in item ? spanDetails(item.span) : eventDetails(item),
      ),
    );
  }
}

/**
 * @param {ApiError} error
 * @param {string | null} token
 * @param {string} runId
 */
function refusal({ status }, token, runId) {
  if (status === 401 && token) return "This view has expired. Reload the page to go on.";
  return status === 401 || status === 403
    ? "You may not see this run."
    : `There is no run ${runId}.`;
}

if (!customElements.get("hwe-timeline")) customElements.define("hwe-timeline", Timeline);
