"""A compiled definition: a program that either runtime can execute."""

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec

from highway_engine.core.context import Context
from highway_engine.core.flow import Flow
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.errors import Problem
from highway_engine.definitions.interpret.concurrency import within
from highway_engine.definitions.interpret.memory_budget import MemoryBudget
from highway_engine.definitions.interpret.run import ABSENT, DefinitionRun, Symbols
from highway_engine.definitions.interpret.scheduler import BlockScheduler
from highway_engine.definitions.interpret.scope import Scope
from highway_engine.definitions.interpret.tree import Block
from highway_engine.language.errors import TaskError
from highway_engine.schemas.definitions import WorkflowDescription


class ScheduleOptions(msgspec.Struct, frozen=True):
    cron: str
    start_date: datetime | None
    catchup: bool
    is_paused: bool
    max_active_runs: int


@dataclass(frozen=True)
class Definition:
    name: str
    description: WorkflowDescription
    warnings: list[Problem]
    schedule: ScheduleOptions | None
    root: Block
    symbols: Symbols
    deadline_seconds: float | None
    deadline_cancels: bool
    flow: Flow

    async def run(self, ctx: Context, inputs: JsonObject) -> Json:
        run = DefinitionRun(self.symbols, ctx, inputs)
        return await run.until_stopped(self._run_root(run))

    async def _run_root(self, run: DefinitionRun) -> Json:
        state, seconds = run.state, self.deadline_seconds
        scope = Scope(run, state.root.namespace, MemoryBudget())
        root = BlockScheduler(self.root, state.root, scope, scope.budget)
        deadline = state.started_at + timedelta(seconds=seconds) if seconds else None
        overdue = TaskError(
            f"The run passed its deadline of {seconds or 0:g} s.", "deadline_exceeded"
        )
        try:
            output = await within(run.ctx, deadline, root.run_block(), overdue, "deadline")
        except TaskError as error:
            if error is overdue and self.deadline_cancels:
                await run.stop(asyncio.CancelledError(str(overdue)))
            raise
        # Highway's MCP server looks for a goal's answer in `result`, whatever the last task was.
        answer = run.get_variable("agent_result")
        if answer is ABSENT or not isinstance(output, dict):
            return output
        absent = run.get_variable("agent_unavailable_tools")
        return (
            {"result": answer}
            | ({} if absent is ABSENT else {"unavailable_tools": absent})
            | output
        )
