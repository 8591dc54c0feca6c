"""A compiled definition, and what all the tasks of one run of it share."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NoReturn

import msgspec

from highway_engine.core.context import Context
from highway_engine.core.errors import LimitExceeded
from highway_engine.core.values import Json, JsonObject, encode, restore
from highway_engine.definitions.compile.decision_readers import Readers
from highway_engine.definitions.compile.problems import Problem, TaskError
from highway_engine.definitions.interpret.deadlines import within
from highway_engine.definitions.interpret.memory_budget import Holding
from highway_engine.definitions.interpret.scheduler import Frame
from highway_engine.definitions.interpret.scope import ABSENT, Scope
from highway_engine.definitions.interpret.state import RunState
from highway_engine.definitions.interpret.throttle import Pace
from highway_engine.definitions.interpret.tree import Block, Keys

TASKS_PER_SNAPSHOT = 2_000
SNAPSHOT_BYTES_PER_PASS = 256
_SET_BY_AGENTS = ("summary", "tool_data")


class Schedule(msgspec.Struct, frozen=True):
    cron: str
    start_date: datetime | None
    catchup: bool
    is_paused: bool
    max_active_runs: int


@dataclass(frozen=True)
class Definition:
    name: str
    warnings: list[Problem]
    schedule: Schedule | None
    root: Block
    variables: JsonObject
    deadline_seconds: float | None
    deadline_cancels: bool
    read: frozenset[str]
    """The names that templates and joins use. Other results are not kept."""
    written: frozenset[str]
    wrappers: dict[str, tuple[str, ...]]
    """Keys that a path may put after a name without changing its meaning, as `output`."""
    activities: frozenset[str]
    approvals: frozenset[str]
    """The names of approvals' results."""
    routed: dict[tuple[str | None, str | None], set[Keys]]
    """The paths in conditions: by first name and last key, the keys between them."""
    emitted: frozenset[str]
    """The event names, as they are written, that its own tasks emit."""

    @cached_property
    def readers(self) -> Readers:
        return Readers(self.root, self.wrappers)

    async def run(self, ctx: Context, inputs: JsonObject) -> Json:
        return await Run(self, ctx, inputs).finish()


class Run:
    def __init__(self, definition: Definition, ctx: Context, inputs: JsonObject) -> None:
        self.definition = definition
        self.ctx = ctx
        self.inputs = definition.variables | inputs
        self.busy = 0
        """How many tasks could not go on from their `Progress` alone."""
        self.tasks_begun = 0
        self.waits_begun = 0
        self.pace = Pace(ctx)
        self._variables: JsonObject = {}
        self._stop: Callable[[], Json] | None = None
        self._over = asyncio.Event()
        self._rules_asked: Counter[str] = Counter()
        if ctx.restored is None:
            self.state = RunState(ctx.now())
            self._passes_to_snapshot = 0
            for name in definition.variables:
                self.set_variable(name, self.inputs[name])
        else:
            self.state = restore(ctx.restored, RunState)
            saved = [ctx.restored, *(ctx.get_variable(name) for name in definition.written)]
            self._passes_to_snapshot = (
                sum(len(encode(part)) for part in saved) // SNAPSHOT_BYTES_PER_PASS
            )
        started = self.state.started_at
        self.provided: JsonObject = {
            "workflow_run_id": ctx.run_id,
            "workflow_id": ctx.run_id,
            "run": {"id": ctx.run_id, "started_at": started.isoformat()},
            "ds": started.date().isoformat(),
            **self.inputs,
            "inputs": self.inputs,
        }

    async def finish(self) -> Json:
        with self.pace.meter.running():
            work = asyncio.create_task(self._run_root())
        work.add_done_callback(lambda _: self._over.set())
        try:
            await self._over.wait()
        except asyncio.CancelledError:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)
            raise
        return self._stop() if self._stop else work.result()

    async def stop(self, ending: Callable[[], Json]) -> NoReturn:
        """End the run with what `ending` returns or raises. The runtime cancels all the rest."""
        self._stop = self._stop or ending
        self._over.set()
        await asyncio.Event().wait()
        raise AssertionError

    def applies(self, rule: str) -> bool:
        """False where a stored run passed this point before the rule existed.

        Each time has a patch of its own, so that the rule holds from where such a log ends.
        """
        self._rules_asked[rule] += 1
        return self.ctx.patched(f"{rule}:{self._rules_asked[rule]}")

    def get_variable(self, name: str) -> Json:
        if name in self._variables:
            return self._variables[name]
        value = self.ctx.get_variable(name, ABSENT)
        if value is not ABSENT and name not in _SET_BY_AGENTS:
            self._variables[name] = value
        return value

    def set_variable(self, name: str, value: Json) -> None:
        self.ctx.set_variable(name, value)
        self._variables[name] = value

    def append_variable(self, name: str, items: list[Json], item: Json) -> None:
        """`items` is the variable's value, in a list that nothing else holds."""
        self.ctx.append_variable(name, item)
        items.append(item)
        self._variables[name] = items

    async def end_pass(self) -> bool:
        """True if a snapshot is due."""
        self.tasks_begun += 1
        await self.pace.end_pass(self.tasks_begun)
        # A large state is saved less often, so that snapshots cost a constant amount per pass.
        self._passes_to_snapshot -= 1
        is_long = self.ctx.snapshot_due or self.tasks_begun >= TASKS_PER_SNAPSHOT
        return is_long and self._passes_to_snapshot <= 0

    async def snapshot(self) -> None:
        """Start afresh from the state, if every task is at rest. Otherwise return."""
        if not self.busy:
            try:
                await self.ctx.snapshot(self.state)
            except LimitExceeded:
                self._passes_to_snapshot = 100_000

    async def _run_root(self) -> Json:
        definition, state = self.definition, self.state
        scope = Scope(self, state.root.memory, Holding())
        frame = Frame(definition.root, state.root, scope, scope.holding)
        if definition.deadline_seconds is None:
            return self._with_answer(await frame.result())
        deadline = state.started_at + timedelta(seconds=definition.deadline_seconds)
        message = f"The run passed its deadline of {definition.deadline_seconds:g} s."
        overdue = TaskError(message, "deadline_exceeded")
        try:
            return self._with_answer(await within(self.ctx, deadline, frame.result(), overdue))
        except TaskError as error:
            if error is overdue and definition.deadline_cancels:
                await self.stop(lambda: cancel_run(message))
            raise

    def _with_answer(self, output: Json) -> Json:
        """Highway's MCP server looks for a goal's answer here, whatever the last task was."""
        answer = self.get_variable("agent_result")
        if answer is ABSENT or not isinstance(output, dict):
            return output
        return {"result": answer} | output


def cancel_run(reason: str) -> NoReturn:
    raise asyncio.CancelledError(reason)
