/** Says why a request failed, for as long as that is true. */

import { get, reason, retryPause, ServerError } from "./server.js";

/** @type {WeakMap<Element, unknown>} The error that each element shows. */
const shown = new WeakMap();

/**
 * @param {Element} element
 * @param {unknown} problem An error, or text. The empty text clears the element.
 */
export function showProblem(element, problem) {
  element.textContent = reason(problem);
  shown.set(element, problem);
  if (problem instanceof ServerError && problem.isOutage) clearWhenBack(element, problem);
}

/**
 * @param {Element} element
 * @param {ServerError} outage
 */
async function clearWhenBack(element, outage) {
  const isShown = () => element.isConnected && shown.get(element) === outage;
  while (isShown()) {
    await retryPause();
    const engine = await get("engine").catch(() => null);
    if (engine && isShown()) showProblem(element, "");
  }
}

/**
 * @param {Element} element
 * @param {() => Promise<unknown>} request
 * @returns {Promise<boolean>} Whether it worked. If not, the element says why.
 */
export async function report(element, request) {
  showProblem(element, "");
  try {
    await request();
    return true;
  } catch (error) {
    showProblem(element, error);
    return false;
  }
}
