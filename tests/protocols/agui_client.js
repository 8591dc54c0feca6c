// AG-UI's own client, which checks each event against the protocol. One run per line of input.

import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const { URL: url, TOKEN, THREAD: threadId } = process.env;
const agent = new HttpAgent({ url, threadId, headers: { Authorization: `Bearer ${TOKEN}` } });
console.error = () => {};

for await (const line of createInterface({ input: process.stdin })) {
  const { keep, add, say, id = crypto.randomUUID(), ...parameters } = JSON.parse(line);
  if (keep !== undefined) agent.setMessages(agent.messages.slice(0, keep));
  if (add) agent.addMessage({ id, ...add });
  if (say) agent.addMessage({ id, role: "user", content: say });
  const events = [];
  const failure = await agent
    .runAgent(parameters, { onEvent: ({ event }) => void events.push(event) })
    .then(() => null, String);
  console.log(JSON.stringify({ events, failure, messages: agent.messages, state: agent.state }));
}
