/** A run's spans with those of its children, as one indented list. */

import { glimpse } from "../format.js";
import { parseJson } from "../numbers.js";
import { Spans } from "./spans.js";

/** @import { RunEvent } from "../api.js" */
/** @import { Span } from "./spans.js" */
/** @typedef {{span: Span, depth: number, open: boolean, child?: Tree}} Row */
/** @typedef {(runId: string, onEvents: (events: RunEvent[]) => void) => void} Follow */

/** Later children stay closed, and unread, until somebody opens them. */
const CHILDREN_OPENED = 12;
const SHOWN_BY_PARENT = new Set(["end", "approval", "message"]);

export class Tree {
  spans = new Spans();
  /** @type {Row[]} */
  #rows = [];
  /** @type {{span: Span, child: Tree}[]} */
  #children = [];
  #follow;
  #depth;

  /** @param {Follow} follow Reads a child's log. */
  constructor(follow, depth = 0) {
    this.#follow = follow;
    this.#depth = depth;
  }

  /** @param {RunEvent[]} events */
  add(events) {
    for (const event of events) this.spans.add(event);
    for (const span of this.spans.all.slice(this.#rows.length)) {
      const row = { span, depth: this.#depth, open: false };
      this.#rows.push(row);
      if (this.#children.length < CHILDREN_OPENED) this.toggle(row, true);
    }
  }

  /**
   * @param {Row} row
   * @param {boolean} open
   */
  toggle(row, open) {
    if (!row.span.runId) return;
    row.open = open;
    if (!open || row.child) return;
    const child = new Tree(this.#follow, row.depth + 1);
    row.child = child;
    this.#children.push({ span: row.span, child });
    this.#follow(row.span.runId, (events) => {
      child.add(events);
      /** @type {any} */
      const input = child.spans.all[0].input;
      // A sub-agent's brief holds its whole definition.
      const { name = row.span.name, task } = input?.brief ?? {};
      Object.assign(row.span, { name, input: task ? parseTask(task) : input }).version++;
      row.span.note ||= glimpse(row.span.input);
    });
  }

  /**
   * A child's rows stay together, with what its parent did meanwhile in between, by time.
   * @returns {Row[]}
   */
  flatten() {
    /** @type {Row[]} */
    const rows = [];
    /** @type {Row[]} The latest child's rows that are still to place, last first. */
    let nested = [];
    const placeUpTo = (/** @type {number} */ time) => {
      while ((nested.at(-1)?.span.start ?? Number.NaN) <= time) rows.push(...nested.splice(-1));
    };
    for (const row of this.#rows) {
      if (this.#depth && SHOWN_BY_PARENT.has(row.span.kind)) continue;
      placeUpTo(row.span.runId ? Infinity : row.span.start);
      rows.push(row);
      if (row.open && row.child) nested = row.child.flatten().reverse();
    }
    placeUpTo(Infinity);
    return rows;
  }

  /**
   * @param {keyof Spans["totals"]} name
   * @returns {number}
   */
  total(name) {
    const own = this.#children.filter(({ span }) => !span.isCopy);
    return own.reduce((sum, { child }) => sum + child.total(name), this.spans.totals[name]);
  }
}

/** @param {string} task Words, or a tool call's arguments as JSON. */
function parseTask(task) {
  try {
    return parseJson(task);
  } catch {
    return { task };
  }
}
