// The class behind the AI SDK's `useChat`, with its default transport. One command per line.

import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { Chat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  validateUIMessages,
} from "ai";

const { URL: api, TOKEN, THREAD: id, TOOLS } = process.env;
const headers = { Authorization: `Bearer ${TOKEN}` };
const asked = [];
let requests = 0;

const chat = new Chat({
  id,
  transport: new DefaultChatTransport({
    api,
    headers,
    body: { tools: JSON.parse(TOOLS) },
    fetch(...request) {
      requests += 1;
      return fetch(...request);
    },
  }),
  sendAutomaticallyWhen: (state) =>
    lastAssistantMessageIsCompleteWithApprovalResponses(state) ||
    lastAssistantMessageIsCompleteWithToolCalls(state),
  onToolCall: ({ toolCall }) => void asked.push(toolCall),
});

async function load() {
  const { data } = await (await fetch(`${api}/${id}/messages`, { headers })).json();
  chat.messages = data.messages.length ? await validateUIMessages(data) : [];
}

async function until(condition) {
  const deadline = Date.now() + 40_000;
  do {
    if (Date.now() > deadline) throw Error(JSON.stringify([chat.status, chat.messages]));
    await setTimeout(10);
  } while (!condition());
}

const isIdle = () => !["submitted", "streaming"].includes(chat.status);

for await (const line of createInterface({ input: process.stdin })) {
  const { call, argument, waitFor } = JSON.parse(line);
  requests = 0;
  const called = call === "load" ? load() : call && chat[call](argument);
  if (waitFor) await until(() => JSON.stringify([chat.status, chat.messages]).includes(waitFor));
  else await Promise.resolve(called).then(() => until(isIdle));
  const { messages, status, error } = chat;
  console.log(JSON.stringify({ messages, status, error: error?.message, asked, requests }));
}
