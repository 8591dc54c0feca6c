/** The list of runs. */

import { h, icon } from "../dom.js";
import { cost } from "../format.js";
import { runList, searchBox } from "./run-list.js";
import {
  between,
  chip,
  filter,
  heading,
  runLink,
  runStatus,
  table,
  views,
  when,
} from "./widgets.js";

/** @type {Record<string, Record<string, string>>} */
const STATES = {
  All: {},
  Active: { status: "pending,running,sleeping" },
  "Outcome unknown": { attention: "unknown_outcome" },
  "No worker": { attention: "no_worker" },
  Paused: { status: "paused" },
  Parked: { status: "parked" },
  Completed: { status: "completed" },
  Failed: { status: "failed" },
  Cancelled: { status: "cancelled" },
};
/** @type {Record<string, string>} */
const WAITS = {
  worker: "a worker",
  concurrency: "a slot",
  rate: "a rate limit",
  debounce: "a debounce",
};
const PERIODS = { "Any time": "", Day: "1", Week: "7" };

/** @type {import("./widgets.js").Page} */
export function runsPage(visit) {
  const { query } = visit;
  const hasView = Object.values(STATES).some((view) => view.attention === query.get("attention"));
  return [
    heading("Runs"),
    h("div", { class: "filters" }, views(query, STATES), filter(query, "days", PERIODS)),
    h(
      "div",
      { class: "filters" },
      searchBox(query, "search", "Search by words said, workflow, user or run id"),
      searchBox(query, "user_id", "Only this user"),
      !hasView && chip(query, "attention", "Needs a person"),
      chip(query, "workflow_name", "Workflow"),
      chip(query, "parent_run_id", "Parent"),
      chip(query, "q", "Said"),
    ),
    runList(visit, { noun: "runs", advice: "Start one from Definitions.", draw: runTable }),
  ];
}

/** @param {any[]} runs */
function runTable(runs) {
  return table(runs, {
    Workflow: (run) =>
      h(
        "a",
        { href: `#/runs/${run.workflow_run_id}`, class: "name" },
        run.parent_run_id && icon("child"),
        run.workflow_name,
      ),
    Status: runStatus,
    Title: (run) => run.title && h("span", { dir: "auto" }, run.title),
    User: (run) => run.user_id,
    "Current step": ({ waiting_for: wait, current_step }) =>
      wait ? h("span", { title: wait.message }, `Waits for ${WAITS[wait.reason]}`) : current_step,
    Run: (run) => runLink(run.workflow_run_id),
    Active: (run) => when(run.last_activity_at),
    Took: (run) => run.ended_at && between(run.created_at, run.ended_at),
    Cost: (run) => run.usage.calls > 0 && cost(run.usage),
  });
}
