/** The first page: what needs a person, beside the charts and the queues. */

import { h } from "../dom.js";
import { count } from "../format.js";
import { activitySection } from "./activity.js";
import { queueSection } from "./queues.js";
import { heading, identifier, live, nothing, when } from "./widgets.js";

/** @typedef {{href: string, name: string, runId?: string, detail?: string, at?: string}} Item */
/** @typedef {{title: string, advice: string, href: string, total: number, items: Item[]}} Group */

/** The engine counts no further. */
const MOST_COUNTED = 1000;

/** @type {Record<string, {title: string, advice: string, detail: (run: any) => string}>} */
const RUN_GROUPS = {
  unknown_outcome: {
    title: "Unknown outcomes",
    advice: "Check whether the step took effect, and resolve it.",
    detail: (run) =>
      `Cut off in ${(run.unknown_outcomes ?? []).map((/** @type {any} */ step) => step.step_name).join(", ")}`,
  },
  parked: {
    title: "Parked runs",
    advice: "Deploy a fix, or cancel them.",
    detail: (run) => run.error?.message,
  },
  failed: {
    title: "Failed runs",
    advice: "In the last 24 hours, and not retried.",
    detail: (run) => run.error?.message,
  },
  no_worker: {
    title: "No worker",
    advice: "They have work to do, and no worker has taken it.",
    detail: (run) => run.waiting_for?.message,
  },
  with_staff: {
    title: "With staff",
    advice: "The agent is silent in these chats.",
    detail: (run) => `${run.staff} has “${run.title ?? "a chat with no messages"}”`,
  },
};

/** @type {import("./widgets.js").Page} */
export function overviewPage(visit) {
  const draw = (/** @type {any} */ report) => {
    const groups = groupsOf(report);
    const pressing = groups.filter(({ total }) => total);
    return [
      h("div", { class: "tallies" }, groups.map(tally)),
      ...pressing.map(groupPanel),
      !pressing.length && nothing("Nothing needs a person", "This page keeps itself up to date."),
    ];
  };
  const attention = h(
    "section",
    { class: "stack", "aria-label": "Needs a person" },
    h("div", { class: "caption" }, h("h2", {}, "Needs a person")),
    live(visit.signal, () => visit.api.get("/attention"), draw).element,
  );
  const beside = h("div", { class: "stack" }, activitySection(visit), queueSection(visit));
  return [heading("Overview"), h("div", { class: "overview" }, attention, beside)];
}

/**
 * @param {any} report
 * @returns {Group[]}
 */
function groupsOf({ runs, old_approvals: old, failing_schedules: failing }) {
  const ofRuns = Object.entries(RUN_GROUPS).map(([kind, { title, advice, detail }]) => {
    const section = kind === "with_staff" ? "conversations" : "runs";
    const items = runs[kind].runs.map((/** @type {any} */ run) => ({
      href: `#/${section}/${run.workflow_run_id}`,
      name: run.workflow_name,
      runId: run.workflow_run_id,
      detail: detail(run),
      at: run.updated_at,
    }));
    return {
      title,
      advice,
      href: `#/${section}?attention=${kind}`,
      total: runs[kind].count,
      items,
    };
  });
  const approvals = old && {
    title: "Old approvals",
    advice: "Pending for over 15 minutes.",
    href: "#/approvals",
    total: old.count,
    items: old.approvals.map((/** @type {any} */ approval) => ({
      href: `#/approvals?workflow_run_id=${approval.workflow_run_id}`,
      name: approval.title,
      runId: approval.workflow_run_id,
      detail: approval.role ? `Needs the role ${approval.role}` : approval.description,
      at: approval.created_at,
    })),
  };
  const schedules = {
    title: "Failing schedules",
    advice: "Their latest run failed, or could not start.",
    href: "#/schedules",
    total: failing.count,
    items: failing.schedules.map((/** @type {any} */ schedule) => ({
      href: `#/schedules/${schedule.schedule_id}`,
      name: schedule.job_name,
      detail: schedule.last_error ?? schedule.last_run?.error?.message,
      at: schedule.last_run?.scheduled_for,
    })),
  };
  return [...ofRuns.slice(0, -1), approvals, schedules, ofRuns.at(-1)].filter(Boolean);
}

/** @param {number} total */
const capped = (total) => `${count(total)}${total >= MOST_COUNTED ? "+" : ""}`;

/** @param {Group} group */
const tally = ({ title, href, total }) =>
  h(
    "a",
    { class: "panel", href, "data-any": total > 0 },
    h("strong", {}, capped(total)),
    " ",
    h("span", {}, title),
  );

/** @param {Group} group */
function groupPanel({ title, advice, href, total, items }) {
  const rows = items.map(({ href, name, runId, detail, at }) =>
    h(
      "a",
      { href },
      h("strong", {}, name),
      runId && identifier(runId.slice(0, 8)),
      at && when(at),
      detail && h("p", { dir: "auto" }, detail),
    ),
  );
  return h(
    "section",
    { class: "panel group", "aria-label": title },
    h("header", {}, h("h3", {}, title), h("p", {}, advice)),
    rows,
    total > items.length && h("a", { href, class: "rest" }, `All ${capped(total)}`),
  );
}
