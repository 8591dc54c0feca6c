/**
 * What a visitor is told when something fails, by the error's code. The engine's own messages are
 * written for operators and models, so they stay in the timeline.
 */

/** @typedef {{code: string, message: string}} Failure */

const OF_A_TURN = new Map([
  ["model_unavailable", "The assistant cannot be reached right now."],
  ["model_refused", "The assistant cannot help with that message. Try putting it another way."],
  ["context_overflow", "That is too long for the assistant. Try a shorter message."],
  ["files_unsupported", "The assistant cannot read that file. Try again without it."],
  ["budget_exceeded", "You have reached your limit for now. Please come back later."],
  ["limit_exceeded", "The assistant reached a limit before it could answer."],
]);

const OF_A_CALL = new Map([
  ["rejected", "Rejected"],
  ["superseded", "Withdrawn"],
  ["expired", "Expired"],
  ["cancelled", "Stopped"],
  ["invalid_arguments", "Needs more details"],
  ["outcome_unknown", "Not confirmed"],
]);

/** @param {Failure} error */
export const turnFailure = ({ code }) =>
  OF_A_TURN.get(code) ?? "Something went wrong, and the assistant could not answer.";

/** @param {Failure} error */
export const callFailure = ({ code }) => OF_A_CALL.get(code) ?? "Did not work";

/**
 * The engine's notices are all about a call whose outcome is unknown, or has come late.
 * @param {Failure} [error]
 * @returns {[title: string, text: string]}
 */
export function lateOutcome(error) {
  if (error?.code === "outcome_unknown") {
    return ["We could not confirm that", "It may have gone through. Our staff can find out."];
  }
  return ["About your earlier request", error ? "It did not go through." : "It went through."];
}
