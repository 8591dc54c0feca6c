/** The API reference, drawn from the server's own OpenAPI document. */

import { API_URL } from "./api.js";
import { fill, h } from "./dom.js";
import { brand, heading, problemLine } from "./pages/widgets.js";

/** @type {Record<string, any>} */
let schemas = {};

/** @param {any} openapi */
function draw(openapi) {
  schemas = openapi.components.schemas;
  const operations = Object.entries(openapi.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ ...operation, method, path })),
  );
  const groups = [
    ...Map.groupBy(operations, ({ tags }) => String(tags[0]).replace("agui", "AG-UI")),
  ];
  const links = groups.map(([tag]) => h("a", { href: `#${tag}` }, tag));
  const sections = groups.map(([tag, members]) =>
    h("section", { id: tag }, h("h2", {}, tag), h("div", { class: "panel" }, members.map(route))),
  );
  const introduction =
    `Paths are under \`${API_URL}\`. Send \`Authorization: Bearer TOKEN\`. An answer is ` +
    '`{"status": "success", "data": …}`, and an error `{"status": "error", "code", "message"}`.';
  fill(
    document.body,
    h("header", { class: "sidebar" }, brand(), h("nav", { "aria-label": "Sections" }, links)),
    h(
      "main",
      { class: "reference" },
      heading(
        "API reference",
        h("a", { class: "button", href: `${API_URL}/openapi.json` }, "openapi.json"),
        h("a", { class: "button", href: "./" }, "Console"),
      ),
      prose(introduction),
      sections,
    ),
  );
}

/** @param {any} operation */
function route(operation) {
  const { method, path, summary, description, parameters, requestBody, responses } = operation;
  const [[mediaType, answer]] = Object.entries(Object.values(responses)[0].content);
  const given = parameters.map((/** @type {any} */ { name, schema }) => [name, schema]);
  const permission = operation["x-permission"];
  const anyone = operation.security.length ? "Needs no permission." : "Needs no token.";
  return h(
    "details",
    { id: operation.operationId },
    h(
      "summary",
      {},
      h("code", { "data-method": method }, method.toUpperCase()),
      h("code", {}, path),
      prose(summary, "span"),
    ),
    h(
      "div",
      { class: "stack" },
      description && prose(description),
      prose(permission ? `Needs the permission \`${permission}\`.` : anyone),
      part("Parameters", { properties: Object.fromEntries(given) }),
      part("Body", requestBody?.content["application/json"]?.schema),
      part("Data in the answer", answer.schema?.properties.data) ||
        prose(`Answers \`${mediaType}\`.`),
    ),
  );
}

/**
 * @param {string} title
 * @param {any} schema
 */
function part(title, schema) {
  const lists = fields(schema, []);
  return lists.length > 0 && h("div", {}, h("h3", {}, title), lists);
}

/**
 * A list of fields for each kind of object that a schema allows.
 * @param {any} schema
 * @param {string[]} inside The types that enclose this one, since a type may hold itself.
 * @returns {HTMLElement[]}
 */
function fields(schema, inside) {
  const choices = (schema?.anyOf ?? []).flatMap((/** @type {any} */ one) => fields(one, inside));
  if (schema?.items) return fields(schema.items, inside);
  if (schema?.$ref) {
    const name = typeName(schema);
    return inside.includes(name) ? [] : fields(schemas[name], [...inside, name]);
  }
  const items = Object.entries(schema?.properties ?? {}).map(([name, field]) => {
    const fallback = field.default ?? field["x-default"];
    const notes = [
      typeName(field),
      schema.required?.includes(name) && "required",
      fallback != null && `default ${JSON.stringify(fallback)}`,
      field.maximum < 2 ** 31 && `at most ${field.maximum}`,
    ];
    const about = h("span", {}, notes.filter(Boolean).join(", "));
    return h("li", {}, h("code", {}, name), " ", about, fields(field, inside));
  });
  return items.length ? [h("ul", {}, items), ...choices] : choices;
}

/**
 * @param {any} schema
 * @returns {string}
 */
function typeName(schema) {
  if (schema.anyOf) return schema.anyOf.map(typeName).join(" or ");
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.items) return `list of ${typeName(schema.items)}`;
  if (!schema.$ref) return schema.format ?? schema.type ?? "any JSON";
  const name = schema.$ref.split("/").at(-1);
  return schemas[name].enum ? typeName(schemas[name]) : name;
}

/**
 * @param {string} text With code between backticks.
 * @param {"p" | "span"} tag
 */
function prose(text, tag = "p") {
  const parts = text.split("`").map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));
  return h(tag, {}, parts);
}

fetch(`${API_URL}/openapi.json`)
  .then((response) => response.json())
  .then(draw)
  .catch((error) => fill(document.body, h("main", {}, problemLine(error))));
