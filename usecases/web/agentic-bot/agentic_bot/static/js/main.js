/** The page: one conversation at a time, named by the address's fragment. */

import { setUpAppearance } from "./appearance.js";
import { Tray } from "./attachments.js";
import { setUpDialogs } from "./dialogs.js";
import { $, words } from "./dom.js";
import { loadModules, MODULES } from "./engine.js";
import { get, reason, retryPause } from "./server.js";
import { Session } from "./session.js";
import { Thread } from "./thread.js";
import { drawWelcome } from "./welcome.js";

/** @import { Upload } from "./attachments.js" */
/** @import { RunEvent } from "./server.js" */
/** @import { Agent } from "./welcome.js" */

const RUN_ID = /^#([\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})$/;
const STATUSES = {
  none: "No run yet",
  loading: "Loading",
  offline: "Offline",
  running: "Running",
  unattended: "Waiting for a worker",
  listening: "Waiting for a message",
  asking: "Waiting for approval",
  paused: "Paused",
  parked: "Parked",
  completed: "Completed",
  failed: "Failed",
  cancelled: "Cancelled",
};

const input = /** @type {HTMLTextAreaElement} */ ($("#message"));
const tray = new Tray();
const timeline = /** @type {HTMLElement & {add(events: RunEvent[]): void, clear(): void}} */ (
  $("hwe-timeline")
);

/** @type {Agent[]} */
let agents;
/** @type {Agent} The one that the next conversation is with. */
let chosen;
/** @type {Session} */
let session;
/** @type {Thread} */
let thread;
/** @type {string[]} Messages that could not be sent, and have gone back into the box. */
let unsent = [];

function openConversation() {
  session?.close();
  session = new Session(RUN_ID.exec(location.hash)?.[1] ?? null, onChange, onReset);
  thread = new Thread(session.conversation, { say: pick, decide: control }, session.closed);
  timeline.clear();
  $("#problem").textContent = "";
  drawWelcome(agents, chosen, { choose, say: pick });
  drawState();
}

/**
 * @param {RunEvent[]} events
 * @param {boolean} live
 */
function onChange(events, live) {
  const { runId, outage, conversation } = session;
  if (outage?.status === 404) {
    history.replaceState(null, "", "#new");
    openConversation();
    $("#problem").textContent = outage.message;
    return;
  }
  if (location.hash !== `#${runId}`) history.pushState(null, "", `#${runId}`);
  if (events[0]?.seq === 1) {
    const running = agents.find(({ name }) => name === conversation.workflowName);
    drawWelcome([], running, { choose, say: pick });
  }
  if (events.length) timeline.add(events);
  thread.draw(live);
  drawState();
}

function onReset() {
  openConversation();
  $("#problem").textContent =
    "The engine lost the last moments of this conversation. Check what is here before you go on.";
}

function drawState() {
  const { runId, outage, conversation, status } = session;
  const loaded = Boolean(conversation.workflowName);
  const active = loaded && !conversation.ended;
  const held = conversation.status === "paused" || conversation.status === "parked";
  const silent = !conversation.items.length && !conversation.queued.size;
  const focused = document.activeElement;

  showOutage(outage);
  $("#status").dataset.status = status;
  $("#status").textContent = STATUSES[status];
  $("#run-id").textContent = runId?.slice(0, 8) ?? "";
  $("#run-id").title = runId ?? "";
  $("#agent-name").textContent = words(runId ? conversation.workflowName : chosen.name);
  $("#welcome").hidden = Boolean(runId) && !(loaded && silent);
  $("#submit").hidden = Boolean(runId);
  $("#pause").hidden = !active || held;
  $("#resume").hidden = !active || !held;
  $("#open-signal").hidden = !active;
  $("#open-cancel").hidden = !active;
  $("#stop").hidden = status !== "running";
  input.disabled = Boolean(conversation.ended);
  for (const id of ["#send", "#attach"]) $(id).toggleAttribute("disabled", input.disabled);
  if (conversation.ended) input.placeholder = "This conversation has ended";
  else input.placeholder = held ? "Paused. Messages will wait their turn" : "Write a message";

  if (focused instanceof HTMLElement && !focused.checkVisibility()) {
    const twin = focused.id === "pause" ? $("#resume") : focused.id === "resume" && $("#pause");
    (twin || input).focus();
  }
}

