/** The approvals inbox. */

import { h, icon } from "../dom.js";
import { jsonView } from "../json.js";
import { may, me } from "../session.js";
import { ask } from "./ask.js";
import {
  button,
  chip,
  filter,
  heading,
  identifier,
  live,
  nothing,
  pager,
  runLink,
  status,
  when,
} from "./widgets.js";

const PAGE_SIZE = 50;
const STATUSES = {
  Pending: "",
  Approved: "approved",
  Rejected: "rejected",
  Expired: "expired",
  All: "all",
};

/** @type {import("./widgets.js").Page} */
export function approvalsPage({ api, query, signal }) {
  const wanted = query.get("status") ?? "pending";
  const load = () =>
    api.get("/approvals", {
      status: wanted === "all" ? null : wanted,
      workflow_run_id: query.get("workflow_run_id"),
      page: query.get("page"),
      page_size: PAGE_SIZE,
    });
  const list = live(signal, load, ({ approvals }, refresh) => [
    ...approvals.map((/** @type {any} */ approval) => approvalCard(api, approval, refresh)),
    !approvals.length && nothing("Nothing here", "A run that needs a decision will appear here."),
    pager(query, approvals.length === PAGE_SIZE),
  ]);
  return [
    heading("Approvals"),
    h(
      "div",
      { class: "filters" },
      filter(query, "status", STATUSES),
      chip(query, "workflow_run_id", "Run"),
    ),
    list.element,
  ];
}

/**
 * @param {import("../api.js").Api} api
 * @param {any} approval
 * @param {() => unknown} refresh
 */
export function approvalCard(api, approval, refresh) {
  const { approval_key: about, approval_data: data, title, description, decided_by } = approval;
  const isPending = approval.status === "pending";
  const runId = approval.root_run_id ?? approval.workflow_run_id;
  // The title names an agent's tool. Any other request is shown whole, whatever its fields.
  const isCall = data?.tool === title && data.arguments && Object.keys(data).length === 2;
  const asked = isCall ? data.arguments : data;
  const decided = isCall
    ? approval.arguments
    : approval.arguments && { ...data, arguments: approval.arguments };
  const shown = decided ?? asked;
  const editable = data?.arguments ?? {};

  /** @param {"approve" | "reject"} verdict */
  function decide(verdict) {
    const action = verdict === "approve" ? "Approve" : "Reject";
    const canEdit = verdict === "approve" && approval.arguments_schema;
    const question = {
      title: `${action} ${title}?`,
      text: description,
      subject: {
        Workflow: approval.workflow_name,
        User: approval.user_id,
        Asked: when(approval.created_at),
        Run: identifier(runId),
        Request: asked != null && jsonView(asked),
      },
      action,
      danger: verdict === "reject",
      fields: {
        ...(canEdit && { arguments: { label: "Arguments to run with (JSON)", json: editable } }),
        comment: { label: "Comment (optional)" },
      },
    };
    ask(question, async (values) => {
      const edits = canEdit ? changes(editable, values.arguments) : undefined;
      const path = `/approvals/${encodeURIComponent(about)}/${verdict}`;
      await api.post(path, { comment: values.comment, arguments: edits });
      refresh();
    });
  }

  return h(
    "article",
    { class: "panel approval", "data-status": approval.status },
    h(
      "div",
      {},
      h("h2", {}, icon("approval"), title, !isPending && status(approval.status)),
      description && h("p", {}, description),
      h(
        "p",
        { class: "meta" },
        h("span", {}, approval.workflow_name, " ", runLink(runId)),
        approval.user_id && h("span", {}, `User ${approval.user_id}`),
        approval.role && h("span", {}, `Needs the role ${approval.role}`),
        h("span", {}, "Asked ", when(approval.created_at)),
        isPending && approval.expires_at && h("span", {}, "Expires ", when(approval.expires_at)),
        decided_by && h("span", {}, `Decided by ${decided_by}, `, when(approval.decided_at)),
        Object.entries(approval.changes ?? {}).map(([name, change]) =>
          h("span", {}, `${name} was ${JSON.stringify(change.asked)}`),
        ),
        approval.comment && h("q", {}, approval.comment),
      ),
    ),
    shown != null && jsonView(shown),
    isPending &&
      mayDecide(approval) &&
      h(
        "div",
        { class: "actions" },
        button("Reject", () => decide("reject"), { about }),
        button("Approve", () => decide("approve"), { kind: "primary", about }),
      ),
  );
}

/** @param {{role?: string | null}} approval */
const mayDecide = ({ role }) => may("approve_workflows") && (!role || !!me?.roles.includes(role));

/**
 * Only changes are sent. The rest runs exactly as the engine recorded it.
 * @param {Record<string, unknown>} asked
 * @param {Record<string, unknown>} edited
 */
function changes(asked, edited) {
  if (!JSON.stringify(edited).startsWith("{"))
    throw new Error("The arguments must be a JSON object.");
  const removed = Object.keys(asked).find((name) => edited[name] === undefined);
  if (removed) throw new Error(`An argument can be changed, but not removed: ${removed}.`);
  const differs = (/** @type {[string, unknown]} */ [name, value]) =>
    JSON.stringify(value) !== JSON.stringify(asked[name]);
  return Object.fromEntries(Object.entries(edited).filter(differs));
}
