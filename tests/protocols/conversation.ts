// A conversation through a client that is generated from openapi.json, as `./api.js`.

import { Api, type EngineEvent } from "./api.js";

declare const process: { env: Record<string, string> };

const { workflows, approvals } = new Api({
  baseUrl: process.env.URL,
  securityWorker: () => ({ headers: { Authorization: `Bearer ${process.env.TOKEN}` } }),
});

const run = (await workflows.postWorkflows({ workflow_name: "cashier" })).data.data;
if (!("workflow_run_id" in run)) throw new Error("Only a definition was stored.");
const runId: string = run.workflow_run_id;

const message = { update_name: "user_message", update_payload: { message: "Pay 40" } };
let after: number = (await workflows.postWorkflowsRunIdUpdates(runId, message)).data.data.update_id;

const pending = await approvals.getApprovals({ workflow_run_id: runId, status: "pending" });
for (const { approval_key } of pending.data.data.approvals) {
  await approvals.postApprovalsKeyApprove(approval_key, { comment: "Fine" });
}

const said: string[] = [];
for (let isAnswered = false; !isAnswered; ) {
  const types = "message_completed,turn_ended";
  const page = await workflows.getWorkflowsRunIdEvents(runId, { after, types });
  for (const event of page.data.data.events as EngineEvent[]) {
    after = event.seq;
    if (event.event_type === "message_completed") said.push(event.payload.content);
    if (event.event_type === "turn_ended") isAnswered = event.payload.status === "answered";
  }
}
console.log(JSON.stringify(said));

/** Never called. The compiler fails if any of these is not an error. */
export async function mistakes(event: EngineEvent) {
  // @ts-expect-error: an update needs its name
  await workflows.postWorkflowsRunIdUpdates(runId, { update_payload: {} });
  // @ts-expect-error: there is no such status
  await approvals.getApprovals({ status: "open" });
  // @ts-expect-error: a run has no such field
  (await workflows.getWorkflowsRunId(runId)).data.data.state;
  // @ts-expect-error: this is a field of another type of event
  if (event.event_type === "turn_ended") event.payload.content;
}
