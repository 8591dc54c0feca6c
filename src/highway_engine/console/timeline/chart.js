/** The chart: a row for each span, with its bars under a shared time axis. */

import { fill, h, icon } from "../dom.js";
import { duration } from "../format.js";
import { VirtualList } from "./list.js";
import { Scale } from "./scale.js";

/** @import { Span, State } from "./spans.js" */
/** @import { Row } from "./tree.js" */

const FOLD_EM = 2.9;
const TICK_EM = 3.4;

export class Chart {
  #axis = h("div", { class: "axis" });
  #backdrop = h("div", { class: "backdrop" });
  /** @type {WeakMap<HTMLElement, {version: string, track: HTMLElement, time: HTMLElement}>} */
  #drawn = new WeakMap();
  #onToggle;

  /**
   * @param {() => void} onChange
   * @param {(row: Row, open: boolean) => void} onToggle
   */
  constructor(onChange, onToggle) {
    this.#onToggle = onToggle;
    /** @type {VirtualList<Row>} */
    this.list = new VirtualList("Timeline", { onChange, onToggle });
    this.element = h(
      "div",
      { class: "chart" },
      h("div", { class: "ruler", "aria-hidden": "true" }, this.#backdrop, this.#axis),
      this.list.element,
    );
  }

  /**
   * @param {number} origin When the run began.
   * @param {number} now
   * @returns {Span[]} The spans in view.
   */
  draw(origin, now) {
    const { rows, next } = this.list.layOut();
    const spans = rows.map(({ item }) => item.span);
    const ends = spans.map((span) => span.end ?? now);
    const latest = Math.max(...ends);
    // One long span must not squeeze the rest, so the axis stops where the next row begins.
    const until = next
      ? Math.min(latest, Math.max(next.span.start, ends.at(-1) ?? 0, ...spans.map((s) => s.start)))
      : latest;
    const em = Number.parseFloat(getComputedStyle(this.element).fontSize);
    const width = this.#axis.clientWidth;
    if (!width) return [];
    const scale = new Scale(spans, until, { width, foldWidth: FOLD_EM * em });
    for (const { item, row } of rows) this.#drawRow(row, item, scale, now);
    this.#drawAxis(scale, spans, origin, now, em);
    return spans;
  }

  /**
   * @param {HTMLElement} element
   * @param {Row} row
   * @param {Scale} scale
   * @param {number} now
   */
  #drawRow(element, row, scale, now) {
    const { span } = row;
    const pieces = piecesOf(span);
    const version = `${span.version} ${pieces.length} ${row.open}`;
    let drawn = this.#drawn.get(element);
    if (drawn?.version !== version) {
      const bars = pieces.map(({ state }) => h("span", { class: "bar", "data-state": state }));
      const track = h("span", { class: "track" }, bars);
      drawn = { version, track, time: h("span", { class: "time" }) };
      this.#drawn.set(element, drawn);
      Object.assign(element.dataset, { kind: span.kind, state: span.state });
      element.toggleAttribute("data-instant", Boolean(span.instant));
      element.toggleAttribute("data-copy", Boolean(span.isCopy && span.end !== null));
      element.toggleAttribute("data-nested", row.depth > 0);
      element.style.setProperty("--depth", String(row.depth));
      fill(element, this.#label(row), track, drawn.time);
    }
    for (const [index, { start, end }] of pieces.entries()) {
      const { style } = /** @type {HTMLElement} */ (drawn.track.children[index]);
      style.left = `${scale.x(start)}px`;
      if (!span.instant) style.width = `${scale.x(end ?? now) - scale.x(start)}px`;
    }
    const time = span.instant ? "" : duration((span.end ?? now) - span.start);
    if (drawn.time.textContent !== time) drawn.time.textContent = time;
  }

  /** @param {Row} row */
  #label(row) {
    const { kind, name, note, badge, state } = row.span;
    const toggle = (/** @type {Event} */ event) => {
      event.stopPropagation();
      this.#onToggle(row, !row.open);
    };
    return h(
      "span",
      { class: "label" },
      kind === "child"
        ? h("span", { class: "glyph toggle", "data-open": row.open, click: toggle }, icon("open"))
        : h("span", { class: "glyph" }, icon(kind)),
      h("span", { class: "name" }, name),
      badge && h("span", { class: "badge", "data-badge": badge }, badge),
      h("span", { class: "note" }, note),
      state === "open" && h("span", { class: "unseen" }, ", under way"),
    );
  }

  /**
   * @param {Scale} scale
   * @param {Span[]} spans
   * @param {number} origin
   * @param {number} now
   * @param {number} em
   */
  #drawAxis(scale, spans, origin, now, em) {
    const ticks = scale.ticks(origin, TICK_EM * em);
    const folds = scale.stretches.filter(({ folded }) => folded);
    const lines = spans.filter(({ kind }) => kind === "pause" || kind === "worker");
    fill(
      this.#axis,
      ticks.map(({ x, label }) => at("tick", x, x, label)),
      folds.map(({ left, right, start, end }) => {
        const fits = right - left > 1.7 * em;
        return at("fold-label", left, right, fits ? duration(end - start).split(" ")[0] : "");
      }),
    );
    fill(
      this.#backdrop,
      ticks.map(({ x }) => at("grid", x, x)),
      folds.map(({ left, right }) => at("fold", left, right)),
      lines.map(({ kind, start, end }) => at(`${kind}-line`, scale.x(start), scale.x(end ?? now))),
    );
  }
}

/**
 * The bars of one span: its attempts, and the pauses between them.
 * @param {Span} span
 * @returns {{start: number, end: number | null, state: State | "backoff"}[]}
 */
function piecesOf(span) {
  if (!span.attempts.length || span.resolution) return [span];
  return span.attempts.flatMap((attempt, index) => {
    const resumed = span.attempts[index + 1]?.start ?? span.end;
    if (attempt.end === null || attempt.end === resumed) return [attempt];
    return [{ start: attempt.end, end: resumed, state: /** @type {const} */ ("backoff") }, attempt];
  });
}

/**
 * @param {string} className
 * @param {number} left
 * @param {number} right
 */
function at(className, left, right, text = "") {
  const element = h("span", { class: className }, text);
  element.style.left = `${left}px`;
  if (right > left) element.style.width = `${right - left}px`;
  return element;
}
