"""Temporal with client and worker in one process.

Arguments: the server's address, and `local` or `ordinary`. Local activities are its quickest kind.
"""

import sys
from datetime import timedelta
from uuid import uuid4

import uvloop
from temporalio import activity, workflow
from temporalio.client import Client, WorkflowHandle
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.workloads import TEXT, measure, report_and_exit

QUEUE = "benchmark"
EXECUTE = {"local": workflow.execute_local_activity, "ordinary": workflow.execute_activity}


@activity.defn
async def echo(text: str) -> str:
    return text


async def steps(count: int, text: str) -> str:
    for _ in range(count):
        text = await EXECUTE[sys.argv[2]](echo, text, start_to_close_timeout=timedelta(seconds=30))
    return text


@workflow.defn
class Chat:
    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.update
    async def say(self, text: str) -> str:
        return await steps(3, text)


@workflow.defn
class Job:
    @workflow.run
    async def run(self) -> str:
        return await steps(10, TEXT)


class Temporal:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def open(self) -> WorkflowHandle:
        return await self._client.start_workflow(Chat.run, id=str(uuid4()), task_queue=QUEUE)

    async def turn(self, handle: WorkflowHandle, n: int) -> str:
        return await handle.execute_update(Chat.say, TEXT)

    async def job(self) -> str:
        return await self._client.execute_workflow(Job.run, id=str(uuid4()), task_queue=QUEUE)


async def main() -> None:
    client = await Client.connect(sys.argv[1])
    runner = UnsandboxedWorkflowRunner()
    async with Worker(
        client, task_queue=QUEUE, workflows=[Chat, Job], activities=[echo], workflow_runner=runner
    ):
        report_and_exit(await measure(Temporal(client)))


uvloop.run(main())
