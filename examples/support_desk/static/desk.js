// The customer's page. It calls the engine's API directly, and the session's cookie says who asks.

const API = "agents/api/v1";
const $ = (id) => document.getElementById(id);
const openRunId = () => /^#([\da-f-]{36})$/.exec(location.hash)?.[1];

let stream;
// A message that is sent again after a failure has the same key, so it arrives once.
let draftKey;
const uploaded = new WeakMap();

async function request(url, options) {
  const response = await fetch(url, options);
  const { data, message } = await response.json();
  $("desk").hidden = response.status === 401;
  $("sign-in").hidden = response.status !== 401;
  if (!response.ok) throw new Error(message);
  return data;
}

function post(path, body, key = "") {
  const headers = { "Content-Type": "application/json", "X-Idempotency-Key": key };
  return request(API + path, { method: "POST", headers, body: JSON.stringify(body) });
}

/** Text always becomes a text node, so nothing that is said can be markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const reporting = (action) => async (event) => {
  $("problem").textContent = "";
  await action(event).catch((error) => {
    $("problem").textContent = error.message;
  });
};

async function listChats() {
  const q = $("search").value;
  const { workflows } = await request(`${API}/workflows?${new URLSearchParams({ q })}`);
  const link = (run) => element("a", { href: `#${run.workflow_run_id}` }, run.title ?? "Untitled");
  if (q === $("search").value) $("chats").replaceChildren(...workflows.map(link));
}

/** The thread is drawn from the run's events alone, so a reload shows the same. */
function openChat() {
  stream?.close();
  $("thread").replaceChildren();
  if (!openRunId()) return;
  stream = new EventSource(`${API}/workflows/${openRunId()}/events/stream?deltas=unfinished`);
  const row = (id, className) =>
    $(id) ?? $("thread").appendChild(element("div", { id, className, dir: "auto" }));
  const handlers = {
    message_delta({ message_id, channel, text }) {
      if (channel === "text") row(message_id, "assistant").append(text);
    },
    message_discarded: ({ message_id }) => $(message_id)?.remove(),
    message_completed({ message_id, role, content, attachments = [] }) {
      if (role === "tool") return;
      const link = (file) => element("a", { href: `${API}/files/${file.file_id}` }, file.name);
      row(message_id, role).textContent = content;
      row(message_id).append(...attachments.map(link));
    },
    approval_requested({ approval_key: key, approval_data: call, role }) {
      const button = (label, verdict) => {
        const onclick = reporting(() => post(`/approvals/${key}/${verdict}`, {}));
        return element("button", { onclick }, label);
      };
      const asks = role ? [`Waiting for a ${role}`] : [button("Yes", "approve"), button("No", "reject")];
      const { order_id, amount } = call.arguments;
      row(key, "approval").append(`Refund $${amount} of order ${order_id}?`, element("div", {}, ...asks));
    },
    approval_resolved({ approval_key: key, status, arguments: decided }) {
      $(key)?.lastChild.replaceChildren(decided ? `${status}: $${decided.amount}` : status);
    },
    turn_ended() {
      if (!$("chats").querySelector(`[href="${location.hash}"]`)) listChats();
    },
    stream_reset: () => $("thread").replaceChildren(),
  };
  for (const [type, handle] of Object.entries(handlers)) {
    stream.addEventListener(type, ({ data }) => {
      handle(JSON.parse(data).payload);
      $("thread").scrollTop = $("thread").scrollHeight;
    });
  }
}

async function upload(file) {
  const url = `${API}/files?${new URLSearchParams({ name: file.name })}`;
  if (!uploaded.has(file)) uploaded.set(file, await request(url, { method: "POST", body: file }));
  return uploaded.get(file).file_id;
}

async function send({ target: form }) {
  const [message, files] = [form.message.value, [...form.files.files]];
  if (!message.trim() && !files.length) return;
  draftKey ??= crypto.randomUUID();
  const key = draftKey;
  const attachments = await Promise.all(files.map(upload));
  if (!openRunId()) {
    const run = await post("/workflows", { workflow_name: "support_desk" }, key);
    location.hash = run.workflow_run_id;
  }
  const signal = { signal_name: "user_message", signal_payload: { message, attachments } };
  await post(`/workflows/${openRunId()}/signals`, signal, key);
  if (draftKey === key) form.reset();
}

$("composer").onsubmit = reporting(send);
$("composer").oninput = $("composer").onreset = () => {
  draftKey = undefined;
};
$("search").oninput = reporting(listChats);
$("sign-in").onsubmit = reporting(async ({ target: form }) => {
  const url = `session/${encodeURIComponent(form.customer.value)}`;
  await request(url, { method: "PUT", body: form.password.value });
  location.reload();
});
$("sign-out").onclick = reporting(async () => {
  await request("session", { method: "DELETE" });
  location.assign(".");
});
addEventListener("hashchange", openChat);
listChats().then(openChat, () => {});
