"""What all the tasks of one run of a definition share."""

import asyncio
from collections import Counter
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

from highway_engine.chat.protocol import CHAT_VARIABLES
from highway_engine.core.context import Context
from highway_engine.core.errors import LimitExceeded
from highway_engine.core.runs import ANONYMOUS
from highway_engine.core.values import Json, JsonObject, encode, restore
from highway_engine.definitions.interpret.concurrency import cancel_and_wait
from highway_engine.definitions.interpret.state import InterpreterState
from highway_engine.definitions.interpret.throttle import CpuThrottle
from highway_engine.language.expressions import Keys

TASKS_PER_SNAPSHOT = 2_000
SNAPSHOT_BYTES_PER_PASS = 256
ABSENT: Json = object()

_TASKS_BEFORE_PATCH_MARKER = 250


@dataclass
class Symbols:
    """How a definition uses names. The compiler fills it, and runs only read it."""

    variables: JsonObject = field(default_factory=dict)
    """The initial ones."""
    read: dict[str, str] = field(default_factory=dict)
    """Each name that is read, with the first field that reads it. Other results are not kept."""
    written: set[str] = field(default_factory=set)
    aliases: dict[str, list[str]] = field(default_factory=dict)
    """Keys that a path may put after a name to no effect, as in `x.output.payload`, in order."""
    tested: dict[Keys, set[Keys]] = field(default_factory=dict)
    """The paths in conditions: by first name and last key, the keys between them."""
    activities: set[str] = field(default_factory=set)
    approvals: set[str] = field(default_factory=set)
    """The names of approvals' results."""
    emitted: set[str] = field(default_factory=set)
    """The event names, as they are written, that its own tasks emit."""

    def add_alias(self, name: str, key: Literal["output", "payload"]) -> None:
        self.aliases[name] = sorted({*self.aliases.get(name, ()), key})


class DefinitionRun:
    def __init__(self, symbols: Symbols, ctx: Context, inputs: JsonObject) -> None:
        self.symbols = symbols
        self.ctx = ctx
        self.inputs = symbols.variables | inputs
        self.throttle = CpuThrottle(ctx)
        self.snapshot_blockers = 0
        """How many tasks could not resume from their `TaskProgress` alone."""
        self.tasks_begun = 0
        self.waits_begun = 0
        self.parallel_tasks = 0
        """The tasks in all the passes of parallel loops that are running."""
        self._variables: JsonObject = {}
        self._stopped_with: Json | BaseException = ABSENT
        self._ended = asyncio.Event()
        self._rules_asked: Counter[str] = Counter()
        identity = _identity_names(ctx, symbols.variables)
        if ctx.restored is None:
            self.state = InterpreterState(ctx.now())
            self._passes_to_snapshot = 0
            for name in symbols.variables:
                self.set_variable(name, identity.get(name, self.inputs[name]))
        else:
            self.state = restore(ctx.restored, InterpreterState)
            saved = [ctx.restored, *map(ctx.get_variable, symbols.written)]
            self._passes_to_snapshot = sum(map(len, map(encode, saved))) // SNAPSHOT_BYTES_PER_PASS
        started = self.state.started_at
        self.provided: JsonObject = {
            "workflow_run_id": ctx.run_id,
            "workflow_id": ctx.run_id,
            "run": {"id": ctx.run_id, "started_at": started.isoformat()},
            "ds": started.date().isoformat(),
            **self.inputs,
            **identity,
            "inputs": self.inputs,
        }

    async def until_stopped(self, work: Coroutine[Any, Any, Json]) -> Json:
        """The result of `work`, which is metered, unless `stop` is called first."""
        with self.throttle.meter.running():
            root = asyncio.create_task(work)
        root.add_done_callback(lambda _: self._ended.set())
        try:
            await self._ended.wait()
        except asyncio.CancelledError:
            await cancel_and_wait(root)
            raise
        if isinstance(self._stopped_with, BaseException):
            raise self._stopped_with
        return root.result() if self._stopped_with is ABSENT else self._stopped_with

    async def stop(self, outcome: Json | BaseException) -> NoReturn:
        """End the run with this output or error. The runtime cancels whatever is still running."""
        if self._stopped_with is ABSENT:
            self._stopped_with = outcome
        self._ended.set()
        await asyncio.Event().wait()
        raise AssertionError

    def applies(self, rule: str) -> bool:
        """False where a stored run passed this point before the rule existed.

        Each time has a patch of its own, so that the rule holds from where such a log ends.
        """
        self._rules_asked[rule] += 1
        return self.ctx.patched(f"{rule}:{self._rules_asked[rule]}")

    def get_variable(self, name: str) -> Json:
        """Cached, as `ctx` decodes at every read. But an agent sets its variables through `ctx`."""
        if name in self._variables:
            return self._variables[name]
        value = self.ctx.get_variable(name, ABSENT)
        if value is not ABSENT and name not in CHAT_VARIABLES:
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
        """Called after each pass of a loop. True if a snapshot is due."""
        self.tasks_begun += 1
        if self.tasks_begun >= _TASKS_BEFORE_PATCH_MARKER:
            self.throttle.keep_patch_marker()
        await self.throttle.pause_if_due()
        # A large state is saved less often, so that snapshots cost a constant amount per pass.
        self._passes_to_snapshot -= 1
        is_long = self.ctx.snapshot_due or self.tasks_begun >= TASKS_PER_SNAPSHOT
        return is_long and self._passes_to_snapshot <= 0

    async def snapshot(self) -> None:
        """Restart the workflow from its state. It returns only if that is not possible now."""
        if not self.snapshot_blockers:
            try:
                await self.ctx.snapshot(self.state)
            except LimitExceeded:
                self._passes_to_snapshot = 100_000


def _identity_names(ctx: Context, defaults: JsonObject) -> JsonObject:
    """In a run that has a user or a context, no input can pass for either."""
    if ctx.run.identity == ANONYMOUS:
        return {}
    return {
        "user_id": ctx.user_id or defaults.get("user_id"),
        "context": ctx.context or defaults.get("context", {}),
    }
