/** The fields of an approval card that is being edited. */

import { asText, h, words } from "./dom.js";
import { parseJson } from "./engine.js";
import { flightIn, flightLine, isDate, routeLine } from "./travel.js";

/** @import { Approval } from "./conversation.js" */

/**
 * @typedef {object} Editor
 * @property {HTMLElement[]} fields
 * @property {() => object} read Only the changes. The rest runs exactly as the engine recorded it.
 */

/**
 * @param {Approval} approval
 * @returns {Editor}
 */
export function editorFor({ request, search }) {
  const values = request.approval_data.arguments;
  return search ? flightPicker(search, values) : argumentFields(request.arguments_schema, values);
}

/**
 * Only an offered flight can be booked, and only at its own price, so there is nothing to type.
 * @param {any} search
 * @param {any} values
 * @returns {Editor}
 */
function flightPicker(search, values) {
  const asked = flightIn(search, values);
  let picked = asked;
  const group = `flight ${crypto.getRandomValues(new Uint32Array(1))}`;
  const options = search.flights.map((/** @type {any} */ flight) => {
    const change = () => {
      picked = flight;
    };
    const radio = h("input", { type: "radio", name: group, checked: flight === asked, change });
    return h("label", {}, radio, flightLine(search, flight));
  });
  const legend = h("legend", {}, routeLine(search));
  return {
    fields: [h("fieldset", { class: "picker" }, legend, options)],
    read: () =>
      picked === asked ? {} : { flight_id: picked.flight_id, price_usd: picked.price_usd },
  };
}

/**
 * @param {any} parameters A JSON Schema.
 * @param {any} values
 * @returns {Editor}
 */
function argumentFields({ properties = {}, required = [] }, values) {
  const fields = Object.keys({ ...properties, ...values }).map((name) =>
    argumentField(name, properties[name] ?? {}, values[name], required.includes(name)),
  );
  return {
    fields: fields.map(({ label }) => label),
    read: () => Object.fromEntries(fields.map(({ name, read }) => [name, read()])),
  };
}

/**
 * @param {string} name
 * @param {any} schema
 * @param {unknown} value
 * @param {boolean} required
 */
function argumentField(name, schema, value, required) {
  const isText = typeof value === "string" || schema.type === "string";
  const title = schema.title ?? words(name);
  const input = inputFor(schema, value === undefined ? "" : asText(value));
  input.required = required;
  const untouched = input.value;
  const read = () => {
    if (input.value === untouched) return undefined;
    try {
      return isText ? input.value : parseJson(input.value);
    } catch {
      throw new Error(`${title} must be a valid ${schema.type ?? "JSON value"}.`);
    }
  };
  return { name, read, label: h("label", {}, title, input) };
}

/**
 * A field that cannot hold the value would show a blank, and yet the value would run.
 * @param {any} schema
 * @param {string} text
 */
function inputFor(schema, text) {
  /** @type {string[] | undefined} */
  const choices = (schema.type === "boolean" ? [true, false] : schema.enum)?.map(asText);
  if (choices && !choices.includes(text)) choices.unshift(text);
  const isDateField = schema.format === "date" && (!text || isDate(text));
  const input = choices
    ? h("select", {}, ...choices.map((choice) => h("option", { value: choice }, choice)))
    : text.includes("\n")
      ? h("textarea", { rows: 4 })
      : h("input", { type: isDateField ? "date" : "text" });
  input.value = text;
  return input;
}