/** @param {unknown} outage */
function showOutage(outage) {
  const text = outage ? `Connection lost. ${reason(outage)} Reconnecting…` : "";
  if ($("#connection").textContent !== text) $("#connection").textContent = text;
}

/** @param {Agent} agent */
function choose(agent) {
  chosen = agent;
  drawState();
}

/**
 * Both go back into the box if they could not be sent.
 * @param {string} text
 * @param {Upload[]} uploads
 */
async function say(text, uploads) {
  thread.showEnd();
  if (await report(session.say(chosen.id, text, "typed", uploads))) return;
  tray.putBack(uploads);
  const { returned, rest } = splitBox();
  unsent = [...returned, text].filter(Boolean);
  input.value = [...unsent, rest].filter(Boolean).join("\n");
}

/** Any of the unsent may have arrived, so each goes again as itself, never as part of another. */
function splitBox() {
  const returned = unsent.join("\n");
  const isIntact = `${input.value}\n`.startsWith(`${returned}\n`);
  if (!returned || !isIntact) return { returned: [], rest: input.value };
  return { returned: unsent, rest: input.value.slice(returned.length + 1) };
}

/** @param {string} text Chosen with a button, which can be pressed again if this fails. */
function pick(text) {
  thread.showEnd();
  report(session.say(chosen.id, text, "picked"));
}

/**
 * @param {string} action
 * @param {object} [body]
 */
function control(action, body) {
  return session.control(action, body);
}

/**
 * @param {Promise<unknown>} request
 * @returns {Promise<boolean>} Whether it worked.
 */
async function report(request) {
  $("#problem").textContent = "";
  try {
    await request;
    return true;
  } catch (error) {
    $("#problem").textContent = reason(error);
    return false;
  }
}

function setUpControls() {
  const form = /** @type {HTMLFormElement} */ ($("#composer"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const { returned, rest } = splitBox();
    input.value = "";
    unsent = [];
    const texts = [...returned, rest.trim()].filter(Boolean);
    const [last, uploads] = [texts.pop() ?? "", tray.take()];
    for (const text of texts) say(text, []);
    if (last || uploads.length) say(last, uploads);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  const actions = {
    submit: () => session.submit(chosen.id),
    pause: () => control("pause"),
    resume: () => control("resume"),
    stop: () => control("signals", { signal_name: "stop", signal_payload: {} }),
  };
  for (const [id, act] of Object.entries(actions)) {
    $(`#${id}`).addEventListener("click", () => report(act()));
  }
  timeline.addEventListener("hwe-reset", onReset);
  setUpDialogs(() => session);
  addEventListener("hashchange", openConversation);
}

async function start() {
  try {
    const latest = location.hash ? [] : get("conversations?limit=1");
    const [all, [run]] = await Promise.all([get("agents"), latest, loadModules()]);
    agents = all;
    chosen = all[0];
    history.replaceState(null, "", location.hash || `#${run?.workflow_run_id ?? "new"}`);
  } catch {
    return reloadWhenBack();
  }
  openConversation();
  setUpControls();
  if (matchMedia("(pointer: fine)").matches) input.focus();
}

/** A module that failed to load stays failed until the page is loaded again. */
async function reloadWhenBack() {
  $("#status").textContent = STATUSES.offline;
  for (;;) {
    try {
      await get("engine");
      await retryPause();
      const served = await Promise.all(MODULES.map((url) => fetch(url)));
      if (served.every(({ ok }) => ok)) return location.reload();
      showOutage("The engine does not serve the modules that this page needs. Upgrade it.");
    } catch (error) {
      showOutage(error);
      await retryPause();
    }
  }
}

setUpAppearance();
start();
