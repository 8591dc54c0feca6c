/** A list box that holds only the rows in view, so that its cost does not grow with the log. */

import { h } from "../dom.js";

const ROW_EM = 2.25;

/** @template {object} Item */
export class VirtualList {
  /** @type {Item[]} */
  items = [];
  /** @type {Item | null} */
  selected = null;
  /** Whether the list keeps to its newest row. */
  following = true;
  /** @type {Map<Item, HTMLElement>} */
  #rows = new Map();
  #sheet = h("div", { class: "sheet", role: "presentation" });
  #rowHeight = 32;
  #ownScrollTop = 0;
  #reveal = false;

  /**
   * @param {string} name
   * @param {{onChange: () => void, onToggle?: (item: Item, open: boolean) => void}} hooks
   */
  constructor(name, hooks) {
    this.name = name;
    this.hooks = hooks;
    this.element = h(
      "div",
      {
        class: "list",
        role: "listbox",
        tabindex: 0,
        "aria-label": name,
        scroll: () => this.#scrolled(),
        keydown: (event) => this.#pressed(event),
      },
      this.#sheet,
    );
  }

  /** @param {Item | null} item */
  select(item) {
    this.selected = item;
    this.#reveal = item !== null;
    // A row that is being read must not scroll away.
    this.following = item === null && this.#isAtEnd();
    this.hooks.onChange();
  }

  follow() {
    this.selected = null;
    this.following = true;
    this.hooks.onChange();
  }

  /** Make the rows that are in view, and give them to the caller to draw. */
  layOut() {
    const { element, items } = this;
    const height = element.clientHeight;
    this.#rowHeight = Math.round(ROW_EM * Number.parseFloat(getComputedStyle(element).fontSize));
    this.#sheet.style.height = `${items.length * this.#rowHeight}px`;
    this.#sheet.style.setProperty("--row", `${this.#rowHeight}px`);
    this.#scrollIntoPlace(height);

    const first = Math.floor(element.scrollTop / this.#rowHeight);
    const end = Math.min(items.length, Math.ceil((element.scrollTop + height) / this.#rowHeight));
    const inView = items.slice(first, end);
    for (const [item, row] of this.#rows) {
      if (inView.includes(item)) continue;
      row.remove();
      this.#rows.delete(item);
    }
    element.removeAttribute("aria-activedescendant");
    const rows = inView.map((item, offset) => ({ item, row: this.#place(item, first + offset) }));
    rows.forEach(({ row }, offset) => {
      const there = this.#sheet.children[offset] ?? null;
      if (there !== row) this.#sheet.insertBefore(row, there);
    });
    return { rows, next: items[end] };
  }

  /** @param {number} height */
  #scrollIntoPlace(height) {
    const { element } = this;
    // The reader has scrolled, and the event that says so has not come yet.
    if (element.scrollTop < this.#ownScrollTop - 1 && !this.#isAtEnd()) this.following = false;
    if (this.following) element.scrollTop = element.scrollHeight;
    else if (this.#reveal && this.selected) {
      const top = this.items.indexOf(this.selected) * this.#rowHeight;
      element.scrollTop = Math.max(
        top + this.#rowHeight - height,
        Math.min(top, element.scrollTop),
      );
    }
    this.#reveal = false;
    this.#ownScrollTop = element.scrollTop;
  }

  /**
   * @param {Item} item
   * @param {number} index
   */
  #place(item, index) {
    let row = this.#rows.get(item);
    if (!row) {
      const click = () => this.select(this.selected === item ? null : item);
      row = h("div", { class: "row", role: "option", click });
      this.#rows.set(item, row);
    }
    row.id = `${this.name}-${index}`;
    row.style.top = `${index * this.#rowHeight}px`;
    row.ariaPosInSet = String(index + 1);
    row.ariaSetSize = String(this.items.length);
    row.ariaSelected = String(item === this.selected);
    if (item === this.selected) this.element.setAttribute("aria-activedescendant", row.id);
    return row;
  }

  #isAtEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.element;
    return scrollHeight - scrollTop - clientHeight < this.#rowHeight / 2;
  }

  #scrolled() {
    if (this.element.scrollTop === this.#ownScrollTop) return;
    this.following = !this.selected && this.#isAtEnd();
    this.#ownScrollTop = this.element.scrollTop;
    this.hooks.onChange();
  }

  /** @param {KeyboardEvent} event */
  #pressed(event) {
    const { items, selected } = this;
    const page = Math.floor(this.element.clientHeight / this.#rowHeight);
    /** @type {Record<string, number>} */
    const moves = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      Home: -Infinity,
      End: Infinity,
    };
    const move = moves[event.key];
    if (move !== undefined) {
      const from = selected ? items.indexOf(selected) : items.length;
      this.select(items[Math.max(0, Math.min(items.length - 1, from + move))] ?? null);
    } else if (selected && (event.key === "ArrowRight" || event.key === "ArrowLeft")) {
      this.hooks.onToggle?.(selected, event.key === "ArrowRight");
    } else return;
    event.preventDefault();
  }
}
