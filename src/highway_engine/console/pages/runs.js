/** The list of runs. */

import { h, icon } from "../dom.js";
import { cost } from "../format.js";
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
  /**
   * @param {string} name
   * @param {string} label
   */
  const field = (name, label) => {
    const attributes = { value: query.get(name), placeholder: label, "aria-label": label };
    const input = h("input", { type: "search", ...attributes });
    const submit = (/** @type {Event} */ event) => {
      event.preventDefault();
      location.hash = withQuery(query, { [name]: input.value.trim(), cursor: "" });
    };
    return h("form", { submit }, input);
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
      field("user_id", "User"),
      field("q", "Words that were said"),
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
    Title: (run) => run.title && h("span", { class: "clipped", dir: "auto" }, run.title),
    User: (run) => run.user_id && h("span", { class: "clipped user" }, run.user_id),
    Status: (run) => status(run.status),
    "Current step": (run) => run.current_step,
    Run: (run) => runLink(run.workflow_run_id),
    Active: (run) => when(run.last_activity_at),
    Took: (run) => run.ended_at && between(run.created_at, run.ended_at),
    Cost: (run) => run.usage.calls > 0 && cost(run.usage),
  });
}
