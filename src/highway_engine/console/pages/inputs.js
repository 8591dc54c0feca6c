/** A form for a workflow's inputs, made from the JSON Schema that the engine gives. */

import { fill, h } from "../dom.js";
import { parseJson } from "../numbers.js";
import { control, foldedGroup, group, readJson } from "./fields.js";
import { button, problemLine } from "./widgets.js";

/** @import { Control, Field } from "./fields.js" */
/** @typedef {Record<string, unknown>} Inputs */

const FIRST_MESSAGE = { type: "string", description: "The first message of the conversation" };
const NUMBERS = { integer: /^-?(0|[1-9]\d*)$/, number: /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/ };

/** @implements {Control} */
export class InputsForm {
  /** @type {any} The schema of the inputs. Without one, they are typed as JSON. */
  #schema;
  #asJson = false;
  /** @type {(isDraft?: boolean) => Inputs} */
  #read = () => ({});
  // Whoever has begun to type JSON is not interrupted by a schema that comes late.
  #body = h("div", { class: "fields", input: () => (this.#asJson ||= !this.#schema) });
  #problem = h("div", { class: "fields" });
  #toggle = button("", () => this.#redraw(() => (this.#asJson = !this.#asJson)));
  element = h(
    "div",
    { class: "inputs", role: "group", "aria-label": "What it is given" },
    h("div", { class: "caption" }, h("strong", {}, "Inputs"), this.#toggle),
    this.#problem,
    this.#body,
  );

  /**
   * @param {any} description Of the workflow, if it is known.
   * @param {Inputs} values
   */
  constructor(description, values = {}) {
    this.#schema = schemaOf(description);
    this.#draw(values);
  }

  read = () => this.#read();

  /**
   * Show another workflow's fields, and keep what has been typed.
   * @param {any} description
   */
  describe(description) {
    const schema = schemaOf(description);
    if (JSON.stringify(schema) === JSON.stringify(this.#schema)) return;
    if (this.#asJson) this.#schema = schema;
    else this.#redraw(() => (this.#schema = schema));
    this.#drawToggle();
  }

  /** @param {() => unknown} change */
  #redraw(change) {
    try {
      const values = this.#read(true);
      change();
      this.#draw(values);
      fill(this.#problem);
    } catch (error) {
      fill(this.#problem, problemLine(error));
    }
  }

  /** @param {Inputs} values */
  #draw(values) {
    const { element, read } =
      this.#schema && !this.#asJson ? fieldsFor(this.#schema, values) : jsonField(values);
    this.#read = read;
    fill(this.#body, element);
    this.#drawToggle();
  }

  #drawToggle() {
    this.#toggle.hidden = !this.#schema;
    this.#toggle.textContent = this.#asJson ? "Edit as a form" : "Edit as JSON";
  }
}

/** @param {any} description */
function schemaOf(description) {
  if (!description) return null;
  const { input_schema: schema, is_agent } = description;
  if (!is_agent) return schema.properties ? schema : null;
  return { ...schema, properties: { ...schema.properties, message: FIRST_MESSAGE } };
}

/** @param {Inputs} values */
function jsonField(values) {
  const { element, read } = control({ label: "Inputs (JSON)", json: values });
  const readObject = () => {
    const inputs = read();
    if (JSON.stringify(inputs).startsWith("{")) return inputs;
    throw new Error("The inputs must be a JSON object.");
  };
  return { element, read: readObject };
}

/**
 * @param {any} schema
 * @param {Inputs} values Those that the schema does not name get a field too, so none is lost.
 */
function fieldsFor(schema, values) {
  const given = new Map(Object.entries(values));
  const known = new Map(Object.entries(schema.properties));
  /** @type {string[]} */
  const required = schema.required ?? [];
  const names = [...new Set([...required, ...known.keys(), ...given.keys()])];
  const isFolded = (/** @type {string} */ name) =>
    required.length > 0 && !required.includes(name) && "default" in Object(known.get(name));
  const controls = (/** @type {string[]} */ some) =>
    Object.fromEntries(
      some.map((name) => {
        const property = plain(known.get(name) ?? {}, schema);
        return [name, inputControl(name, property, given.get(name), required.includes(name))];
      }),
    );
  const folded = names.filter((name) => isFolded(name) && !given.has(name));
  const main = group(controls(names.filter((name) => !folded.includes(name))));
  const rest = foldedGroup(`With a default (${folded.length})`, controls(folded));
  if (folded.length) main.element.append(rest.element);
  if (!names.length) main.element.append(h("p", { class: "hint" }, "It takes none."));

  const read = (isDraft = false) => {
    const entries = Object.entries({ ...main.read(), ...rest.read() });
    const filled = new Map(entries.filter(([, value]) => value !== undefined));
    const missing = isDraft ? [] : required.filter((name) => !filled.has(name));
    if (!missing.length) return Object.fromEntries(filled);
    throw new Error(`Fill in ${missing.join(", ")}. To leave an input out, use “Edit as JSON”.`);
  };
  return { element: main.element, read };
}

/**
 * Looks through a reference, and through "or null", for which an empty field stands.
 * @param {any} property
 * @param {any} root
 * @returns {any}
 */
function plain(property, root) {
  const { $ref, anyOf, ...own } = property;
  const options = anyOf?.filter((/** @type {any} */ option) => option.type !== "null");
  if (options?.length === 1) return { ...plain(options[0], root), ...own };
  return { ...($ref && root.$defs?.[$ref.split("/").at(-1)]), ...own };
}

/**
 * An empty field gives no input, and one that nobody has touched gives back the very same value.
 * @param {string} name
 * @param {any} property
 * @param {unknown} initial
 * @param {boolean} isRequired
 * @returns {Control}
 */
function inputControl(name, property, initial, isRequired) {
  const { field, parse, explains } = editorFor(name, property, initial);
  const about = property.description ?? "";
  const { element, input, hint } = control({ label: name, hint: about, ...field });
  const untouched = input.value;
  input.ariaRequired = String(isRequired);
  element.toggleAttribute("data-required", isRequired);
  const read = () => {
    if (input.value === untouched) return initial;
    return input.value.trim() ? parse(input.value) : undefined;
  };
  if (explains) {
    const explain = () => fill(hint, kindOf(read()) || about);
    input.addEventListener("input", explain);
    explain();
  }
  return { element, read };
}

/**
 * @param {string} name
 * @param {any} property
 * @param {unknown} initial
 * @returns {{field: Partial<Field>, parse: (text: string) => unknown, explains?: boolean}}
 */
function editorFor(name, property, initial) {
  const { type, format, properties, default: fallback } = property;
  const [value, placeholder] = [initial, fallback].map((each) => JSON.stringify(each));
  const allowed = property.enum ?? (type === "boolean" && [true, false]);
  if (allowed) {
    const options = new Set([...allowed.map((/** @type {any} */ o) => JSON.stringify(o)), value]);
    /** @type {[string, string][]} */
    const choices = [...options].filter(Boolean).map((json) => [json, String(parseJson(json))]);
    choices.unshift(["", placeholder ? `Default: ${fallback}` : ""]);
    return { field: { choices, value }, parse: parseJson };
  }
  if (type === "integer" || type === "number") {
    const parse = (/** @type {string} */ text) => {
      if (NUMBERS[/** @type {"number"} */ (type)].test(text.trim())) return parseJson(text);
      throw new Error(`${name} must be a ${type === "integer" ? "whole number" : "number"}.`);
    };
    return { field: { value, placeholder }, parse };
  }
  if (type === "object" || type === "array") {
    const blank = Object.keys(properties ?? {}).map((key) => `${JSON.stringify(key)}: …`);
    const shape = type === "array" ? "[…]" : `{${blank.join(", ") || "…"}}`;
    const field = { value: JSON.stringify(initial, null, 2), placeholder: placeholder ?? shape };
    return { field: { ...field, multiline: true }, parse: (text) => readJson(name, text) };
  }
  const isText = type === "string";
  const write = (/** @type {unknown} */ each) =>
    typeof each === "string" && (isText || guess(each) === each) ? each : JSON.stringify(each);
  const field = {
    value: write(initial),
    placeholder: fallback == null ? FORMATS.get(format) : write(fallback),
    multiline: write(initial)?.includes("\n"),
  };
  return isText ? { field, parse: String } : { field, parse: guess, explains: true };
}

const FORMATS = new Map([
  ["date", "YYYY-MM-DD"],
  ["date-time", "YYYY-MM-DDThh:mm:ssZ"],
]);

/** @param {string} text For an input of any type: JSON if it is that, and otherwise text. */
function guess(text) {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

/** @param {unknown} value Says what a guess has made of the text, so that it surprises nobody. */
function kindOf(value) {
  if (value === undefined) return "";
  const json = JSON.stringify(value);
  if (typeof value === "string") return /^"\s*[[{]/.test(json) ? "Text, not valid JSON" : "Text";
  if (/^[[{]/.test(json)) return Array.isArray(value) ? "A list" : "An object";
  return `${/^-?\d/.test(json) ? "A number" : `The value ${json}`}. For text, put it in "quotes"`;
}
