/** A dialog that collects a few fields and acts on them. It stays open if the act fails. */

import { h } from "../dom.js";
import { button, problemLine, reason } from "./widgets.js";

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
 * @param {string} question.action The label of the button that does it.
 * @param {boolean} [question.danger]
 * @param {Record<string, Field>} [question.fields]
 * @param {(values: Record<string, any>) => Promise<unknown>} act
 */
export function ask({ title, text, action, danger, fields = {} }, act) {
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
    try {
      await act(Object.fromEntries(inputs.map((i) => [i.name, read(i.field, i.input.value)])));
      dialog.close();
    } catch (error) {
      problem.textContent = reason(error);
    }
    dialog.ariaBusy = "false";
  };
  const form = h(
    "form",
    { submit },
    h("h2", {}, title),
    h("p", {}, text),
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
  return h("textarea", { rows: 5, spellcheck: "false" }, JSON.stringify(json, null, 2));
}

/**
 * @param {Field} field
 * @param {string} text
 */
function read({ json, label }, text) {
  if (json === undefined) return text.trim();
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${label}: this is not valid JSON. ${reason(error)}`);
  }
}
