/** What a click on a row shows. */

import { h } from "../dom.js";
import { clock, count, duration, moment } from "../format.js";
import { jsonView } from "../json.js";
import { OUTCOMES } from "./spans.js";

/** @import { RunEvent } from "../api.js" */
/** @import { Attempt, Span, State } from "./spans.js" */

/** @type {Record<State, string>} */
const STATES = {
  open: "Under way",
  done: "Completed",
  failed: "Failed",
  lost: "Worker lost",
  unknown: "Outcome unknown",
  cancelled: "Cancelled",
};

/** @param {Span} span */
export function spanDetails(span) {
  const { usage, attempts, resolution } = span;
  const state = resolution ? "Resolved" : STATES[span.state];
  return [
    facts({
      Status: !span.instant && (span.kind === "approval" ? span.badge : state),
      [span.instant ? "Time" : "Started"]: clock(span.start),
      Took: !span.instant && span.end !== null && duration(span.end - span.start),
      Tokens: usage && `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`,
      Attempts: attempts.length > 0 && String(attempts.length),
      Worker: attempts.at(-1)?.worker,
      Run: span.runId,
      From: span.isCopy && span.end !== null && "The original run",
      Outcome: resolution && OUTCOMES[resolution.outcome],
      "Resolved by": resolution && `${resolution.by}, ${moment(resolution.at)}`,
      Why: resolution?.comment,
    }),
    span.error && h("p", { class: "error" }, span.error.message),
    attempts.length > 1 && h("ol", { class: "attempts" }, attempts.map(attemptLine)),
    h("div", { class: "values" }, value("Input", span.input), value("Output", span.output)),
  ];
}

/** @param {RunEvent} event */
export function eventDetails(event) {
  return [
    facts({ Seq: String(event.seq), Time: moment(event.timestamp) }),
    h("div", { class: "values" }, value("Payload", event.payload)),
  ];
}

/** @param {Record<string, string | false | undefined>} entries */
function facts(entries) {
  const pairs = Object.entries(entries).map(
    ([name, text]) => !!text && h("div", {}, h("dt", {}, name), h("dd", {}, text)),
  );
  return h("dl", { class: "facts" }, pairs);
}

/** @param {Attempt} attempt */
function attemptLine({ state, start, end, worker, error }) {
  return h(
    "li",
    { "data-state": state },
    h("strong", {}, STATES[state]),
    end !== null && ` after ${duration(end - start)}`,
    ` on ${worker}`,
    error && `: ${error.message}`,
  );
}

/**
 * @param {string} title
 * @param {unknown} content
 */
function value(title, content) {
  return content != null && h("div", {}, h("p", { class: "caption" }, title), jsonView(content));
}
