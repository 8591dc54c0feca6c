"""Pydantic AI on Temporal, in one process and not streaming.

Arguments: the server's address and the model's URL.
"""

import sys
from typing import Any
from uuid import uuid4

import uvloop
from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalDurability
from temporalio import workflow
from temporalio.client import Client, WorkflowHandle
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.framework_agents import QUESTION, pydantic_agent
from benchmarks.workloads import measure_agent, report_and_exit

QUEUE = "benchmark"
AGENT = pydantic_agent(sys.argv[2], TemporalDurability())


@workflow.defn
class Chat:
    def __init__(self) -> None:
        self._history: list[Any] = []

    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.update
    async def say(self, text: str) -> str:
        result = await AGENT.run(text, message_history=self._history)
        self._history = result.all_messages()
        return result.output


class Temporal:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def open_agent(self) -> WorkflowHandle:
        return await self._client.start_workflow(Chat.run, id=str(uuid4()), task_queue=QUEUE)

    async def agent_turn(self, handle: WorkflowHandle) -> str:
        return await handle.execute_update(Chat.say, QUESTION)


async def main() -> None:
    client = await Client.connect(sys.argv[1], plugins=[PydanticAIPlugin()])
    options = {"plugins": [AgentPlugin(AGENT)], "workflow_runner": UnsandboxedWorkflowRunner()}
    async with Worker(client, task_queue=QUEUE, workflows=[Chat], **options):
        report_and_exit(await measure_agent(Temporal(client)))


uvloop.run(main())
