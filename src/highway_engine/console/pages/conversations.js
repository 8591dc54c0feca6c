/** The list of conversations, and one of them, which staff can take over. */

import { runPath } from "../api.js";
import { fill, h } from "../dom.js";
import { cost } from "../format.js";
import { may } from "../session.js";
import { approvalCard } from "./approvals.js";
import { ask } from "./ask.js";
import { runList, searchBox } from "./run-list.js";
import { Transcript } from "./transcript.js";
import {
  backLink,
  button,
  facts,
  heading,
  live,
  nothing,
  problemLine,
  reason,
  runLink,
  runStatus,
  table,
  views,
  when,
} from "./widgets.js";

/** @import { Api } from "../api.js" */
/** @import { Child } from "../dom.js" */

/** @type {Record<string, Record<string, string>>} */
const STATES = {
  All: {},
  Open: { status: "pending,running,sleeping,paused,parked" },
  "With staff": { attention: "with_staff" },
  Ended: { status: "completed,failed,cancelled" },
};

/** @type {import("./widgets.js").Page} */
export function conversationsPage(visit) {
  const { query } = visit;
  return [
    heading("Conversations"),
    h(
      "div",
      { class: "filters" },
      views(query, STATES),
      searchBox(query, "search", "Search by words said, user or run id"),
      searchBox(query, "user_id", "Only this user"),
    ),
    runList(visit, {
      noun: "conversations",
      advice: "One appears here once a user writes to an agent.",
      // Staff may take a chat over before its user has written.
      fixed: { conversations: String(!query.has("attention")) },
      draw: conversationTable,
    }),
  ];
}

/** @param {any} run */
const titleOf = (run) => run.title ?? "No message yet";

/** @param {any} run An open chat sleeps between its turns, which is nothing to point out. */
const chatStatus = (run) => runStatus(run, run.status === "sleeping" ? "open" : run.status);

/** @param {any} run */
const userLink = ({ user_id }) =>
  user_id && h("a", { href: `#/conversations?${new URLSearchParams({ user_id })}` }, user_id);

/** @param {any[]} runs */
function conversationTable(runs) {
  return table(runs, {
    Title: (run) =>
      h(
        "a",
        { href: `#/conversations/${run.workflow_run_id}`, class: "name", dir: "auto" },
        titleOf(run),
      ),
    User: userLink,
    Status: chatStatus,
    Staff: (run) => run.staff,
    Workflow: (run) => run.workflow_name,
    "Last message": (run) => when(run.last_activity_at),
    Run: (run) => runLink(run.workflow_run_id),
    Cost: (run) => run.usage.calls > 0 && cost(run.usage),
  });
}

/** @type {import("./widgets.js").Page} */
export function conversationPage({ api, id, signal }) {
  const transcript = new Transcript();
  const reply = replyForm(api, id);
  const thread = h(
    "section",
    { class: "panel thread", "aria-label": "Messages" },
    transcript.element,
    reply,
  );
  const back = () => backLink("#/conversations", "All conversations");

  const pending = { workflow_run_id: id, status: "pending" };
  const load = async () => {
    const run = await api.get(runPath(id));
    const { approvals = [] } = may("view_approvals") ? await api.get("/approvals", pending) : {};
    return { run, approvals };
  };
  /** @type {(data: {run: any, approvals: any[]}, refresh: () => unknown) => Child[]} */
  const draw = ({ run, approvals }, refresh) => {
    reply.hidden = !(run.staff && may("signal_workflows"));
    return [
      h(
        "div",
        { class: "heading" },
        back(),
        h("h1", { class: "chat-title", dir: "auto" }, titleOf(run)),
        chatStatus(run),
        h(
          "div",
          { class: "actions" },
          staffButton(api, run, () => summary.refresh().then(focusReply)),
        ),
      ),
      facts({
        User: userLink(run),
        Workflow: run.workflow_name,
        Started: when(run.created_at),
        Staff: run.staff,
        Cost: run.usage.calls > 0 && cost(run.usage),
        "Steps and controls": runLink(id),
      }),
      ...approvals.map((approval) => approvalCard(api, approval, refresh)),
    ];
  };
  const focusReply = () => reply.querySelector("textarea")?.focus();
  const summary = live(signal, load, draw, () => {
    thread.remove();
    const heading = h("div", { class: "heading" }, back(), h("h1", {}, "No such conversation"));
    return h(
      "div",
      { class: "stack" },
      heading,
      nothing("It is not here", "It was deleted, or the address is wrong."),
    );
  });

  api.stream(id, {
    signal,
    onEvents: (events) => {
      transcript.add(events);
      if (events.some(({ event_type }) => /^(chat|approval|workflow)_/.test(event_type)))
        summary.refresh();
    },
    onReset: () => dispatchEvent(new Event("hwe-reset")),
  });
  return [summary.element, thread];
}

/**
 * @param {Api} api
 * @param {any} run
 * @param {() => unknown} refresh
 */
function staffButton(api, run, refresh) {
  if (run.ended_at || !may("signal_workflows")) return null;
  const about = run.workflow_run_id;
  const subject = { Conversation: titleOf(run), User: run.user_id };
  const takeOver = () => {
    const text = "The agent stops, and stays silent until you give the chat back.";
    const name = {
      label: "Your name, which the user sees",
      value: localStorage.getItem("staff") ?? "",
      required: true,
    };
    const question = {
      title: "Take this chat over?",
      text,
      subject,
      action: "Take the chat over",
      fields: { name },
    };
    ask(question, async (values) => {
      await api.post(`${runPath(about)}/staff/take-over`, values);
      localStorage.setItem("staff", values.name);
      refresh();
    });
  };
  const giveBack = () => {
    const text = "The agent reads what was said, and answers if the user has written last.";
    const question = { title: "Give this chat back?", text, subject, action: "Give the chat back" };
    ask(question, () => api.post(`${runPath(about)}/staff/give-back`).then(refresh));
  };
  return run.staff
    ? button("Give back", giveBack, { about })
    : button("Take over", takeOver, { kind: "primary", about });
}

/**
 * Enter sends, and Shift with Enter begins a new line. Text stays until it has been sent.
 * @param {Api} api
 * @param {string} runId
 */
function replyForm(api, runId) {
  const problem = problemLine();
  const keydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  const label = "Reply as staff";
  const text = h("textarea", {
    rows: 2,
    dir: "auto",
    placeholder: label,
    "aria-label": label,
    keydown,
  });
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    const message = text.value;
    if (form.ariaBusy === "true" || !message.trim()) return;
    form.ariaBusy = "true";
    try {
      await api.post(`${runPath(runId)}/staff/messages`, { message });
      if (text.value.startsWith(message)) text.value = text.value.slice(message.length);
      fill(problem);
    } catch (error) {
      fill(problem, reason(error));
    }
    form.ariaBusy = "false";
  };
  /** @type {HTMLFormElement} */
  const form = h(
    "form",
    { submit, hidden: true },
    problem,
    text,
    h("button", { type: "submit", class: "primary" }, "Send"),
  );
  return form;
}
