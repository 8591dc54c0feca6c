/** Bar charts over time. */

import { fill, h } from "../dom.js";

/**
 * @typedef {object} Bar
 * @property {string} label Its period.
 * @property {number} value
 * @property {number} [inner] A smaller value, drawn darker within it.
 * @property {string} text What it shows, in words.
 */

/**
 * Pointing at a bar puts its figures in place of the summary.
 * @param {object} chart
 * @param {string} chart.title
 * @param {string} chart.summary
 * @param {"green" | "red" | "blue" | "violet"} chart.hue
 * @param {Bar[]} chart.bars Oldest first.
 * @param {(value: number) => string} chart.format
 */
export function barChart({ title, summary, hue, bars, format }) {
  const most = Math.max(...bars.map(({ value }) => value));
  const readout = h("p", { class: "readout" }, summary);
  const said = (/** @type {Bar} */ { label, text }) => `${label}: ${text}`;
  const columns = bars.map((bar) =>
    h(
      "div",
      { "data-empty": !bar.value, pointerenter: () => fill(readout, said(bar)) },
      column(bar.value / most, bar.inner !== undefined),
      bar.inner !== undefined && column(bar.inner / most, false),
    ),
  );
  const inWords = bars.filter(({ value }) => value).map(said);
  return h(
    "figure",
    { class: "panel chart", "data-hue": hue },
    h("figcaption", {}, h("strong", {}, title), most > 0 && h("span", {}, `max ${format(most)}`)),
    readout,
    h(
      "div",
      {
        class: "bars",
        role: "img",
        "aria-label": inWords.join(". ") || "Nothing",
        pointerleave: () => fill(readout, summary),
      },
      columns,
    ),
    h("p", { class: "axis" }, h("span", {}, bars[0].label), h("span", {}, bars.at(-1)?.label)),
  );
}

/**
 * @param {number} share
 * @param {boolean} isPale
 */
function column(share, isPale) {
  const element = h("i", { "data-pale": isPale });
  element.style.height = `${100 * share || 0}%`;
  return element;
}
