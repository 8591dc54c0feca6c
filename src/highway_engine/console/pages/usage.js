/** Model tokens and their cost over the last thirty days. */

import { h } from "../dom.js";
import { cost, count, day, dollars, tokens } from "../format.js";
import { barChart } from "./charts.js";
import { heading, live, nothing, table } from "./widgets.js";

/** @typedef {import("../format.js").Usage & {day: string, model: string, user_id: string | null}} Usage */

export const DAYS = 30;
const DAY_MS = 86_400_000;
const USERS_SHOWN = 100;

/** @type {Record<string, (row: Usage) => string>} */
const SUMS = {
  Calls: (row) => count(row.calls),
  "Tokens in": (row) => count(row.input_tokens),
  "Tokens cached": (row) => count(row.cache_read_tokens),
  "Tokens out": (row) => count(row.output_tokens),
  Cost: cost,
};

/** @type {import("./widgets.js").Page} */
export function usagePage({ api, signal }) {
  const byUser = { days: DAYS, group_by: "user", page_size: USERS_SHOWN };
  const load = () => Promise.all([api.get("/usage", { days: DAYS }), api.get("/usage", byUser)]);
  const page = live(signal, load, ([tenant, users]) => {
    const { total, tokens_today, daily_token_limit: limit } = tenant;
    /** @type {Usage[]} */
    const rows = tenant.usage;
    const figures = Object.entries({
      "Tokens today (UTC)": count(tokens_today),
      "Daily limit": limit === null ? "None" : count(limit),
      [`Tokens in ${DAYS} days`]: count(tokens(total)),
      [`Cost in ${DAYS} days`]: cost(total),
    }).map(([name, value]) => h("div", { class: "panel" }, h("dt", {}, name), h("dd", {}, value)));
    const summary = h("dl", { class: "figures" }, figures);
    if (!rows.length) return [summary, nothing("No model calls yet", "They are counted per day.")];
    const byDay = table(rows, {
      Day: (row) => row.day,
      Model: (row) => h("strong", {}, row.model),
      ...SUMS,
    });
    return [
      summary,
      h("div", { class: "charts" }, usageCharts(tenant)),
      byDay,
      ...userTable(users.usage, users.next_page),
    ];
  });
  return [heading("Usage"), page.element];
}

/**
 * @param {Usage[]} rows
 * @param {number | null} nextPage
 */
function userTable(rows, nextPage) {
  if (!rows.some((row) => row.user_id)) return [];
  return [
    table(rows, { User: (row) => row.user_id ?? h("em", {}, "No user"), ...SUMS }),
    Boolean(nextPage) && h("p", {}, "There are more users. `hwe usage --by user` lists them all."),
  ];
}

/** @param {{usage: Usage[], total: Usage}} report For the last `DAYS` days, by day at least. */
export function usageCharts({ usage, total }) {
  /**
   * @param {(row: Usage) => number} amount
   * @param {(value: number) => string} format
   */
  const perDay = (amount, format) => ({
    hue: /** @type {const} */ ("violet"),
    format,
    bars: Array.from({ length: DAYS }, (_, index) => {
      const date = new Date(Date.now() - (DAYS - 1 - index) * DAY_MS).toISOString().slice(0, 10);
      const value = usage.reduce((sum, row) => sum + (row.day === date ? amount(row) : 0), 0);
      return { label: day(date), value, text: format(value) };
    }),
  });
  const inAll = (/** @type {string} */ text) => `${text} in ${DAYS} days`;
  const spent = total.cost_usd === null ? "No model has a price" : inAll(cost(total));
  return [
    barChart({
      title: "Cost per day",
      summary: spent,
      ...perDay((row) => row.cost_usd ?? 0, dollars),
    }),
    barChart({
      title: "Tokens per day",
      summary: inAll(count(tokens(total))),
      ...perDay(tokens, count),
    }),
  ];
}
