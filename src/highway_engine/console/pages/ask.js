/** A dialog that collects a few fields and acts on them. It stays open if the act fails. */

import { h } from "../dom.js";
import { parseJson } from "../numbers.js";
import { button, facts, problemLine, reason } from "./widgets.js";

/**
 * @typedef {object} Field
 * @property {string} label
 * @property {unknown} [json] The field holds JSON, and begins with this value.
 * @property {[value: string, label: string][]} [choices]
 * @property {string} [value]
 * @property {boolean} [required]
 */

/**
 * @param {object} question
 * @param {string} question.title
 * @param {string} question.text
 * @param {Record<string, import("../dom.js").Child>} [question.subject]
 *   What is acted on. The dialog covers the page, which may change behind it.
 * @param {string} question.action The label of the button that does it.
 * @param {boolean} [question.danger]
 * @param {Record<string, Field>} [question.fields]
 * @param {(values: Record<string, any>) => Promise<unknown>} act
 */
export function ask({ title, text, subject, action, danger, fields = {} }, act) {
  const inputs = Object.entries(fields).map(([name, field]) => ({
    name,
    field,
    input: inputFor(field),
  }));
  const problem = problemLine();
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (dialog.ariaBusy === "true") return;
    dialog.ariaBusy = "true";
    // What is on show stays what was sent.
    for (const { input } of inputs) input.toggleAttribute("readonly", true);
    try {
      await act(Object.fromEntries(inputs.map((i) => [i.name, read(i.field, i.input.value)])));
      dialog.close();
    } catch (error) {
      problem.textContent = reason(error);
    }
    for (const { input } of inputs) input.toggleAttribute("readonly", false);
    dialog.ariaBusy = "false";
  };
  const form = h(
    "form",
    { submit },
    h("h2", {}, title),
    h("p", {}, text),
    subject && facts(subject),
    inputs.map(({ field, input }) => h("label", {}, field.label, input)),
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
  // The focus goes to the first field, which may lie below a long subject.
  dialog.scrollTop = 0;
}

/** @param {Field} field */
function inputFor({ json, choices, value, required }) {
  if (choices) {
    return h(
      "select",
      {},
      ...choices.map(([choice, label]) => h("option", { value: choice }, label)),
    );
  }
  if (json === undefined) return h("input", { value, required, autocomplete: "off" });
  const text = JSON.stringify(json, null, 2);
  const rows = Math.min(Math.max(5, text.split("\n").length), 16);
  return h("textarea", { rows, spellcheck: "false" }, text);
}

/**
 * @param {Field} field
 * @param {string} text
 */
function read({ json, label }, text) {
  if (json === undefined) return text.trim();
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`${label}: this is not valid JSON. ${reason(error)}`);
  }
}
