/** The confirmation card: approve, edit or reject one tool call. */

import { asText, fill, h, icon, words } from "./dom.js";
import { parseJson } from "./engine.js";
import { reason } from "./server.js";
import { day, flightIn, flightLine, isDate, price } from "./travel.js";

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
   * @param {() => object} [edits]
   */
  async function answer(verdict, edits) {
    if (body.ariaBusy === "true") return;
    body.ariaBusy = "true";
    problem.textContent = "";
    try {
      await decide(verdict, { approval_key, arguments: edits?.() });
    } catch (error) {
      problem.textContent = reason(error);
      body.ariaBusy = "false";
    }
  }

  function review() {
    problem.textContent = "";
    const actions = h(
      "div",
      { class: "actions" },
      h("button", { type: "button", click: () => answer("reject") }, "Reject"),
      arguments_schema && h("button", { type: "button", click: edit }, "Edit"),
      h(
        "button",
        { type: "button", class: "primary", click: () => answer("approve") },
        icon("check"),
        "Approve",
      ),
    );
    fill(body, summary(), problem, actions);
  }

  function edit() {
    const fields = editors(approval);
    const submit = (/** @type {Event} */ event) => {
      event.preventDefault();
      answer("approve", () => Object.fromEntries(fields.map(({ name, read }) => [name, read()])));
    };
    const back = () => {
      review();
      body.querySelectorAll("button")[1]?.focus();
    };
    const actions = h(
      "div",
      { class: "actions" },
      h("button", { type: "button", click: back }, "Back"),
      h("button", { type: "submit", class: "primary" }, icon("check"), "Approve with changes"),
    );
    // Another flight has another price.
    const change = (/** @type {Event} */ { target }) => {
      const picked = fields.find(({ name, input }) => name === "flight_id" && input === target);
      const flight = picked && flightIn(approval.search, picked.input.value);
      for (const { name, input } of fields) if (flight?.[name]) input.value = asText(flight[name]);
    };
    const labels = fields.map(({ label }) => label);
    fill(body, h("form", { submit, change }, labels, problem, actions));
    fields[0]?.input.focus();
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
  const flight = flightIn(search, values.flight_id);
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
    flight && flightLine(search, flight),
    pairs.length > 0 && h("dl", {}, pairs),
  );
}

/** @param {Approval} approval */
function editors({ request, search }) {
  const { properties = {}, required = [] } = request.arguments_schema;
  const values = request.approval_data.arguments;
  return Object.keys({ ...properties, ...values }).map((name) => {
    const schema = properties[name] ?? {};
    const value = values[name];
    const isText = typeof value === "string" || schema.type === "string";
    const choices = choicesFor(name, schema, search);
    const text = value === undefined ? "" : asText(value);
    // A field that cannot hold the value would show a blank, and yet the value would run.
    if (choices && !choices.some(([choice]) => choice === text)) choices.unshift([text, text]);
    const isDateField = schema.format === "date" && (!text || isDate(text));
    const input = choices
      ? h("select", {}, ...choices.map(([choice, label]) => h("option", { value: choice }, label)))
      : text.includes("\n")
        ? h("textarea", { rows: 4 })
        : h("input", { type: isDateField ? "date" : "text" });
    input.value = text;
    input.required = required.includes(name);
    const title = schema.title ?? words(name);

    const untouched = input.value;
    // Only changes are sent. The rest runs exactly as the engine recorded it.
    const read = () => {
      if (input.value === untouched) return undefined;
      try {
        return isText ? input.value : parseJson(input.value);
      } catch {
        throw new Error(`${title} must be a valid ${schema.type ?? "JSON value"}.`);
      }
    };
    return { name, input, read, label: h("label", {}, title, input) };
  });
}

/**
 * @param {string} name
 * @param {any} schema
 * @param {any} search
 * @returns {[value: string, label: string][] | undefined}
 */
function choicesFor(name, schema, search) {
  if (name === "flight_id" && search) {
    return search.flights.map((/** @type {any} */ f) => [
      asText(f.flight_id),
      `${f.flight_id}, ${f.airline}, departs ${f.departs}, ${price(f.price_usd)}`,
    ]);
  }
  const choices = schema.type === "boolean" ? [true, false] : schema.enum;
  return choices?.map((/** @type {unknown} */ choice) => [asText(choice), asText(choice)]);
}
