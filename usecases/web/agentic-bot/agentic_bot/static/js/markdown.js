/** Markdown as DOM nodes. Only its tokens are used, so no HTML is ever parsed. */

import { lexer } from "../vendor/marked.js";
import { h } from "./dom.js";

/** @import { MarkedToken, Token, Tokens } from "../vendor/marked.js" */
/** @import { Child } from "./dom.js" */

/** @param {string} text */
export const markdown = (text) => nodes(lexer(text, { gfm: true, breaks: true }));

/**
 * @param {Token[]} tokens
 * @returns {Child[]}
 */
const nodes = (tokens) => tokens.flatMap((token) => node(/** @type {MarkedToken} */ (token)));

/**
 * @param {MarkedToken} token
 * @returns {Child | Child[]}
 */
function node(token) {
  switch (token.type) {
    case "space":
      return null;
    case "paragraph":
      return h("p", {}, nodes(token.tokens));
    case "heading":
      return h("p", {}, h("strong", {}, nodes(token.tokens)));
    case "strong":
    case "em":
    case "del":
    case "blockquote":
      return h(token.type, {}, nodes(token.tokens));
    case "br":
    case "hr":
      return h(token.type);
    case "codespan":
      return h("code", {}, token.text);
    case "code":
      return h("pre", {}, h("code", {}, token.text));
    case "list": {
      const items = token.items.map((item) => h("li", {}, nodes(item.tokens)));
      return token.ordered ? h("ol", { start: token.start }, items) : h("ul", {}, items);
    }
    case "table": {
      const rows = [row("th", token.header), ...token.rows.map((cells) => row("td", cells))];
      // A wide table scrolls, also by the keyboard, rather than break its words.
      return h("div", { class: "table", tabindex: 0 }, h("table", {}, rows));
    }
    case "link": {
      if (!/^(https?:\/\/|mailto:)/i.test(token.href)) return token.raw;
      const href = decoded(token.href);
      const link = { href, title: href, target: "_blank", rel: "noreferrer" };
      return h("a", link, nodes(token.tokens));
    }
    case "text":
      return token.tokens ? nodes(token.tokens) : decoded(token.text);
    case "escape":
      return token.text;
    default:
      // HTML stays text. So does an image, since loading one would send its address out.
      return token.raw;
  }
}

/**
 * @param {"th" | "td"} tag
 * @param {Tokens.TableCell[]} cells
 */
function row(tag, cells) {
  return h("tr", {}, ...cells.map((cell) => h(tag, {}, nodes(cell.tokens))));
}

/**
 * `&amp;` as `&`. Subtitles have HTML's character references, and their parser needs no HTML.
 * @param {string} text
 */
const decoded = (text) =>
  text.replace(/&#?\w+;/g, (name) => new VTTCue(0, 0, name).getCueAsHTML().textContent ?? name);
