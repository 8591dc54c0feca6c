/** Stored definitions and Python workflows, and starting a run of one. */

import { h } from "../dom.js";
import { jsonView } from "../json.js";
import { may } from "../session.js";
import { askToStart } from "./launch.js";
import { button, heading, identifier, live, nothing, pager, table, when } from "./widgets.js";

const PAGE_SIZE = 100;

/** @type {import("./widgets.js").Page} */
export function definitionsPage({ api, query, signal }) {
  const load = () =>
    api.get("/workflows/definitions", { page: query.get("page"), page_size: PAGE_SIZE });
  const list = live(signal, load, ({ definitions, python_workflows }) => {
    const inPython = python_workflows.map((/** @type {string} */ name) => ({
      workflow_name: name,
    }));
    /** @type {any[]} */
    const rows = [...(Number(query.get("page") ?? 1) === 1 ? inPython : []), ...definitions];
    if (!rows.length) return nothing("No definitions", "Store one with `hwe submit FILE`.");
    const all = table(rows, {
      Workflow: ({ definition_id: id, workflow_name: name }) =>
        id ? h("a", { class: "name", href: `#/definitions/${id}` }, name) : h("strong", {}, name),
      Version: (row) => (row.definition_id ? version(row) : "Python"),
      Hash: (row) => identifier(row.definition_hash?.slice(0, 12)),
      Stored: (row) => row.created_at && when(row.created_at),
      Actions: (row) => h("div", { class: "actions" }, actions(api, row)),
    });
    return [all, pager(query, definitions.length === PAGE_SIZE)];
  });
  return [heading("Definitions"), list.element];
}

/** @type {import("./widgets.js").Page} */
export function definitionPage({ api, id, signal }) {
  const load = () => api.get(`/workflows/definitions/${encodeURIComponent(id)}`);
  const page = live(
    signal,
    load,
    (stored) => [
      heading(`${stored.workflow_name} ${version(stored)}`, ...actions(api, stored)),
      jsonView(stored.definition_json),
    ],
    () => nothing("No such definition", "One that was submitted with a run is deleted with it."),
  );
  return [page.element];
}

/** @param {any} stored */
const version = (stored) => `v${stored.version}`;

/**
 * @param {import("../api.js").Api} api
 * @param {any} row
 */
function actions(api, row) {
  const { workflow_name, definition_id, definition_hash } = row;
  const subject = {
    Version: definition_id ? version(row) : "Python",
    Hash: definition_hash && identifier(definition_hash.slice(0, 12)),
  };
  const start = () => askToStart(api, row, subject);
  return [
    h("a", { class: "button", href: `#/runs?${new URLSearchParams({ workflow_name })}` }, "Runs"),
    may("submit_workflows") && button("Start", start, { about: definition_id ?? workflow_name }),
  ];
}
