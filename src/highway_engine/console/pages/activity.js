/** Charts of volume, errors, latency and cost. */

import { fill, h } from "../dom.js";
import { count, day, duration, weekdayAndTime } from "../format.js";
import { barChart } from "./charts.js";
import { DAYS, usageCharts } from "./usage.js";
import { filter, keepFresh, problemLine, reason } from "./widgets.js";

/** Counting reads every run in the range, so it is done less often than other loads. */
const REFRESH_MS = 20_000;
const RANGES = {
  hour: { period: "minute", periods: 60, label: weekdayAndTime },
  day: { period: "hour", periods: 24, label: weekdayAndTime },
  month: { period: "day", periods: DAYS, label: day },
};

/** @param {import("./widgets.js").Visit} visit */
export function activitySection({ api, query, signal }) {
  const wanted = Object.entries(RANGES).find(([name]) => name === query.get("range"));
  const { label, ...range } = wanted?.[1] ?? RANGES.day;
  const load = () =>
    Promise.all([api.get("/activity", range), api.get("/usage", { days: DAYS, group_by: "day" })]);
  const charts = h("div", { class: "charts" });
  const problem = problemLine();
  const draw = (/** @type {any[]} */ [{ periods }, usage]) => {
    const labelled = periods.map((/** @type {any} */ p) => ({ ...p, label: label(p.start) }));
    fill(
      charts,
      countChart("Runs started", "green", labelled, "started"),
      countChart("Runs failed", "red", labelled, "failed"),
      latencyChart("Run time", labelled, "run_time"),
      latencyChart("First reply in a chat", labelled, "first_reply"),
      usageCharts(usage),
    );
  };
  keepFresh(signal, load, draw, (error) => fill(problem, reason(error)), REFRESH_MS);
  return h(
    "section",
    { class: "stack", "aria-label": "Activity" },
    h(
      "div",
      { class: "caption" },
      h("h2", {}, "Activity"),
      filter(query, "range", { Hour: "hour", Day: "", Month: "month" }),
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
