/** The operator console: a frame, and one page at a time. It uses only the public API. */

import { ApiError } from "./api.js";
import { ClickGuard } from "./clicks.js";
import { fill, h, icon } from "./dom.js";
import { showSignIn } from "./pages/sign-in.js";
import { brand, button, heading, keepFresh, nothing, problemLine } from "./pages/widgets.js";
import { api, may, me, signIn, signOut } from "./session.js";

/** @import { Page } from "./pages/widgets.js" */

/**
 * @typedef {object} Section
 * @property {string} title
 * @property {import("./dom.js").IconName} icon
 * @property {import("./session.js").Permission} needs
 * @property {() => Promise<Page>} all The first page does not wait for the code of the others.
 * @property {() => Promise<Page>} [one]
 */

const RETRY_MS = 2000;
const PRELOAD_AFTER_MS = 1500;
const PENDING = { status: "pending", page_size: 100 };

/** @type {Record<string, Section>} */
const SECTIONS = {
  overview: {
    title: "Overview",
    icon: "overview",
    needs: "view_workflows",
    all: async () => (await import("./pages/overview.js")).overviewPage,
  },
  conversations: {
    title: "Conversations",
    icon: "message",
    needs: "view_workflows",
    all: async () => (await import("./pages/conversations.js")).conversationsPage,
    one: async () => (await import("./pages/conversations.js")).conversationPage,
  },
  runs: {
    title: "Runs",
    icon: "runs",
    needs: "view_workflows",
    all: async () => (await import("./pages/runs.js")).runsPage,
    one: async () => (await import("./pages/run.js")).runPage,
  },
  approvals: {
    title: "Approvals",
    icon: "approval",
    needs: "view_approvals",
    all: async () => (await import("./pages/approvals.js")).approvalsPage,
  },
  queues: {
    title: "Queues",
    icon: "queues",
    needs: "view_workflows",
    all: async () => (await import("./pages/queues.js")).queuesPage,
  },
  definitions: {
    title: "Definitions",
    icon: "definitions",
    needs: "view_workflows",
    all: async () => (await import("./pages/definitions.js")).definitionsPage,
    one: async () => (await import("./pages/definitions.js")).definitionPage,
  },
  schedules: {
    title: "Schedules",
    icon: "wait",
    needs: "view_workflows",
    all: async () => (await import("./pages/schedules.js")).schedulesPage,
    one: async () => (await import("./pages/schedules.js")).schedulePage,
  },
  usage: {
    title: "Usage",
    icon: "usage",
    needs: "view_workflows",
    all: async () => (await import("./pages/usage.js")).usagePage,
  },
};

const allowedSections = () => Object.keys(SECTIONS).filter((name) => may(SECTIONS[name].needs));

let leaving = new AbortController();

function show() {
  if (!me) return;
  leaving.abort();
  leaving = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.remove();

  const [path, query] = location.hash.slice(2).split("?");
  const [wanted, id = ""] = path.split("/");
  const name = Object.hasOwn(SECTIONS, wanted) ? wanted : (allowedSections()[0] ?? "approvals");
  const section = SECTIONS[name];
  const load = may(section.needs) ? (id && section.one) || section.all : refusal(section);
  const visit = { api, id, query: new URLSearchParams(query), signal: leaving.signal };
  const main = h("main", { tabindex: -1 });
  load().then(
    (page) => visit.signal.aborted || fill(main, page(visit)),
    () => fill(main, problemLine("This page could not be loaded. Reload to try again.")),
  );
  document.title = `${section.title} · Highway console`;
  fill(document.body, sidebar(name, leaving.signal), main);
  document
    .querySelector("nav [aria-current]")
    ?.scrollIntoView({ block: "nearest", inline: "center" });
  main.focus();
}

/**
 * @param {Section} section
 * @returns {() => Promise<Page>}
 */
function refusal({ title, needs }) {
  const notice = nothing("Not for this token", `It lacks the permission ${needs}.`);
  return async () => () => [heading(title), notice];
}

/**
 * @param {string} current
 * @param {AbortSignal} signal
 */
function sidebar(current, signal) {
  const pending = h("span", { class: "pending" });
  const health = h("p", { class: "health" });
  const links = allowedSections().map((name) =>
    h(
      "a",
      { href: `#/${name}`, "aria-current": name === current && "page" },
      icon(SECTIONS[name].icon),
      SECTIONS[name].title,
      name === "approvals" && pending,
    ),
  );
  const showHealth = (/** @type {string} */ state, /** @type {string} */ text) => {
    health.dataset.state = state;
    health.textContent = text;
  };
  keepFresh(
    signal,
    () => api.get("/health"),
    ({ status, checks: { workers } }) =>
      showHealth(status, `${workers || "No"} worker${workers === 1 ? "" : "s"}`),
    (error) => showHealth("down", error ? "Engine unreachable" : ""),
  );
  keepFresh(
    signal,
    () => (may("view_approvals") ? api.get("/approvals", PENDING) : api.get("/me")),
    ({ approvals: { length } = [] }) => fill(pending, length > 99 ? "99+" : length || null),
    (error) => error instanceof ApiError && error.status === 401 && leave(error),
  );
  return h(
    "header",
    { class: "sidebar" },
    brand(),
    h(
      "nav",
      { "aria-label": "Sections" },
      links,
      h("a", { href: "reference.html" }, icon("tool"), "API"),
    ),
    health,
    identity(),
    h(
      "div",
      { class: "account" },
      button("Sign out", () => leave(), { about: "account" }),
      h(
        "button",
        { type: "button", "aria-label": "Light or dark", "data-about": "theme", click: flipTheme },
        icon("theme"),
      ),
    ),
  );
}

function identity() {
  const { email, tenant_id, roles = [], permissions = [] } = me ?? {};
  const isReadOnly = permissions.every((permission) => permission.startsWith("view_"));
  return h(
    "p",
    { class: "identity", title: `May: ${permissions.join(", ") || "nothing"}` },
    h("strong", {}, email),
    h("span", {}, [tenant_id, ...roles, isReadOnly && "read-only"].filter(Boolean).join(" · ")),
  );
}

/** @param {string} token */
const enter = (token) => signIn(token).then(show);

/** @param {unknown} [cause] */
function leave(cause) {
  signOut();
  leaving.abort();
  showSignIn(enter, cause);
}

/** After a reload the tab still has its token, and keeps it through an outage. */
async function start() {
  const token = api.token();
  if (!token) return leave();
  try {
    await enter(token);
  } catch (error) {
    if (error instanceof ApiError && error.isPermanent) return leave(error);
    fill(document.body, h("main", {}, problemLine(error)));
    setTimeout(start, RETRY_MS);
  }
}

/** A browser never tries a failed import again, so a page first opened in an outage would stay lost. */
function preload() {
  Promise.allSettled(Object.values(SECTIONS).flatMap(({ all, one }) => [all(), one?.()]));
}

function flipTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (localStorage.getItem("theme") ?? system) === "dark" ? "light" : "dark";
  if (theme === system) localStorage.removeItem("theme");
  else localStorage.setItem("theme", theme);
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
new ClickGuard();
addEventListener("hashchange", show);
addEventListener("hwe-reset", show);
start();
setTimeout(preload, PRELOAD_AFTER_MS);
