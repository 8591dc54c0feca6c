/** The queues and the limits, and how much waits at each. */

import { h } from "../dom.js";
import { count, duration } from "../format.js";
import { heading, live, nothing, table, when } from "./widgets.js";

/**
 * @param {number} total
 * @param {boolean} hasMore
 */
const atLeast = (total, hasMore) => `${count(total)}${hasMore ? "+" : ""}`;

/** @type {Record<string, (line: any) => import("../dom.js").Child>} */
const LINE = {
  Running: ({ running, waiting, has_more: hasMore }) =>
    running === null ? "Unknown" : atLeast(running, hasMore && !waiting),
  Waiting: ({ waiting, has_more: hasMore }) => atLeast(waiting, hasMore && waiting > 0),
  "Oldest since": ({ oldest_waiting_at: at }) => at && when(at),
};

/** @type {import("./widgets.js").Page} */
export function queuesPage({ api, signal }) {
  const draw = (/** @type {any} */ { queues, limits }) => [
    queueTable(queues),
    h("div", { class: "caption" }, h("h2", {}, "Limits")),
    limits.length
      ? limitTable(limits)
      : nothing("No limit is in use", "One shows here while a run waits at it or holds a slot."),
  ];
  return [heading("Queues"), live(signal, () => api.get("/queues"), draw).element];
}

/** @param {import("./widgets.js").Visit} visit */
export function queueSection({ api, signal }) {
  const draw = (/** @type {{queues: any[], limits: any[]}} */ { queues, limits }) => {
    const held = limits.filter(({ waiting }) => waiting).length;
    const text = `Runs wait at ${held} limit${held === 1 ? "" : "s"}`;
    return [queueTable(queues), held > 0 && h("a", { href: "#/queues" }, text)];
  };
  return h(
    "section",
    { class: "stack", "aria-label": "Queues" },
    h("div", { class: "caption" }, h("h2", {}, "Queues")),
    live(signal, () => api.get("/queues"), draw).element,
  );
}

/** @param {any[]} queues */
const queueTable = (queues) =>
  table(queues, {
    Queue: ({ name }) => h("strong", {}, name),
    Workers: ({ workers, waiting }) =>
      workers ? count(workers) : h("span", { class: waiting > 0 && "error" }, "None"),
    ...LINE,
  });

/**
 * Under each limit come the values of its key that have the longest lines.
 * @param {any[]} limits
 */
function limitTable(limits) {
  const rows = limits.flatMap((limit) => [
    limit,
    ...limit.keys.map((/** @type {any} */ line) => ({ ...line, key: limit.key })),
  ]);
  return table(rows, {
    Workflow: ({ workflow_name: name }) =>
      name &&
      h(
        "a",
        { href: `#/runs?${new URLSearchParams({ workflow_name: name })}`, class: "name" },
        name,
      ),
    Limit: (row) => (row.kind ? rule(row) : `${row.key} = ${row.value}`),
    ...LINE,
  });
}

/** @param {any} limit */
function rule({ kind, count: allowed, per, key }) {
  const period = duration(per * 1000);
  const rules = {
    concurrency: `${count(allowed)} at once`,
    rate: `${count(allowed)} starts in ${period}`,
    debounce: `After ${period} of quiet`,
  };
  return `${Reflect.get(rules, kind)}${key ? `, for each ${key}` : ""}`;
}
