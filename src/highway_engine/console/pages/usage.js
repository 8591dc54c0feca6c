/** Model tokens and their cost over the last thirty days. */

import { h } from "../dom.js";
import { cost, count, tokens } from "../format.js";
import { heading, live, nothing, table } from "./widgets.js";

/** @typedef {import("../format.js").Usage & {day: string, model: string, user_id: string | null}} Usage */

const DAYS = 30;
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
    return [summary, chart(rows), byDay, ...userTable(users.usage, users.next_page)];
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

/** @param {Usage[]} rows */
function chart(rows) {
  const days = Array.from({ length: DAYS }, (_, index) => {
    const day = new Date(Date.now() - (DAYS - 1 - index) * DAY_MS).toISOString().slice(0, 10);
    const ofDay = rows.filter((row) => row.day === day);
    return { day, total: ofDay.reduce((sum, row) => sum + tokens(row), 0) };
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
