// AG-UI's own client, which checks each event against the protocol. One turn per line of input.

import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const { URL: url, TOKEN, THREAD: threadId } = process.env;
const agent = new HttpAgent({ url, threadId, headers: { Authorization: `Bearer ${TOKEN}` } });

for await (const line of createInterface({ input: process.stdin })) {
  const { say, resume } = JSON.parse(line);
  if (say) agent.addMessage({ id: crypto.randomUUID(), role: "user", content: say });
  const events = [];
  const failure = await agent
    .runAgent({ resume }, { onEvent: ({ event }) => void events.push(event) })
    .then(() => null, String);
  console.log(JSON.stringify({ events, failure, messages: agent.messages, state: agent.state }));
}
