/** What the console's pages are made of. */

import { ApiError } from "../api.js";
import { purpose } from "../clicks.js";
import { fill, h, icon } from "../dom.js";
import { duration, moment } from "../format.js";
import { may } from "../session.js";

/** @import { Api } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @typedef {{api: Api, id: string, query: URLSearchParams, signal: AbortSignal}} Visit */
/** @typedef {(visit: Visit) => Child[]} Page */

const REFRESH_MS = 2000;

/** @param {unknown} error */
export function reason(error) {
  if (!(error instanceof Error)) return error ? String(error) : "";
  const details = error instanceof ApiError && Array.isArray(error.details) ? error.details : [];
  const extra = details.filter(({ message }) => !error.message.includes(message));
  return [error.message, ...extra.map(({ field, message }) => `${field}: ${message}`)].join("\n");
}

/** @param {unknown} error Of a read by id. The API answers 400 to one that is no id at all. */
export const isMissing = (error) => error instanceof ApiError && [400, 404].includes(error.status);

export const brand = () =>
  h("p", { class: "brand" }, h("img", { src: "logo.svg", alt: "" }), "Highway");

/** @param {unknown} [error] */
export const problemLine = (error) => h("p", { class: "problem", role: "alert" }, reason(error));

/**
 * Load now, and again while the page is in sight. `draw` is called only for something new.
 * @template Data
 * @param {AbortSignal} signal
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => unknown} draw
 * @param {(error: unknown) => unknown} onProblem Called with null once the problem is over.
 * @returns {() => Promise<void>} Loads again at once.
 */
export function keepFresh(signal, load, draw, onProblem, everyMs = REFRESH_MS) {
  let [shown, failed, latest, timer] = ["", false, 0, 0];
  async function refresh() {
    const mine = ++latest;
    clearTimeout(timer);
    if (signal.aborted) return;
    try {
      if (shown && document.hidden) return;
      const data = await load();
      if (signal.aborted || mine !== latest) return;
      if (failed) onProblem(null);
      const text = JSON.stringify(data);
      if (text !== shown || failed) draw(data);
      [shown, failed] = [text, false];
    } catch (error) {
      failed = true;
      if (!signal.aborted) onProblem(error);
    } finally {
      if (mine === latest) timer = setTimeout(refresh, failed ? REFRESH_MS : everyMs);
    }
  }
  refresh();
  return refresh;
}

/**
 * A part of a page that keeps itself up to date, and keeps the reader's place as it does.
 * @template Data
 * @param {AbortSignal} signal
 * @param {() => Promise<Data>} load
 * @param {(data: Data, refresh: () => Promise<void>) => Child | Child[]} draw
 * @param {() => Child} [whenMissing] What to show in its stead, for good, once what it reads is gone.
 */
export function live(signal, load, draw, whenMissing) {
  const gone = new AbortController();
  const problem = problemLine();
  const content = h("div", { class: "stack" });
  const controls = () => [...content.querySelectorAll("a, button")];
  const tables = () => [...content.querySelectorAll(".table")];
  const redraw = (/** @type {Data} */ data) => {
    const focused = controls().find((control) => control === document.activeElement);
    const wanted = focused && purpose(focused);
    const scrolled = tables().map((table) => table.scrollLeft);
    fill(content, draw(data, refresh));
    for (const [index, left] of scrolled.entries()) if (left) tables()[index]?.scrollTo(left, 0);
    const same = wanted && controls().find((control) => purpose(control) === wanted);
    if (same instanceof HTMLElement) same.focus({ preventScroll: true });
  };
  const onProblem = (/** @type {unknown} */ error) => {
    if (!(whenMissing && isMissing(error))) return fill(problem, reason(error));
    gone.abort();
    fill(problem);
    fill(content, whenMissing());
  };
  const refresh = keepFresh(AbortSignal.any([signal, gone.signal]), load, redraw, onProblem);
  return { element: h("div", { class: "stack" }, problem, content), refresh };
}

/**
 * @param {string} title
 * @param {...Child} controls
 */
export const heading = (title, ...controls) =>
  h("div", { class: "heading" }, h("h1", {}, title), h("div", { class: "actions" }, controls));

/**
 * @param {string} label
 * @param {() => unknown} click
 * @param {{kind?: "primary" | "danger", about?: string}} options
 *   `about` names what it acts on, so that it counts as the same button after a redraw.
 */
export const button = (label, click, { kind, about } = {}) =>
  h("button", { type: "button", class: kind, "data-about": about, click }, label);

/**
 * @param {string} title
 * @param {string} text
 */
export const nothing = (title, text) =>
  h("div", { class: "nothing" }, h("strong", {}, title), h("p", {}, text));

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Record<string, (row: Row) => Child | Child[]>} columns
 */
