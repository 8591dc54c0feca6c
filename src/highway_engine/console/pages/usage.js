/** Model tokens over the last thirty days. */

import { h } from "../dom.js";
import { count } from "../format.js";
import { heading, live, nothing, table } from "./widgets.js";

/** @typedef {{day: string, model: string, calls: number, input_tokens: number, output_tokens: number}} Usage */

const DAYS = 30;
const DAY_MS = 86_400_000;

/** @type {import("./widgets.js").Page} */
export function usagePage({ api, signal }) {
  const load = () => api.get("/usage", { days: DAYS });
  const page = live(signal, load, ({ usage, tokens_today, daily_token_limit: limit }) => {
    /** @type {Usage[]} */
    const rows = usage;
    const figures = Object.entries({
      "Tokens today (UTC)": count(tokens_today),
      "Daily limit": limit === null ? "None" : count(limit),
      [`Tokens in ${DAYS} days`]: count(tokens(rows)),
      [`Model calls in ${DAYS} days`]: count(rows.reduce((sum, row) => sum + row.calls, 0)),
    }).map(([name, value]) => h("div", { class: "panel" }, h("dt", {}, name), h("dd", {}, value)));
    const summary = h("dl", { class: "figures" }, figures);
    if (!rows.length) return [summary, nothing("No model calls yet", "They are counted per day.")];
    const byDay = table(rows, {
      Day: (row) => row.day,
      Model: (row) => h("strong", {}, row.model),
      Calls: (row) => count(row.calls),
      "Tokens in": (row) => count(row.input_tokens),
      "Tokens out": (row) => count(row.output_tokens),
    });
    return [summary, chart(rows), byDay];
  });
  return [heading("Usage"), page.element];
}

/** @param {Usage[]} rows */
const tokens = (rows) => rows.reduce((sum, row) => sum + row.input_tokens + row.output_tokens, 0);

/** @param {Usage[]} rows */
function chart(rows) {
  const days = Array.from({ length: DAYS }, (_, index) => {
    const day = new Date(Date.now() - (DAYS - 1 - index) * DAY_MS).toISOString().slice(0, 10);
    return { day, total: tokens(rows.filter((row) => row.day === day)) };
  });
  const most = Math.max(1, ...days.map(({ total }) => total));
  const columns = days.map(({ day, total }) => {
    const column = h("i", { title: `${day}: ${count(total)} tokens`, "data-empty": !total });
    column.style.height = `${(100 * total) / most}%`;
    return column;
  });
  return h(
    "div",
    { class: "panel columns", role: "img", "aria-label": "Tokens per day, as in the table below" },
    h("p", {}, h("strong", {}, "Tokens per day"), `Most: ${count(most)}`),
    h("div", {}, columns),
    h("p", {}, h("span", {}, days[0].day), "Today"),
  );
}
