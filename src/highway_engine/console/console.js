/** The operator console: a frame, and one page at a time. It uses only the public API. */

import { API_URL, Api, ApiError } from "./api.js";
import { ClickGuard } from "./clicks.js";
import { fill, h, icon } from "./dom.js";
import { approvalsPage } from "./pages/approvals.js";
import { definitionPage, definitionsPage } from "./pages/definitions.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { schedulesPage } from "./pages/schedules.js";
import { usagePage } from "./pages/usage.js";
import { brand, button, keepFresh, problemLine, reason } from "./pages/widgets.js";

/** @import { Page } from "./pages/widgets.js" */

/** @type {Record<string, {title: string, icon: import("./dom.js").IconName, all: Page, one?: Page}>} */
const SECTIONS = {
  runs: { title: "Runs", icon: "runs", all: runsPage, one: runPage },
  approvals: { title: "Approvals", icon: "approval", all: approvalsPage },
  definitions: {
    title: "Definitions",
    icon: "definitions",
    all: definitionsPage,
    one: definitionPage,
  },
  schedules: { title: "Schedules", icon: "wait", all: schedulesPage },
  usage: { title: "Usage", icon: "usage", all: usagePage },
};

const api = new Api(API_URL, () => sessionStorage.getItem("token"));

let leaving = new AbortController();

function show() {
  leaving.abort();
  leaving = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.remove();
  if (!api.token()) return signIn();

  const [path, query] = location.hash.slice(2).split("?");
  const [wanted, id = ""] = path.split("/");
  const name = Object.hasOwn(SECTIONS, wanted) ? wanted : "runs";
  const section = SECTIONS[name];
  const page = (id && section.one) || section.all;
  const visit = { api, id, query: new URLSearchParams(query), signal: leaving.signal };
  const main = h("main", { tabindex: -1 }, page(visit));
  document.title = `${section.title} · Highway console`;
  fill(document.body, sidebar(name, leaving.signal), main);
  main.focus();
}

/**
 * @param {string} current
 * @param {AbortSignal} signal
 */
function sidebar(current, signal) {
  const pending = h("span", { class: "pending" });
  const health = h("p", { class: "health" });
  const links = Object.entries(SECTIONS).map(([name, section]) =>
    h(
      "a",
      { href: `#/${name}`, "aria-current": name === current && "page" },
      icon(section.icon),
      section.title,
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
    () => api.get("/approvals", { status: "pending", page_size: 100 }),
    ({ approvals: { length } }) => fill(pending, length > 99 ? "99+" : length || null),
    (error) => error instanceof ApiError && error.status === 401 && signOut(error),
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
    h(
      "div",
      { class: "account" },
      button("Sign out", () => signOut(), { about: "account" }),
      h(
        "button",
        { type: "button", "aria-label": "Light or dark", "data-about": "theme", click: flipTheme },
        icon("theme"),
      ),
    ),
  );
}

/** @param {unknown} [cause] */
function signOut(cause) {
  sessionStorage.removeItem("token");
  leaving.abort();
  signIn(cause);
}

/** @param {unknown} [cause] Why the last token stopped working. */
function signIn(cause) {
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  const problem = problemLine(cause);
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    const secret = token.value.trim();
    try {
      if (!/^[!-~]+$/.test(secret)) throw new Error("That is not a token. One begins hw_k1_.");
      await new Api(API_URL, () => secret).get("/workflows", { page_size: 1 });
      sessionStorage.setItem("token", secret);
      show();
    } catch (error) {
      problem.textContent = reason(error);
    }
  };
  const form = h(
    "form",
    { submit },
    brand(),
    h("h1", {}, "Sign in to the console"),
    h(
      "p",
      {},
      "Paste a token from ",
      h("code", {}, "hwe rbac generate-token"),
      ". Only this tab keeps it.",
    ),
    h("label", {}, "API token", token),
    problem,
    h("button", { type: "submit", class: "primary" }, "Sign in"),
  );
  fill(document.body, h("main", { class: "sign-in" }, form));
  token.focus();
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
show();
