/** Draws what was said, what was called, and the page's own notices. */

import { displayName, isSubAgent } from "./agents.js";
import { attachmentLink } from "./attachments.js";
import { arrange, button, fill, h, icon, submitOnEnter } from "./dom.js";
import { markdown } from "./markdown.js";
import { report } from "./problems.js";
import { day } from "./travel.js";
import { callFailure, turnFailure } from "./wording.js";

/** @import { Call, Item, Notice, Reply, Said } from "./conversation.js" */
/** @typedef {(message: Item & Said, text: string) => Promise<unknown>} Edit */

/**
 * @param {Item & Said} message
 * @param {Edit} edit
 */
export function said(message, edit) {
  const { text, files, messageId, refused } = message;
  const element = h("div", { class: "said", "data-note": refused && "Not delivered" });
  const attached = files.length > 0 && h("div", { class: "files" }, files.map(attachmentLink));
  const pencil = button(icon("pencil"), openEditor, {
    class: "plain edit",
    "aria-label": "Edit this message",
    title: "Edit this message",
  });

  function show() {
    const bubble = !!text && h("p", { dir: "auto" }, text);
    fill(element, unseen("You: "), attached, bubble, !!messageId && pencil);
  }

  function openEditor() {
    const close = () => {
      show();
      pencil.focus();
    };
    const form = editor(message, edit, close);
    fill(element, attached, form);
    form.querySelector("textarea")?.focus();
  }

  show();
  return element;
}

/**
 * @param {Item & Said} message
 * @param {Edit} edit
 * @param {() => void} close
 */
function editor(message, edit, close) {
  const input = h("textarea", { dir: "auto", required: !message.files.length });
  input.value = message.text;
  input.addEventListener("keydown", submitOnEnter);
  const problem = h("p", { class: "problem", role: "alert" });
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    input.value = input.value.trim();
    if (form.ariaBusy === "true" || !form.reportValidity()) return;
    form.ariaBusy = "true";
    if (await report(problem, () => edit(message, input.value))) close();
    form.ariaBusy = "false";
  };
  const form = h(
    "form",
    { submit, keydown: (event) => event.key === "Escape" && close() },
    h("label", {}, "Your new wording", input),
    h("small", {}, "The chat goes on from here. A ticket that is booked stays booked."),
    problem,
    h(
      "div",
      { class: "actions" },
      button("Keep it", close),
      h("button", { type: "submit", class: "primary" }, "Save and send"),
    ),
  );
  return form;
}

/**
 * @param {Reply} item
 * @param {HTMLElement} [previous] Its thoughts are kept, so that they can be opened mid-stream.
 */
export function reply({ text, thinking, speaker, staff, writing, stopped, error }, previous) {
  const element = previous ?? h("div", { class: "reply" });
  const thoughts =
    element.querySelector("details") ?? h("details", {}, h("summary", {}, "Thinking"), h("p"));
  /** @type {Element} */ (thoughts.lastChild).textContent = thinking;
  element.toggleAttribute("data-writing", writing);
  const name = staff ?? (speaker && displayName(speaker));
  const parts = [
    name ? h("p", { class: "speaker" }, name) : unseen("Agent: "),
    !!thinking && thoughts,
    !!text && !error && h("div", { class: "prose", dir: "auto" }, markdown(text)),
    !!error && h("p", { class: "problem" }, icon("warning"), turnFailure(error)),
    !!stopped && h("p", { class: "stopped" }, icon("stop"), "Stopped"),
  ];
  arrange(
    element,
    parts.filter((part) => part !== false),
  );
  return element;
}

/** @param {Call} item */
export function call({ name, arguments: values, agent, error }) {
  const shown = Object.values(values ?? {}).map((value) => day(value));
  const failure = !isSubAgent(name) || error?.code !== "cancelled" ? error : undefined;
  return h(
    "div",
    { class: "call", "data-failed": Boolean(failure) },
    agent && h("p", { class: "speaker" }, displayName(agent)),
    icon(failure ? "warning" : isSubAgent(name) ? "agent" : "tool"),
    h("strong", {}, displayName(name)),
    h("span", {}, failure ? callFailure(failure) : shown.join(" · ")),
  );
}

/** @param {Notice} item */
export function notice({ tone, title, text }) {
  if (tone === "aside") return h("p", { class: "aside" }, title);
  return h(
    "div",
    { class: "notice", "data-tone": tone },
    h("strong", {}, icon(tone === "bad" ? "warning" : "flag"), title),
    !!text && h("p", {}, text),
  );
}

/** @param {string} text */
const unseen = (text) => h("span", { class: "unseen" }, text);
