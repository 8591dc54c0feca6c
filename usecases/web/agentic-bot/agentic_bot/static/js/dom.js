/** Building blocks of the page. Strings always become text nodes, never markup. */

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} attributes
 *   A function listens for the event of that name.
 * @param {...(Child | Child[])} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null && value !== false) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {...(Child | Child[])} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter((child) => child != null && child !== false));
}

/**
 * Leaves the same text alone, which a screen reader would otherwise hear again.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Make these the children, leaving alone those that are in place, with their focus and selection.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * @param {Child | Child[]} label
 * @param {() => unknown} click
 * @param {Record<string, string | boolean>} attributes
 */
export const button = (label, click, attributes = {}) =>
  h("button", { type: "button", click, ...attributes }, label);

/**
 * For a text area. Shift and Enter still make a new line.
 * @param {KeyboardEvent} event
 */
export function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  /** @type {HTMLTextAreaElement} */ (event.target).form?.requestSubmit();
}

/**
 * An element that index.html is known to hold.
 * @param {string} selector
 */
export const $ = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

const ICONS = {
  again: "M13 8a5 5 0 1 1-1.6-3.7L13 5.8M13 2.5v3.3H9.7",
  agent: "M4 2.5v5A2.5 2.5 0 0 0 6.5 10H13M10 7l3 3-3 3",
  arrow: "M3 8h10M9 4l4 4-4 4",
  back: "M13 8H3M7 4L3 8l4 4",
  check: "M3 8.5l3.2 3.2L13 4.8",
  clip: "M13 7.5l-5.2 5.2a3 3 0 0 1-4.3-4.2l5.6-5.6a2 2 0 0 1 2.9 2.8l-5.5 5.5a1 1 0 0 1-1.4-1.4L10 4.9",
  clock: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 4.8V8l2.2 1.4",
  close: "M4 4l8 8M12 4l-8 8",
  flag: "M3.5 14V2.5h9l-2 3 2 3h-9",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h7",
  pause: "M5.5 3v10M10.5 3v10",
  pencil: "M2.8 13.2l.6-3L11 2.7 13.3 5l-7.5 7.6zM9.5 4.2l2.3 2.3",
  plane:
    "M14.5 8c0-.7-.8-1-1.5-1H10L6.5 2H5l1.8 5H3.7L2.5 5.5h-1L2.3 8l-.8 2.5h1L3.7 9h3.1L5 14h1.5L10 9h3c.7 0 1.5-.3 1.5-1z",
  play: "M4.5 2.8L13 8l-8.5 5.2z",
  plus: "M8 3v10M3 8h10",
  send: "M8 13V3M3.5 7.5L8 3l4.5 4.5",
  shield: "M8 1.8l5 1.8v4c0 3-2 5.3-5 6.6-3-1.3-5-3.6-5-6.6v-4zM5.8 7.9l1.6 1.6 2.9-3.1",
  signal: "M9 1.8L3.5 9H8l-1 5.2L12.5 7H8z",
  stop: "M4 4h8v8H4z",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 2v12M8 6l3-3M8 9.5l5-5M8 13l6-6",
  tool: "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5M9 3L7 13",
  type: "M6.5 13l4-10 4 10M7.8 10h5.4M1 13l2-5 2 5M1.7 11.5h2.6",
  warning: "M8 2.2l6.3 11H1.7zM8 6.5v3M8 11.4v.1",
};

/** @typedef {keyof typeof ICONS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", `icon icon-${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", ICONS[name]);
  return svg;
}

/**
 * `flight_id` and `FlightId` both become "Flight ID".
 * @param {string} name
 */
export function words(name) {
  const spaced = name.replace(/([a-z\d])([A-Z])/g, "$1 $2").replace(/[_-]+/g, " ");
  return spaced.toLowerCase().replace(/\b(id|usd|url)\b|^./g, (part) => part.toUpperCase());
}

/** @param {unknown} value */
export const asText = (value) =>
  typeof value === "string" ? value : (JSON.stringify(value) ?? "");
