/** The fields of a dialog's form. */

import { fill, h } from "../dom.js";
import { parseJson } from "../numbers.js";
import { reason } from "./widgets.js";

/**
 * @typedef {object} Field
 * @property {string} label
 * @property {unknown} [json] The field holds JSON, and begins with this value.
 * @property {[value: string, label: string][]} [choices]
 * @property {string[]} [suggestions]
 * @property {string} [value]
 * @property {string} [placeholder]
 * @property {boolean} [multiline]
 * @property {boolean} [required]
 * @property {string} [hint]
 */

/**
 * @typedef {object} Control A part of a form, which may be made of several fields.
 * @property {HTMLElement} element
 * @property {() => any} read Throws if what was typed is not valid.
 */

let lastId = 0;

/** @param {Field} field */
export function control(field) {
  const id = `field-${++lastId}`;
  const input = inputFor(field);
  const hint = h("p", { class: "hint", id: `${id}-hint` }, field.hint);
  const list = h("datalist", { id: `${id}-list` });
  const suggest = (/** @type {string[]} */ values) => {
    input.setAttribute("list", list.id);
    fill(
      list,
      values.map((value) => h("option", { value })),
    );
  };
  input.id = id;
  input.setAttribute("aria-describedby", hint.id);
  if (field.suggestions) suggest(field.suggestions);
  const element = h(
    "div",
    { class: "field" },
    h("label", { for: id }, field.label),
    input,
    list,
    hint,
  );
  /** @returns {any} */
  const read = () =>
    field.json === undefined ? input.value.trim() : readJson(field.label, input.value);
  return { element, input, hint, suggest, read };
}

/**
 * Several fields, whose value is an object.
 * @param {Record<string, Field | Control>} fields
 * @returns {Control}
 */
export function group(fields) {
  const controls = Object.entries(fields).map(([name, field]) => ({
    name,
    ...("read" in field ? field : control(field)),
  }));
  return {
    element: h(
      "div",
      { class: "fields" },
      controls.map(({ element }) => element),
    ),
    read: () => Object.fromEntries(controls.map(({ name, read }) => [name, read()])),
  };
}

/**
 * A group that few people need, and that is closed at first.
 * @param {string} title
 * @param {Record<string, Field | Control>} fields
 * @returns {Control}
 */
export function foldedGroup(title, fields, open = false) {
  const { element, read } = group(fields);
  return { element: h("details", { open }, h("summary", {}, title), element), read };
}

/**
 * @param {string} label
 * @param {string} text
 */
export function readJson(label, text) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`${label}: this is not valid JSON. ${reason(error)}`);
  }
}

/** @param {Field} field */
function inputFor({ json, choices, value, placeholder, multiline, required }) {
  if (choices) {
    const options = choices.map(([choice, label]) =>
      h("option", { value: choice, selected: choice === value }, label),
    );
    return h("select", { required }, options);
  }
  if (json === undefined && !multiline) {
    return h("input", { value, placeholder, required, autocomplete: "off" });
  }
  const text = json === undefined ? (value ?? "") : JSON.stringify(json, null, 2);
  const rows = Math.min(Math.max(3, text.split("\n").length), 16);
  return h("textarea", { rows, placeholder, required, spellcheck: "false" }, text);
}
