// A chat page on the AI SDK's `useChat`. Start the engine with
// HWE_CORS_ORIGINS=http://127.0.0.1:8000, run `npm install && npm start` here, and open
// http://127.0.0.1:8000/#agent=support&token=A_USERS_TOKEN
// A real page gets the token from its own server, once the user has signed in.

import { useChat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  getToolName,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
} from "ai";
import { createRoot } from "react-dom/client";

const settings = new URLSearchParams(location.hash.slice(1));
const engine = settings.get("url") ?? "http://127.0.0.1:7822/api/v1";
const api = `${engine}/ai-sdk/${settings.get("agent")}`;
const headers = { Authorization: `Bearer ${settings.get("token")}` };
sessionStorage.thread ??= crypto.randomUUID();
const id = sessionStorage.thread;

// A tool that runs in this page.
const tools = { get_local_time: { description: "The time on the user's own clock." } };
const transport = new DefaultChatTransport({ api, headers, body: { tools } });

function Chat({ earlier }) {
  const chat = useChat({
    id,
    transport,
    messages: earlier,
    resume: true,
    sendAutomaticallyWhen: (state) =>
      lastAssistantMessageIsCompleteWithApprovalResponses(state) ||
      lastAssistantMessageIsCompleteWithToolCalls(state),
    onToolCall({ toolCall: { toolName, toolCallId } }) {
      chat.addToolOutput({ tool: toolName, toolCallId, output: new Date().toString() });
    },
  });
  const isBusy = chat.status === "submitted" || chat.status === "streaming";

  function send(form) {
    const files = new DataTransfer();
    for (const file of form.getAll("files")) if (file.size) files.items.add(file);
    chat.sendMessage({ text: form.get("text"), files: files.files });
  }

  function edit(message) {
    const text = prompt("Edit", message.parts.find((part) => part.type === "text")?.text);
    const files = message.parts.filter((part) => part.type === "file");
    if (text) chat.sendMessage({ text, files, messageId: message.id });
  }

  // `chat.stop()` would only close the connection, as a reload does, and the turn would go on.
  const stop = () => fetch(`${api}/${id}/stop`, { method: "POST", headers });

  return (
    <>
      {chat.messages.map((message) => (
        <article key={message.id} className={message.role}>
          {message.parts.map((part, index) => (
            <Part key={index} part={part} decide={chat.addToolApprovalResponse} />
          ))}
          {message.role === "user" && !isBusy && (
            <Button onClick={() => edit(message)}>Edit</Button>
          )}
        </article>
      ))}
      {chat.error && <p role="alert">{chat.error.message}</p>}
      <form action={send}>
        <input name="text" aria-label="Message" autoComplete="off" required />
        <input name="files" aria-label="Files" type="file" multiple />
        <button type="submit" disabled={isBusy}>
          Send
        </button>
        {isBusy && <Button onClick={stop}>Stop</Button>}
        {!isBusy && chat.messages.length > 0 && (
          <Button onClick={() => chat.regenerate()}>Regenerate</Button>
        )}
      </form>
    </>
  );
}

function Part({ part, decide }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "reasoning") return <details>{part.text}</details>;
  if (part.type === "file") return <p>Attached: {part.filename}</p>;
  if (!isToolUIPart(part)) return null;
  const answer = (approved) => () => decide({ id: part.approval.id, approved });
  return (
    <p>
      <code>{`${getToolName(part)}(${JSON.stringify(part.input)})`}</code>{" "}
      {part.state === "approval-requested" ? (
        <>
          <Button onClick={answer(true)}>Approve</Button>
          <Button onClick={answer(false)}>Reject</Button>
        </>
      ) : (
        (part.errorText ?? JSON.stringify(part.output) ?? part.state)
      )}
    </p>
  );
}

function Button(props) {
  return <button type="button" {...props} />;
}

const { data, message } = await (await fetch(`${api}/${id}/messages`, { headers })).json();
createRoot(document.querySelector("main")).render(
  data ? <Chat earlier={data.messages} /> : <p role="alert">{message}</p>,
);
