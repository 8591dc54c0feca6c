/** Building blocks of the page. Strings always become text nodes, never markup. */

/** @typedef {Node | string | number | null | undefined | false} Child */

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
 * @param {Element | ShadowRoot} element
 * @param {...(Child | Child[])} children
 */
export function fill(element, ...children) {
  const present = children.flat().filter((child) => child != null && child !== false);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : `${child}`)));
}

const ICONS = {
  approval: "M8 1.8l5 1.8v4c0 3-2 5.3-5 6.6-3-1.3-5-3.6-5-6.6v-4zM5.8 7.9l1.6 1.6 2.9-3.1",
  back: "M9.5 3.5L5 8l4.5 4.5",
  child: "M4 2.5v5A2.5 2.5 0 0 0 6.5 10H13M10 7l3 3-3 3",
  close: "M4 4l8 8M12 4l-8 8",
  definitions: "M4 1.8h5.5L12.5 5v9.2H4zM6.3 8h3.9M6.3 11h3.9",
  down: "M8 3v10M4 9l4 4 4-4",
  end: "M3.5 14V2.5h9l-2 3 2 3h-9",
  message: "M2.5 3h11v8h-6l-3 2.7V11h-2z",
  model:
    "M8 1.8C8.6 5.7 10.3 7.4 14.2 8 10.3 8.6 8.6 10.3 8 14.2 7.4 10.3 5.7 8.6 1.8 8 5.7 7.4 7.4 5.7 8 1.8z",
  note: "M8 5.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5z",
  open: "M4 6l4 4 4-4",
  overview: "M2.5 2.5h4.5v6H2.5zM9.5 2.5h4v3.5h-4zM9.5 8.5h4v5h-4zM2.5 11h4.5v2.5H2.5z",
  pause: "M5.5 3v10M10.5 3v10",
  queues: "M2.5 4h11M2.5 8h11M2.5 12h6",
  runs: "M2 4h6M5 8h7M9 12h5",
  signal: "M9 1.8L3.5 9H8l-1 5.2L12.5 7H8z",
  step: "M3.5 3.5h9v9h-9z",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 2v12M8 6l3-3M8 9.5l5-5M8 13l6-6",
  tool: "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5M9 3L7 13",
  usage: "M3.5 13V9M8 13V3M12.5 13V6.5",
  wait: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 4.8V8l2.2 1.4",
  worker: "M2.5 2.5h11V7h-11zM2.5 9h11v4.5h-11zM5 4.75h.1M5 11.25h.1",
};

/** @typedef {keyof typeof ICONS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", ICONS[name]);
  return svg;
}
