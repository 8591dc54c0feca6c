/** The Data tab of a run: what it was given, what it has set, and what it returned. */

import { runPath } from "../api.js";
import { fill, h } from "../dom.js";
import { jsonView } from "../json.js";
import { keepFresh, problemLine, reason } from "./widgets.js";

export class RunData {
  element = h("div", { class: "stack", tabindex: 0, hidden: true });
  #problem = problemLine();
  /** @type {Map<string, {text: string, element: HTMLElement}>} */
  #sections = new Map();
  /** @type {any} */
  #run;
  #variables = { seq: 0, values: {} };

  /**
   * @param {import("../api.js").Api} api
   * @param {AbortSignal} signal
   */
  constructor(api, signal) {
    this.refresh = keepFresh(
      signal,
      () => this.#load(api),
      (values) => this.#draw(values),
      (error) => fill(this.#problem, reason(error)),
    );
    this.element.append(this.#problem);
  }

  /** @param {any} run As it is now. */
  set run(run) {
    this.#run = run;
    this.refresh();
  }

  /**
   * Variables can be large, so they are read only while in sight, and once the log has grown.
   * @param {import("../api.js").Api} api
   */
  async #load(api) {
    const run = this.#run;
    if (!run || this.element.hidden) return null;
    if (run.last_seq !== this.#variables.seq) {
      const { variables } = await api.get(`${runPath(run.workflow_run_id)}/query`, { all: "true" });
      this.#variables = { seq: run.last_seq, values: variables };
    }
    const { inputs, context, result } = run;
    return { Inputs: inputs, Context: context, Result: result, Variables: this.#variables.values };
  }

  /**
   * A section that has not changed stays as it is, with the reader's selection in it.
   * @param {Record<string, unknown> | null} values
   */
  #draw(values) {
    for (const [name, value] of Object.entries(values ?? {})) {
      const text = JSON.stringify(value ?? null);
      const section = this.#sections.get(name);
      if (section?.text === text) continue;
      const element = section?.element ?? this.element.appendChild(h("div"));
      element.hidden = !value;
      fill(element, h("h2", {}, name), jsonView(value));
      this.#sections.set(name, { text, element });
    }
  }
}
