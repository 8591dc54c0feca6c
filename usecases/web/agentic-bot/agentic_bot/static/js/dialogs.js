/** The dialogs: earlier conversations, a signal, ending and cancelling. */

import { $, fill, h, words } from "./dom.js";
import { parseJson } from "./engine.js";
import { report } from "./problems.js";
import { get, reason } from "./server.js";

/** @import { Session } from "./session.js" */

const SIGNALS = {
  user_message: { message: "Make it the day after" },
  stop: {},
  end_chat: {},
};
const DOUBLE_CLICK_MS = 800;
const NOTHING_SAID = "Nothing said yet";
const search = /** @type {HTMLInputElement} */ ($("#history-search"));
const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/**
 * @param {() => Session} current The open conversation.
 * @param {() => void} showEnd Scrolls it to its end.
 */
export function setUpDialogs(current, showEnd) {
  for (const button of document.querySelectorAll("[data-closes]")) {
    button.addEventListener("click", () => button.closest("dialog")?.close());
  }
  $("#open-history").addEventListener("click", showHistory);
  search.addEventListener("input", listConversations);

  onSubmit("end", current, (session) => session.signal("end_chat").then(showEnd));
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
  onSubmit("signal", current, (session) => session.signal(name.value.trim(), parse(payload.value)));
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
    if (await report(problem, () => act(session))) dialog.close();
    dialog.ariaBusy = "false";
  });
  dialog.addEventListener("close", () => {
    if (!$(`#open-${id}`).checkVisibility()) $("#scroller").focus(); // The focus cannot return.
  });
}

/** @param {Session} session */
function about({ runId, conversation }) {
  const first = conversation.items.find((item) => item.kind === "user");
  return [
    h("strong", {}, first?.text || NOTHING_SAID),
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

function showHistory() {
  search.value = "";
  fill($("#history-list"), h("p", {}, "Loading…"));
  show(/** @type {HTMLDialogElement} */ ($("#history")));
  listConversations();
}

async function listConversations() {
  const q = search.value;
  const none = q.trim() ? "None has these words." : "None yet. Only this browser will see them.";
  const shown = await get(`conversations?${new URLSearchParams({ q })}`).then(
    (runs) => (runs.length ? runs.map(conversationLink) : h("p", {}, none)),
    (error) => h("p", { class: "problem" }, reason(error)),
  );
  if (q === search.value) fill($("#history-list"), shown);
}

/** @param {any} run */
function conversationLink(run) {
  const href = `#${run.workflow_run_id}`;
  const status = run.ended_at || run.status === "paused" ? `, ${run.status}` : "";
  const when = WHEN.format(new Date(run.last_activity_at));
  const click = () => /** @type {HTMLDialogElement} */ ($("#history")).close();
  return h(
    "a",
    { href, "aria-current": href === location.hash, click },
    h("strong", { dir: "auto" }, run.title ?? NOTHING_SAID),
    h("span", {}, `${words(run.workflow_name)}, ${when}${status}`),
  );
}
