/** The confirmation card: approve, edit or reject one tool call. */

import { asText, button, fill, h, icon, words } from "./dom.js";
import { editorFor } from "./editors.js";
import { clickGuard } from "./engine.js";
import { report } from "./problems.js";
import { day, flightIn, flightLine, routeLine } from "./travel.js";

/** @import { Approval } from "./conversation.js" */
/** @typedef {(verdict: "approve" | "reject", body: object) => Promise<unknown>} Decide */

/** @type {Record<string, string>} */
const OUTCOMES = {
  approved: "Approved",
  rejected: "Rejected",
  expired: "Expired without an answer",
  superseded: "Withdrawn, because you wrote again",
  cancelled: "Withdrawn",
};

/** @type {Intl.DateTimeFormatOptions} */
const WHOLE_DATE = { weekday: "short", month: "short", day: "numeric", year: "numeric" };
const MAX_REASON_LENGTH = 500;
const FIRST_FIELD = "input:is(:checked, :not([type=radio])), select, textarea";
const ON_FLIGHT_LINE = new Set(["flight_id", "airline", "departs", "arrives", "price_usd"]);

/**
 * @param {Approval} approval
 * @param {Decide} decide
 */
export function approvalCard(approval, decide) {
  const { request, decision } = approval;
  const status = decision?.status ?? "pending";
  const data = request.approval_data;
  // Logs that 0.1.0 wrote have no `kind`.
  const isCall = request.kind ? request.kind === "tool_call" : data?.tool === request.title;
  const asked = isCall ? data.arguments : undefined;
  const values = isCall ? (decision?.arguments ?? asked) : data;
  const edited = asked && Object.keys({ ...asked, ...values }).some((name) => differs(name));
  const title = isCall ? words(data.tool) : request.title;
  const isTheUsers = isCall && !request.role;
  const waiting = isTheUsers ? "Needs your approval" : "Waits for an operator";
  const outcome = edited ? "Approved with your changes" : (OUTCOMES[status] ?? status);

  /** @param {string} name */
  function differs(name) {
    return asText(asked[name]) !== asText(values[name]);
  }

  const body = h("div", { class: "approval-body" });
  const description = !edited && !decision && request.description;
  const summary = () => [
    subject(approval, values),
    description && h("p", { class: "description" }, description),
    !!decision?.comment &&
      isTheUsers &&
      h("p", { class: "description" }, `Reason: ${decision.comment}`),
  ];
  if (decision || !isTheUsers) fill(body, summary());
  else ask(body, approval, summary, decide);

  return h(
    "div",
    { class: "card approval", "data-status": status, role: "group", "aria-label": title },
    h(
      "div",
      { class: "card-head" },
      h("strong", {}, icon("shield"), title),
      h("span", {}, decision ? outcome : waiting),
    ),
    body,
  );
}

/**
 * @param {HTMLElement} body
 * @param {Approval} approval
 * @param {() => import("./dom.js").Child[]} summary
 * @param {Decide} decide
 */
function ask(body, approval, summary, decide) {
  const { approval_key, arguments_schema } = approval.request;
  const problem = h("p", { class: "problem", role: "alert" });

  /**
   * The card changes only when the log says so, in this tab as in any other.
   * @param {"approve" | "reject"} verdict
   * @param {() => object} [details]
   */
  async function answer(verdict, details) {
    if (body.ariaBusy === "true") return;
    body.ariaBusy = "true";
    const isSent = await report(problem, () => decide(verdict, { approval_key, ...details?.() }));
    if (!isSent) body.ariaBusy = "false";
  }

  const rejectButton = button("Reject", reject);
  const editButton = button("Edit", edit);
  const approveButton = button([icon("check"), "Approve"], () => answer("approve"), {
    class: "primary",
  });

  function review() {
    problem.textContent = "";
    const buttons = [rejectButton, arguments_schema && editButton, approveButton];
    fill(body, summary(), problem, h("div", { class: "actions" }, buttons));
  }

  function edit() {
    const { fields, read } = editorFor(approval);
    const submit = h("button", { class: "primary" }, icon("check"), "Approve with changes");
    showForm(editButton, fields, submit, () => answer("approve", () => ({ arguments: read() })));
  }

  function reject() {
    const reason = h("input", { dir: "auto", maxlength: MAX_REASON_LENGTH, autocomplete: "off" });
    const fields = [...summary(), h("label", {}, "Reason (optional)", reason)];
    const submit = h("button", { class: "danger" }, "Reject");
    const details = () => ({ comment: reason.value.trim() });
    showForm(rejectButton, fields, submit, () => answer("reject", details));
  }

  /**
   * @param {HTMLElement} opener
   * @param {import("./dom.js").Child[]} fields
   * @param {HTMLElement} submitButton
   * @param {() => void} send
   */
  function showForm(opener, fields, submitButton, send) {
    const submit = (/** @type {Event} */ event) => {
      event.preventDefault();
      send();
    };
    const back = () => {
      review();
      opener.focus();
    };
    problem.textContent = "";
    const actions = h("div", { class: "actions" }, button("Back", back), submitButton);
    fill(body, h("form", { submit }, fields, problem, actions));
    /** @type {HTMLElement | null} */ (body.querySelector(FIRST_FIELD))?.focus();
    body.scrollIntoView({ block: "nearest" });
    clickGuard.pageScrolled();
  }

  review();
}

/**
 * Every argument is shown, so that what is approved is what runs.
 * @param {Approval} approval
 * @param {any} values
 */
function subject({ search }, values) {
  if (values == null) return null;
  if (typeof values !== "object" || values instanceof Number) return h("p", {}, asText(values));
  const flight = flightIn(search, values);
  const rest = Object.entries(values).filter(
    ([name, value]) =>
      !(flight && ON_FLIGHT_LINE.has(name) && asText(flight[name]) === asText(value)),
  );
  const pairs = rest.map(([name, value]) =>
    h("div", {}, h("dt", {}, words(name)), h("dd", {}, day(value, WHOLE_DATE))),
  );
  return h(
    "div",
    { class: "subject" },
    flight && routeLine(search),
    flight && flightLine(search, flight),
    pairs.length > 0 && h("dl", {}, pairs),
  );
}
