/** The form that takes a token. */

import { fill, h } from "../dom.js";
import { brand, problemLine, reason } from "./widgets.js";

/**
 * @param {(token: string) => Promise<unknown>} enter
 * @param {unknown} [cause] Why the last token stopped working.
 */
export function showSignIn(enter, cause) {
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  const problem = problemLine(cause);
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    enter(token.value.trim()).catch((error) => fill(problem, reason(error)));
  };
  const form = h(
    "form",
    { submit },
    brand(),
    h("h1", {}, "Sign in to the console"),
    h(
      "p",
      {},
      "Paste a token from ",
      h("code", {}, "hwe rbac generate-token"),
      ". Only this tab keeps it.",
    ),
    h("label", {}, "API token", token),
    problem,
    h("button", { type: "submit", class: "primary" }, "Sign in"),
  );
  fill(document.body, h("main", { class: "sign-in" }, form));
  token.focus();
}
