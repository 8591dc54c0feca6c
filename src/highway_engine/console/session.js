/** Who is signed in to this tab, and what their token may do. */

import { API_URL, Api } from "./api.js";

/**
 * @typedef {"submit_workflows" | "view_workflows" | "view_workflow_status" | "signal_workflows"
 *   | "cancel_workflows" | "retry_workflows" | "manage_workflows" | "view_approvals"
 *   | "approve_workflows"} Permission
 */

/**
 * @typedef {object} Me The answer of `GET /me`.
 * @property {string} email
 * @property {string} tenant_id
 * @property {string[]} permissions
 * @property {string[]} roles
 */

export const api = new Api(API_URL, () => sessionStorage.getItem("token"));

/** @type {Me | null} */
export let me = null;

/**
 * A page offers an action only if this is true. The API checks again, whatever a page offers.
 * @param {Permission} permission
 */
export const may = (permission) => me?.permissions.includes(permission) ?? false;

/** @param {string} token */
export async function signIn(token) {
  if (!/^[!-~]+$/.test(token)) throw new Error("That is not a token. One begins hw_k1_.");
  me = await new Api(API_URL, () => token).get("/me");
  sessionStorage.setItem("token", token);
}

export function signOut() {
  me = null;
  sessionStorage.removeItem("token");
}
