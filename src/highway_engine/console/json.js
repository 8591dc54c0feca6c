/** A JSON value, coloured, as text. */

import { fill, h } from "./dom.js";
import { count } from "./format.js";

const PREVIEW_CHARACTERS = 12_000;
const TOKEN = /("(?:[^"\\]|\\.)*":?|-?\d[\d.e+-]*|true|false|null)/;

/** @param {unknown} value */
export function jsonView(value) {
  const text = JSON.stringify(value, null, 2) ?? "null";
  const block = h("pre", { class: "json" }, coloured(text.slice(0, PREVIEW_CHARACTERS)));
  if (text.length > PREVIEW_CHARACTERS) {
    const label = `Show all ${count(text.length)} characters`;
    block.append("\n", h("button", { type: "button", click: () => fill(block, text) }, label));
  }
  return block;
}

/** @param {string} text */
function coloured(text) {
  return text.split(TOKEN).map((part, index) => {
    if (index % 2 === 0) return part;
    const kind = part.endsWith(":") ? "key" : part.startsWith('"') ? "string" : "literal";
    return h("span", { class: `json-${kind}` }, part);
  });
}
