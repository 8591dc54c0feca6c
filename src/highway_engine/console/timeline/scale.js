/** The time axis. It fits the rows in view, and folds the stretches in which nothing ran. */

/** @import { Span } from "./spans.js" */
/** @typedef {{start: number, end: number, left: number, right: number, folded: boolean}} Stretch */

const FOLD_AFTER_MS = 1500;
const MOST_FOLDED = 0.42;
const TICK_STEPS = [1, 2, 5, 10, 20, 50, 100, 200, 500].concat(
  [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 21_600, 86_400].map((s) => s * 1000),
);

export class Scale {
  /** @type {Stretch[]} */
  stretches = [];
  #pixelsPerMs = 0;

  /**
   * @param {Span[]} spans The rows in view.
   * @param {number} until Bars that go on past this time run off the edge.
   * @param {{width: number, foldWidth: number}} size In pixels.
   */
  constructor(spans, until, { width, foldWidth }) {
    const busy = spans.flatMap((span) => busyTimes(span, until)).sort((a, b) => a[0] - b[0]);
    for (const [from, to] of busy) {
      const [start, end] = [Math.min(from, until), Math.min(to, until)];
      const last = this.stretches.at(-1);
      if (last && start - last.end <= FOLD_AFTER_MS) {
        last.end = Math.max(last.end, end);
        continue;
      }
      if (last) this.stretches.push(stretch(last.end, start, true));
      this.stretches.push(stretch(start, end, false));
    }

    const folds = this.stretches.filter(({ folded }) => folded).length;
    const busyMs = this.stretches.reduce((sum, s) => sum + (s.folded ? 0 : s.end - s.start), 0);
    const eachFold = Math.min(foldWidth, (width * MOST_FOLDED) / folds);
    this.#pixelsPerMs = (width - folds * eachFold) / Math.max(busyMs, 100);
    let x = 0;
    for (const part of this.stretches) {
      part.left = x;
      x += part.folded ? eachFold : (part.end - part.start) * this.#pixelsPerMs;
      part.right = x;
    }
  }

  /** @param {number} time */
  x(time) {
    const part = this.stretches.find(({ end }) => time <= end);
    if (!part) return this.stretches.at(-1)?.right ?? 0;
    const share = Math.max(0, time - part.start) / (part.end - part.start || 1);
    return part.left + share * (part.right - part.left);
  }

  /**
   * Round times, counted from `origin`, at least `spacing` pixels apart.
   * @param {number} origin
   * @param {number} spacing
   */
  ticks(origin, spacing) {
    const wanted = spacing / this.#pixelsPerMs;
    const step = TICK_STEPS.find((ms) => ms >= wanted) ?? wanted;
    /** @type {{x: number, label: string}[]} */
    const ticks = [];
    for (const { start, end } of this.stretches.filter(({ folded }) => !folded)) {
      const firstRound = Math.ceil((start - origin) / step) * step;
      // A stretch too short for any round time is marked at its start.
      const first = origin + firstRound <= end ? firstRound : start - origin;
      for (let at = first; origin + at <= end; at += step) {
        const [x, label] = [this.x(origin + at), stopwatch(at, step)];
        const before = ticks.at(-1);
        const room = (spacing * Math.max(label.length, 5)) / 6;
        if (!before || (x - before.x >= room && label !== before.label)) ticks.push({ x, label });
      }
    }
    return ticks;
  }
}

/**
 * A step is busy during its attempts. Anything else only pins its two ends to the axis.
 * @param {Span} span
 * @param {number} until
 * @returns {[number, number][]}
 */
function busyTimes(span, until) {
  const end = span.end ?? until;
  /** @type {[number, number][]} */
  const times = [
    [span.start, span.start],
    [end, end],
  ];
  for (const attempt of span.attempts) times.push([attempt.start, attempt.end ?? until]);
  return times;
}

/**
 * @param {number} start
 * @param {number} end
 * @param {boolean} folded
 */
const stretch = (start, end, folded) => ({ start, end, folded, left: 0, right: 0 });

/**
 * @param {number} ms
 * @param {number} step Decides how many decimals show.
 */
function stopwatch(ms, step) {
  const decimals = Math.max(0, Math.ceil(Math.log10(1000 / step)));
  const seconds = ((ms % 60_000) / 1000)
    .toFixed(decimals)
    .padStart(decimals ? decimals + 3 : 2, "0");
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return `${minutes}:${seconds}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${seconds}`;
}
