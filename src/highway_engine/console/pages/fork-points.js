/** The field that chooses the step from which to fork. */

import { fill, h } from "../dom.js";
import { clock, glimpse } from "../format.js";
import { jsonView } from "../json.js";
import { control } from "./fields.js";
import { facts } from "./widgets.js";

/** @import { Span } from "../timeline/spans.js" */

const LABEL_CHARACTERS = 90;

/**
 * Steps often share a name, so each is shown with its time and what it did, the latest first.
 * @param {Span[]} spans
 */
export function forkPointField(spans) {
  /** @type {Map<string, {step: Span, number: number, message: string}>} */
  const points = new Map();
  let message = "";
  for (const span of spans) {
    if (span.kind === "message") message = span.note;
    if (span.stepId) points.set(span.stepId, { step: span, number: points.size + 1, message });
  }
  if (!points.size) return null;

  /** @type {[string, string][]} */
  const choices = [...points].map(([id, { step, number }]) => {
    const did = step.kind === "model" ? step.note : glimpse(step.input) || glimpse(step.output);
    const parts = [
      step.name,
      clock(step.start),
      step.badge,
      step.kind === "tool" ? step.note : did,
    ];
    const label = `${number}. ${parts.filter(Boolean).join(" · ")}`;
    return [id, label.length > LABEL_CHARACTERS ? `${label.slice(0, LABEL_CHARACTERS)}…` : label];
  });
  const field = control({ label: "From step", choices: choices.reverse() });
  const preview = field.element.appendChild(h("div", { class: "preview", tabindex: 0 }));
  const show = () => {
    const { step, message } = /** @type {any} */ (points.get(field.input.value));
    const isModel = step.kind === "model";
    fill(
      preview,
      facts({
        Id: h("code", {}, step.stepId),
        "After the message": message,
        Error: step.error?.message,
        Reply: isModel && !step.error && step.note,
        Input: !isModel && step.input != null && jsonView(step.input),
        Output: !isModel && step.output != null && jsonView(step.output),
      }),
    );
  };
  field.input.addEventListener("change", show);
  show();
  return { element: field.element, read: () => field.input.value };
}
