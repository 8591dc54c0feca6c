/** The page: one conversation at a time, named by the address's fragment. */

import { setUpAppearance } from "./appearance.js";
import { Composer, NEW_CHAT } from "./composer.js";
import { setUpDialogs } from "./dialogs.js";
import { $, setText, words } from "./dom.js";
import { loadModules, MODULES } from "./engine.js";
import { report, showProblem } from "./problems.js";
import { get, reason, retryPause } from "./server.js";
import { Session } from "./session.js";
import { Thread } from "./thread.js";
import { drawWelcome } from "./welcome.js";

/** @import { Agent } from "./agents.js" */
/** @import { Upload } from "./attachments.js" */
/** @import { RunEvent } from "./server.js" */

const RUN_ID = /^#([\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})$/;
const STATUSES = {
  none: "No run yet",
  loading: "Loading",
  offline: "Offline",
  running: "Running",
  unattended: "Waiting for a worker",
  listening: "Waiting for a message",
  asking: "Waiting for approval",
  ending: "Ending",
  paused: "Paused",
  parked: "Parked",
  completed: "Completed",
  failed: "Failed",
  cancelled: "Cancelled",
};

const composer = new Composer(say);
const problem = $("#problem");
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

function openConversation() {
  session?.close();
  session = new Session(RUN_ID.exec(location.hash)?.[1] ?? null, onChange, onReset);
  thread = new Thread(session, {
    say: pick,
    edit: (original, text) => session.edit(original, text),
    decide: (verdict, body) => session.control(verdict, body),
    retry: () => signal("retry_turn"),
    regenerate: () => signal("regenerate"),
    stop: () => signal("stop"),
    startAnew,
  });
  composer.open(session.runId ?? NEW_CHAT);
  timeline.clear();
  showProblem(problem, "");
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
    history.replaceState(null, "", `#${NEW_CHAT}`);
    openConversation();
    showProblem(problem, outage);
    return;
  }
  if (location.hash !== `#${runId}`) history.pushState(null, "", `#${runId}`);
  if (runId) composer.belongTo(runId);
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
  showProblem(
    problem,
    "We lost the last moments of this conversation. Check what is here before you go on.",
  );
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
  $("#open-end").hidden = !loaded || !conversation.isOpen;
  composer.setState(conversation.isOpen, placeholder(conversation.isOpen, held));

  if (focused instanceof HTMLElement && !focused.checkVisibility()) {
    const twin = focused.id === "pause" ? $("#resume") : focused.id === "resume" && $("#pause");
    (twin || (conversation.isOpen ? composer : $("#scroller"))).focus();
  }
}

/**
 * @param {boolean} isOpen
 * @param {boolean} isHeld
 */
function placeholder(isOpen, isHeld) {
  if (!isOpen) return "This conversation has ended";
  return isHeld ? "Paused. Messages will wait their turn" : "Write a message";
}

/** @param {unknown} outage */
function showOutage(outage) {
  setText($("#connection"), outage ? `Connection lost. ${reason(outage)} Reconnecting…` : "");
}

/** @param {Agent} agent */
function choose(agent) {
  chosen = agent;
  drawState();
}

/**
 * @param {string} text
 * @param {Upload[]} uploads
 */
function say(text, uploads) {
  thread.showEnd();
  return report(problem, () => session.say(chosen.id, text, "typed", uploads));
}

/** @param {string} text Chosen with a button, which can be pressed again if this fails. */
function pick(text) {
  thread.showEnd();
  report(problem, () => session.say(chosen.id, text, "picked"));
}

/** @param {string} name */
function signal(name) {
  thread.showEnd();
  report(problem, () => session.signal(name));
}

/** What was written too late for this chat is the next one's draft. */
function startAnew() {
  composer.carryOver(session.conversation.undelivered);
  history.pushState(null, "", `#${NEW_CHAT}`);
  openConversation();
  composer.focus();
}

function setUpControls() {
  const actions = {
    submit: () => session.submit(chosen.id),
    pause: () => session.control("pause"),
    resume: () => session.control("resume"),
    stop: () => session.signal("stop"),
    "hand-back": () => session.signal("stop"), // which also ends a sub-agent
  };
  for (const [id, act] of Object.entries(actions)) {
    $(`#${id}`).addEventListener("click", () => report(problem, act));
  }
  timeline.addEventListener("hwe-reset", onReset);
  setUpDialogs(
    () => session,
    () => thread.showEnd(),
  );
  addEventListener("hashchange", openConversation);
}

async function start() {
  try {
    const latest = location.hash ? [] : get("conversations?limit=1");
    const [all, [run]] = await Promise.all([get("agents"), latest, loadModules()]);
    agents = all;
    chosen = all[0];
    history.replaceState(null, "", location.hash || `#${run?.workflow_run_id ?? NEW_CHAT}`);
  } catch {
    return reloadWhenBack();
  }
  openConversation();
  setUpControls();
  if (matchMedia("(pointer: fine)").matches) composer.focus();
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
