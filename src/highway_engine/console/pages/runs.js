/** The list of runs. */

import { h, icon } from "../dom.js";
import { count } from "../format.js";
import {
  between,
  filter,
  heading,
  live,
  nothing,
  runLink,
  status,
  table,
  when,
  withQuery,
} from "./widgets.js";

const STATUSES = {
  All: "",
  Active: "pending,running,sleeping",
  Paused: "paused",
  Parked: "parked",
  Completed: "completed",
  Failed: "failed",
  Cancelled: "cancelled",
};
const PERIODS = { "Any time": "", Day: "1", Week: "7" };

/** @type {import("./widgets.js").Page} */
export function runsPage({ api, query, signal }) {
  const search = h("input", {
    type: "search",
    value: query.get("workflow_name"),
    placeholder: "Workflow name or run id",
    "aria-label": "Workflow name or run id",
  });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const text = search.value.trim();
    location.hash = /^[\da-f]{8}-[\da-f-]{27}$/i.test(text)
      ? `#/runs/${text}`
      : withQuery(query, { workflow_name: text, cursor: "" });
  };
  const load = () => api.get("/workflows", { ...Object.fromEntries(query), page_size: 50 });
  const list = live(signal, load, ({ workflows, next_cursor: cursor }) => [
    workflows.length
      ? runTable(workflows)
      : nothing("No runs", query.size ? "None fits these filters." : "Start one from Definitions."),
    cursor &&
      h(
        "div",
        { class: "actions" },
        h("a", { class: "button", href: withQuery(query, { cursor }) }, "Older runs"),
      ),
  ]);
  return [
    heading("Runs"),
    h(
      "div",
      { class: "filters" },
      filter(query, "status", STATUSES),
      filter(query, "days", PERIODS),
      h("form", { submit }, search),
    ),
    list.element,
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
    Status: (run) => status(run.status),
    "Current step": (run) => run.current_step,
    Run: (run) => runLink(run.workflow_run_id),
    Started: (run) => when(run.created_at),
    Took: (run) => run.ended_at && between(run.created_at, run.ended_at),
    Events: (run) => count(run.last_seq),
  });
}