export function table(rows, columns) {
  const cells = (/** @type {Row} */ row) =>
    Object.entries(columns).map(([name, cell]) => h("td", { "data-column": name }, cell(row)));
  const names = Object.keys(columns).map((name) => h("th", { "data-column": name }, name));
  return h(
    "div",
    { class: "table", tabindex: 0 },
    h(
      "table",
      {},
      h("thead", {}, h("tr", {}, names)),
      h("tbody", {}, ...rows.map((row) => h("tr", {}, cells(row)))),
    ),
  );
}

/** @param {Record<string, Child>} entries Those with no value are left out. */
export function facts(entries) {
  const pairs = Object.entries(entries).map(
    ([name, value]) => !!value && h("div", {}, h("dt", {}, name), h("dd", {}, value)),
  );
  return h("dl", { class: "facts" }, pairs);
}

/** @param {string} text */
export const identifier = (text) => h("span", { class: "id" }, text);

/** @param {string} name */
export const status = (name) => h("span", { class: "status", "data-status": name }, name);

/**
 * A run's status, unless something about it matters more.
 * @param {any} run
 * @param {string} [otherwise]
 */
export function runStatus(run, otherwise = run.status) {
  if (run.status === "parked") return status("parked");
  if (run.cancel_requested) return status("cancelling");
  if (run.unknown_outcomes && run.status !== "paused") return status("outcome unknown");
  return status(run.staff && run.status !== "paused" ? "with staff" : otherwise);
}

/** @param {string} runId Only text for a token that may not follow the link. */
export const runLink = (runId) =>
  h(
    "a",
    { href: may("view_workflows") && `#/runs/${runId}`, class: "id", title: runId },
    runId.slice(0, 8),
  );

/**
 * @param {string} href
 * @param {string} label
 */
export const backLink = (href, label) =>
  h("a", { href, class: "back", "aria-label": label }, icon("back"));

/** @param {string} time */
export const when = (time) => h("time", { datetime: time }, moment(time));

/**
 * @param {string} start
 * @param {string} end
 */
export const between = (start, end) => duration(Date.parse(end) - Date.parse(start));

/**
 * Links to the pages before and after this one.
 * @param {URLSearchParams} query
 * @param {boolean} hasMore
 */
export function pager(query, hasMore) {
  const page = Number(query.get("page") ?? 1);
  const link = (/** @type {string} */ label, /** @type {number} */ to) =>
    h("a", { class: "button", href: withQuery(query, { page: String(to) }) }, label);
  const links = [page > 1 && link("Previous", page - 1), hasMore && link("Next", page + 1)];
  return links.some(Boolean) && h("div", { class: "actions" }, links);
}

/**
 * This page's address with some filters changed. An empty value removes one.
 * @param {URLSearchParams} query
 * @param {Record<string, string>} changes
 */
export function withQuery(query, changes) {
  const merged = Object.entries({ ...Object.fromEntries(query), ...changes });
  const search = new URLSearchParams(merged.filter(([, value]) => value));
  return `${location.hash.split("?")[0] || "#/"}?${search}`;
}

/**
 * A row of links, of which the current one is marked.
 * @param {URLSearchParams} query
 * @param {Record<string, Record<string, string>>} choices By label. Each replaces the others' filters.
 */
export function views(query, choices) {
  const names = [...new Set(Object.values(choices).flatMap(Object.keys))];
  const links = Object.entries(choices).map(([label, choice]) => {
    const values = names.map((name) => [name, choice[name] ?? ""]);
    const href = withQuery(query, { ...Object.fromEntries(values), page: "", cursor: "" });
    const isCurrent = values.every(([name, value]) => (query.get(name) ?? "") === value);
    return h("a", { href, "data-about": names[0], "aria-current": isCurrent && "true" }, label);
  });
  return h("div", { class: "segments" }, links);
}

/**
 * `views` for the values of one filter.
 * @param {URLSearchParams} query
 * @param {string} name
 * @param {Record<string, string>} values By label.
 */
export function filter(query, name, values) {
  const choices = Object.entries(values).map(([label, value]) => [label, { [name]: value }]);
  return views(query, Object.fromEntries(choices));
}

/**
 * A filter that a link has set and that has no control of its own, with a way to remove it.
 * @param {URLSearchParams} query
 * @param {string} name
 * @param {string} label
 */
export function chip(query, name, label) {
  const href = withQuery(query, { [name]: "", cursor: "", page: "" });
  const text = `${label}: ${query.get(name)}`;
  return (
    query.has(name) &&
    h(
      "a",
      { class: "button chip", href, "aria-label": `Remove the filter ${text}` },
      text,
      icon("close"),
    )
  );
}
