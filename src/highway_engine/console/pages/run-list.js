/** What the lists of runs and of conversations share: the search box and the paging. */

import { h } from "../dom.js";
import { live, nothing, withQuery } from "./widgets.js";

const PAGE_SIZE = 50;
/** How many pages back the address remembers. From further on, "Newer" skips to the newest. */
const TRAIL_LENGTH = 20;

/**
 * @param {URLSearchParams} query
 * @param {string} name
 * @param {string} label
 */
export function searchBox(query, name, label) {
  const attributes = { value: query.get(name), placeholder: label, "aria-label": label };
  const input = h("input", { type: "search", maxlength: 500, ...attributes });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    location.hash = withQuery(query, { [name]: input.value.trim(), cursor: "" });
  };
  return h("form", { submit, "data-name": name }, input);
}

/**
 * @param {import("./widgets.js").Visit} visit Its `cursor` has one for each page, this one's last.
 * @param {object} list
 * @param {string} list.noun
 * @param {string} list.advice For when there is none at all.
 * @param {Record<string, string>} [list.fixed] Filters that the address does not show.
 * @param {(runs: any[]) => HTMLElement} list.draw
 */
export function runList({ api, query, signal }, { noun, advice, fixed, draw }) {
  const trail = query.get("cursor")?.split(",") ?? [];
  const asked = { ...Object.fromEntries(query), ...fixed, cursor: trail.at(-1) };
  const link = (/** @type {string} */ label, /** @type {string[]} */ cursors) => {
    const href = withQuery(query, { cursor: cursors.slice(-TRAIL_LENGTH).join(",") });
    return h("a", { class: "button", href, "data-about": "page" }, `${label} ${noun}`);
  };
  const load = () => api.get("/workflows", { ...asked, page_size: PAGE_SIZE });
  return live(signal, load, ({ workflows, next_cursor: next }) => [
    workflows.length
      ? draw(workflows)
      : nothing(`No ${noun}`, query.size ? "None fits these filters." : advice),
    h(
      "div",
      { class: "actions" },
      trail.length > 1 && link("Newest", []),
      trail.length > 0 && link("Newer", trail.slice(0, -1)),
      next && link("Older", [...trail, next]),
    ),
  ]).element;
}
