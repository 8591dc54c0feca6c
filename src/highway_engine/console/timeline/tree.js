/** A run's spans with those of its children, as one indented list. */

import { Spans } from "./spans.js";

/** @import { RunEvent } from "../api.js" */
/** @import { Span } from "./spans.js" */
/** @typedef {{span: Span, depth: number, open: boolean, child?: Tree}} Row */
/** @typedef {(runId: string, onEvents: (events: RunEvent[]) => void) => void} Follow */

/** Later children stay closed, and unread, until somebody opens them. */
const CHILDREN_OPENED = 12;

export class Tree {
  spans = new Spans();
  /** @type {Row[]} */
  #rows = [];
  /** @type {Tree[]} */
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
    this.#children.push(child);
    this.#follow(row.span.runId, (events) => {
      child.add(events);
      row.span.input = child.spans.all[0]?.input;
      row.span.version++;
    });
  }

  /**
   * @param {Row[]} rows
   * @returns {Row[]}
   */
  flatten(rows = []) {
    for (const row of this.#rows) {
      // A child's own row already shows where it starts and ends.
      if (this.#depth && row.span.kind === "end") continue;
      rows.push(row);
      if (row.open) row.child?.flatten(rows);
    }
    return rows;
  }

  /**
   * @param {keyof Spans["totals"]} name
   * @returns {number}
   */
  total(name) {
    return this.#children.reduce((sum, child) => sum + child.total(name), this.spans.totals[name]);
  }
}
