/** The three dialogs: earlier conversations, a signal, and cancelling. */

import { $, fill, h, words } from "./dom.js";
import { parseJson } from "./engine.js";
import { get, reason } from "./server.js";

/** @import { Session } from "./session.js" */

const SIGNALS = {
  user_message: { message: "Make it the day after" },
  stop: {},
  end_chat: {},
};
const DOUBLE_CLICK_MS = 800;
const NOTHING_SAID = "Nothing said yet";
const STARTED = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {() => Session} current The open conversation. */
export function setUpDialogs(current) {
  for (const button of document.querySelectorAll("[data-closes]")) {
    button.addEventListener("click", () => button.closest("dialog")?.close());
  }
  $("#open-history").addEventListener("click", showHistory);

  onSubmit("cancel", current, (session) =>
    session.control("cancel", { reason: "Cancelled in the chat app" }),
  );

  const name = /** @type {HTMLInputElement} */ ($("#signal [name=name]"));
  const payload = /** @type {HTMLTextAreaElement} */ ($("#signal [name=payload]"));
  const presets = Object.entries(SIGNALS).map(([signal, example]) => {
    const click = () => {
      name.value = signal;
      payload.value = JSON.stringify(example);
    };
    return h("button", { type: "button", click }, signal);
  });
  fill($("#signal-presets"), presets);
  onSubmit("signal", current, (session) =>
    session.control("signals", {
      signal_name: name.value.trim(),
      signal_payload: parse(payload.value),
    }),
  );
}

/** @param {string} text */
function parse(text) {
  try {
    return parseJson(text.trim() || "{}");
  } catch (error) {
    throw new Error(`The payload is not valid JSON: ${reason(error)}`);
  }
}

/**
 * A dialog acts on the conversation that it was opened for, names it, and closes with it.
 * @param {string} id
 * @param {() => Session} current
 * @param {(session: Session) => Promise<unknown>} act The dialog stays open, and says why, if this fails.
 */
function onSubmit(id, current, act) {
  const dialog = /** @type {HTMLDialogElement} */ ($(`#${id}`));
  const problem = $(`#${id} .problem`);
  /** @type {Session} */
  let session;
  $(`#open-${id}`).addEventListener("click", () => {
    session = current();
    session.closed.addEventListener("abort", () => dialog.close());
    fill($(`#${id} .about`), about(session));
    problem.textContent = "";
    show(dialog);
  });
  dialog.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (dialog.ariaBusy === "true") return;
    dialog.ariaBusy = "true";
    try {
      await act(session);
      dialog.close();
    } catch (error) {
      problem.textContent = reason(error);
    }
    dialog.ariaBusy = "false";
  });
}

/** @param {Session} session */
function about({ runId, conversation }) {
  const first = conversation.items.find((item) => item.kind === "user");
  return [
    h("strong", {}, first?.text ?? NOTHING_SAID),
    h("span", {}, `${words(conversation.workflowName)}, run ${runId?.slice(0, 8)}`),
  ];
}

/**
 * A click beside a dialog closes it, unless it is the rest of the double click that opened it.
 * @param {HTMLDialogElement} dialog
 */
function show(dialog) {
  dialog.setAttribute("closedby", "closerequest");
  dialog.showModal();
  setTimeout(() => dialog.setAttribute("closedby", "any"), DOUBLE_CLICK_MS);
}

async function showHistory() {
  const dialog = /** @type {HTMLDialogElement} */ ($("#history"));
  const list = $("#history-list");
  fill(list, h("p", {}, "Loading…"));
  show(dialog);
  try {
    const links = (await get("conversations")).map((/** @type {any} */ run) => {
      const href = `#${run.workflow_run_id}`;
      const status = run.ended_at || run.status === "paused" ? `, ${run.status}` : "";
      const started = STARTED.format(new Date(run.created_at));
      return h(
        "a",
        { href, "aria-current": href === location.hash, click: () => dialog.close() },
        h("strong", {}, run.title ?? NOTHING_SAID),
        h("span", {}, `${words(run.workflow_name)}, ${started}${status}`),
      );
    });
    fill(list, links.length ? links : h("p", {}, "None yet. Only this browser will see them."));
  } catch (error) {
    fill(list, h("p", { class: "problem" }, reason(error)));
  }
}
