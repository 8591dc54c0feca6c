/** What an operator should know first about a run, each with the way to act on it. */

import { h } from "../dom.js";
import { moment } from "../format.js";
import { OUTCOMES } from "../timeline/spans.js";
import { button, runLink, status, when } from "./widgets.js";

/** @import { Child } from "../dom.js" */
/** @import { Controls } from "./controls.js" */
/** @import { Resolution, Span } from "../timeline/spans.js" */

const MOST_SHOWN = 5;
const DOUBT = " was cut off, and may or may not have taken effect.";
const TOO_LATE =
  "Its run has ended, so it cannot be resolved. Check with the system that it called.";

/**
 * What the notices need from the log. The page is drawn again whenever this changes.
 * @param {Span[]} spans
 */
export function notableSteps(spans) {
  const latest = (/** @type {(span: Span) => unknown} */ fits) =>
    spans
      .filter(fits)
      .slice(-MOST_SHOWN)
      .map(({ name, resolution }) => ({ name, resolution }));
  return {
    settled: latest((span) => span.resolution),
    unknown: latest((span) => span.state === "unknown"),
  };
}

/**
 * @param {any} run
 * @param {ReturnType<typeof notableSteps>} steps
 * @param {Controls} controls
 * @returns {Child[]}
 */
export function notices(run, { settled, unknown }, controls) {
  // An ended run can no longer be told, but its operator should still look into its steps.
  const left = run.ended_at ? unknown.map(({ name }) => line(h("strong", {}, name), DOUBT)) : [];
  /** @type {any[]} */
  const open = (run.unknown_outcomes ?? []).filter(
    (/** @type {any} */ step) => step.can_resolve || step.workflow_run_id !== run.workflow_run_id,
  );
  return [
    run.cancel_requested && cancelling(run, controls),
    run.error && h("p", { class: "problem" }, run.error.message),
    run.waiting_for && waiting(run.waiting_for),
    ...open.slice(0, MOST_SHOWN).map((step) => unknownOutcome(step, run, controls)),
    open.length > MOST_SHOWN &&
      notice("doubt", [line("More outcomes are unknown. They follow as these are resolved.")]),
    left.length > 0 && notice("doubt", [...left, line(TOO_LATE)]),
    settled.length > 0 && notice("settled", settled.map(settledLine)),
    (run.origin || run.successors) && notice("related", related(run)),
  ];
}

/**
 * @param {string} kind
 * @param {Child[]} lines
 * @param {Child} [action]
 */
const notice = (kind, lines, action) =>
  h("div", { class: `panel notice ${kind}` }, h("div", {}, lines), action);

/** @param {...Child} parts */
const line = (...parts) => h("p", {}, ...parts);

/** @param {string} text */
const because = (text) => text && h("span", {}, ": ", h("q", { dir: "auto" }, text));

/**
 * @param {any} run
 * @param {Controls} controls
 */
function cancelling(run, controls) {
  const { by, reason, requested_at, is_cleaning_up } = run.cancel_requested;
  let delay = is_cleaning_up ? "It is cleaning up." : "No worker has taken the request yet.";
  if (run.status === "parked") delay = "It is parked, and cleans up once it can go on.";
  if (run.status === "paused") delay = "It is paused, and cleans up once it is resumed.";
  return notice(
    "cancelling",
    [
      line(h("strong", {}, "Cancelling. "), delay),
      line(`Asked by ${by}, `, when(requested_at), because(reason)),
    ],
    run.actions.includes("cancel") &&
      button("Force cancel", () => controls.forceCancel(), { about: run.workflow_run_id }),
  );
}

/**
 * @param {any} step Of the run itself, or of a descendant.
 * @param {any} run
 * @param {Controls} controls
 */
function unknownOutcome(step, run, controls) {
  const { workflow_run_id: id, workflow_name, step_id, step_name, can_resolve } = step;
  const name = h("strong", {}, step_name);
  if (id !== run.workflow_run_id) {
    const child = workflow_name === "_sub_agent" ? "a sub-agent" : `the child ${workflow_name}`;
    const link = h("a", { class: "button", href: `#/runs/${id}` }, "Open the child");
    const lines = [line(name, `, in ${child},`, DOUBT), !can_resolve && line(TOO_LATE)];
    return notice("doubt", lines, link);
  }
  const resolve = () => controls.resolve(step_id, step_name);
  return notice(
    "doubt",
    [line(name, DOUBT)],
    run.actions.includes("resolve") && button("Resolve", resolve, { about: `${id} ${step_id}` }),
  );
}

/** @param {any} waitingFor */
const waiting = ({ message, until }) =>
  notice("waiting", [line(message, until && h("span", {}, " Until ", when(until), "."))]);

/** @param {{name: string, resolution?: Resolution}} step */
function settledLine({ name, resolution }) {
  const { outcome, by, at, comment } = /** @type {Resolution} */ (resolution);
  const text = ` is settled. ${OUTCOMES[outcome]}, said ${by} on ${moment(at)}`;
  return line(h("strong", {}, name), text, because(comment));
}

/** @param {any} run */
function related({ origin, successors = [] }) {
  /** @param {any} link */
  const other = ({ workflow_run_id: id, step_id }) => [
    runLink(id),
    step_id ? h("span", {}, ", from the step ", h("code", {}, step_id)) : ", from the start",
  ];
  const lines = successors.map((/** @type {any} */ link) =>
    line(
      link.kind === "retry" ? "Retried as " : "Forked as ",
      ...other(link),
      " ",
      status(link.status),
    ),
  );
  const older = lines.slice(MOST_SHOWN);
  return [
    origin && line(origin.kind === "retry" ? "A retry of " : "A fork of ", ...other(origin)),
    ...lines.slice(0, MOST_SHOWN),
    older.length > 0 && h("details", {}, h("summary", {}, `${older.length} more`), older),
  ];
}
