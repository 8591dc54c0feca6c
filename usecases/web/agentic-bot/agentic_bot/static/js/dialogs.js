/** The three dialogs: earlier conversations, a signal, and cancelling. */

import { $, fill, h, words } from "./dom.js";
import { get, reason } from "./server.js";

const SIGNALS = {
  user_message: { message: "Make it the day after" },
  stop: {},
  end_chat: {},
};
const STARTED = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {(action: string, body: object) => Promise<unknown>} control Acts on the open run. */
export function setUpDialogs(control) {
  for (const button of document.querySelectorAll("[data-closes]")) {
    button.addEventListener("click", () => button.closest("dialog")?.close());
  }
  $("#open-history").addEventListener("click", showHistory);

  onSubmit("cancel", () => control("cancel", { reason: "Cancelled in the chat app" }));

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
  onSubmit("signal", () =>
    control("signals", { signal_name: name.value.trim(), signal_payload: parse(payload.value) }),
  );
}

/** @param {string} text */
function parse(text) {
  try {
    return JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new Error(`The payload is not valid JSON: ${reason(error)}`);
  }
}

/**
 * @param {string} id
 * @param {() => Promise<unknown>} act The dialog stays open, and says why, if this fails.
 */
function onSubmit(id, act) {
  const dialog = /** @type {HTMLDialogElement} */ ($(`#${id}`));
  const problem = $(`#${id} .problem`);
  $(`#open-${id}`).addEventListener("click", () => {
    problem.textContent = "";
    dialog.showModal();
  });
  dialog.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (dialog.ariaBusy === "true") return;
    dialog.ariaBusy = "true";
    try {
      await act();
      dialog.close();
    } catch (error) {
      problem.textContent = reason(error);
    }
    dialog.ariaBusy = "false";
  });
}

async function showHistory() {
  const dialog = /** @type {HTMLDialogElement} */ ($("#history"));
  const list = $("#history-list");
  fill(list, h("p", {}, "Loading…"));
  dialog.showModal();
  try {
    const links = (await get("conversations")).map((/** @type {any} */ run) => {
      const href = `#${run.workflow_run_id}`;
      const status = run.ended_at || run.status === "paused" ? `, ${run.status}` : "";
      const started = STARTED.format(new Date(run.created_at));
      return h(
        "a",
        { href, "aria-current": href === location.hash, click: () => dialog.close() },
        h("strong", {}, run.title ?? "Nothing said yet"),
        h("span", {}, `${words(run.workflow_name)}, ${started}${status}`),
      );
    });
    fill(list, links.length ? links : h("p", {}, "None yet. Only this browser will see them."));
  } catch (error) {
    fill(list, h("p", { class: "problem" }, reason(error)));
  }
}
