/** A dialog that collects a few fields and acts on them. It stays open if the act fails. */

import { h } from "../dom.js";
import { group } from "./fields.js";
import { button, facts, problemLine, reason } from "./widgets.js";

/** @import { Control, Field } from "./fields.js" */

/**
 * @param {object} question
 * @param {string} question.title
 * @param {string} question.text
 * @param {Record<string, import("../dom.js").Child>} [question.subject]
 *   What is acted on. The dialog covers the page, which may change behind it.
 * @param {string} question.action The label of the button that does it.
 * @param {boolean} [question.danger]
 * @param {Record<string, Field | Control>} [question.fields]
 * @param {(values: Record<string, any>) => Promise<unknown>} act
 */
export function ask({ title, text, subject, action, danger, fields = {} }, act) {
  const { element, read } = group(fields);
  const freeze = (/** @type {boolean} */ isFrozen) => {
    for (const input of element.querySelectorAll("input, textarea")) {
      input.toggleAttribute("readonly", isFrozen);
    }
  };
  const problem = problemLine();
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (dialog.ariaBusy === "true") return;
    dialog.ariaBusy = "true";
    // What is on show stays what was sent.
    freeze(true);
    try {
      await act(read());
      dialog.close();
    } catch (error) {
      problem.textContent = reason(error);
      problem.scrollIntoView({ block: "nearest" });
    }
    freeze(false);
    dialog.ariaBusy = "false";
  };
  const form = h(
    "form",
    { submit },
    h("h2", {}, title),
    h("p", {}, text),
    subject && facts(subject),
    element,
    problem,
    h(
      "div",
      { class: "actions" },
      button("Close", () => dialog.close()),
      h("button", { type: "submit", class: danger ? "danger" : "primary" }, action),
    ),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title, close: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
  /** @type {HTMLElement | null} */ (element.querySelector("input, select, textarea"))?.focus();
  // The focus goes to the first field, which may lie below a long subject.
  dialog.scrollTop = 0;
}
