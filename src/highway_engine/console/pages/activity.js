/** Charts of volume, errors, latency and cost. */

import { fill, h } from "../dom.js";
import { count, day, duration, weekdayAndTime } from "../format.js";
import { barChart } from "./charts.js";
import { DAYS, usageCharts } from "./usage.js";
import { button, keepFresh, problemLine, reason, withQuery } from "./widgets.js";

/** Counting reads every run in the range, so it is done less often than other loads. */
const REFRESH_MS = 20_000;
const RANGES = [
  { name: "Hour", period: "minute", periods: 60, label: weekdayAndTime },
  { name: "Day", period: "hour", periods: 24, label: weekdayAndTime },
  { name: "Month", period: "day", periods: DAYS, label: day },
];

/** @param {import("./widgets.js").Visit} visit */
export function activitySection({ api, query, signal }) {
  let range = RANGES.find(({ name }) => name.toLowerCase() === query.get("range")) ?? RANGES[1];
  const charts = h("div", { class: "charts" });
  const problem = problemLine();
  const load = () => {
    const { period, periods } = range;
    return Promise.all([
      api.get("/activity", { period, periods }),
      api.get("/usage", { days: DAYS, group_by: "day" }),
    ]);
  };
  const draw = (/** @type {any[]} */ [{ periods }, usage]) => {
    const labelled = periods.map((/** @type {any} */ p) => ({ ...p, label: range.label(p.start) }));
    fill(
      charts,
      countChart("Runs started", "green", labelled, "started"),
      countChart("Runs failed", "red", labelled, "failed"),
      latencyChart("Run time", labelled, "run_time"),
      latencyChart("First reply in a chat", labelled, "first_reply"),
      usageCharts(usage),
    );
  };
  const refresh = keepFresh(
    signal,
    load,
    draw,
    (error) => fill(problem, reason(error)),
    REFRESH_MS,
  );

  // Links would open the page anew, and so scroll away from the charts.
  const choices = RANGES.map((choice) =>
    button(choice.name, () => {
      range = choice;
      history.replaceState(null, "", withQuery(query, { range: choice.name.toLowerCase() }));
      markChoice();
      refresh();
    }),
  );
  const markChoice = () => {
    for (const each of choices) each.ariaPressed = String(each.textContent === range.name);
  };
  markChoice();
  return h(
    "section",
    { class: "stack", "aria-label": "Activity" },
    h(
      "div",
      { class: "caption" },
      h("h2", {}, "Activity"),
      h("div", { class: "segments" }, choices),
    ),
    problem,
    charts,
  );
}

/**
 * @param {string} title
 * @param {"green" | "red"} hue
 * @param {any[]} periods
 * @param {"started" | "failed"} field
 */
function countChart(title, hue, periods, field) {
  const bars = periods.map((p) => ({ label: p.label, value: p[field], text: count(p[field]) }));
  const total = bars.reduce((sum, { value }) => sum + value, 0);
  return barChart({ title, summary: `${count(total)} in all`, hue, bars, format: count });
}

/**
 * Each bar is the 95th percentile, with the median within it.
 * @param {string} title
 * @param {any[]} periods
 * @param {"run_time" | "first_reply"} field
 */
function latencyChart(title, periods, field) {
  const format = (/** @type {number} */ seconds) => duration(seconds * 1000);
  const bars = periods.map(({ label, [field]: latency }) => {
    if (!latency) return { label, value: 0, text: "none" };
    const { median_seconds: inner, p95_seconds: value } = latency;
    return { label, value, inner, text: `median ${format(inner)}, p95 ${format(value)}` };
  });
  const latest = bars.findLast(({ value }) => value);
  const summary = latest ? `Latest: ${latest.text}` : "None in this range";
  return barChart({ title, summary, hue: "blue", bars, format });
}
