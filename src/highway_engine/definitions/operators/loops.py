"""`while` and `foreach`."""

from contextlib import suppress

import msgspec

from highway_engine.core.errors import EventTimeout, LimitExceeded
from highway_engine.core.values import Json, decode
from highway_engine.definitions import document as model
from highway_engine.definitions.compile.context import Site, Source
from highway_engine.definitions.compile.problems import TaskError
from highway_engine.definitions.interpret.gather import gather_until
from highway_engine.definitions.interpret.memory_budget import Holding
from highway_engine.definitions.interpret.scheduler import Frame
from highway_engine.definitions.interpret.scope import Scope
from highway_engine.definitions.interpret.state import FrameState
from highway_engine.definitions.interpret.task import Task
from highway_engine.definitions.interpret.tree import Action, Block, Relay
from highway_engine.definitions.language.expressions import Constant, Expression
from highway_engine.definitions.language.operations import as_text, is_true, kind_of, size_of
from highway_engine.definitions.limits import (
    MAX_LOOP_ITEMS,
    MAX_PASSES_WITHOUT_WAITING,
    MAX_RESULT_BYTES,
)


class _Loop(Action):
    body: Block

    def __init__(self, spec: model.Loop, site: Site) -> None:
        sources: dict[str, Source] = {}
        for index, data in enumerate(spec.loop_body):
            part, task_id = f"loop_body[{index}]", data.get("task_id")
            if not isinstance(task_id, str):
                site.error(f"{part}.task_id", "A task in a loop's body needs an id.")
            elif task_id in sources:
                site.error(f"{part}.task_id", f"The body has two tasks named '{task_id}'.")
            else:
                sources[task_id] = Source(data, site.at(f"loop_body.{task_id}").field)
        if not spec.loop_body:
            site.error("loop_body", "A loop needs at least one task in its body.")
        before = site.unit.task_count
        self.body = site.block.inner(site, sources)
        self._size = site.unit.task_count - before

    async def _pass(self, task: Task, scope: Scope) -> Json:
        """Run the body once, or go on with the pass that a snapshot holds."""
        state = task.progress.body = task.progress.body or FrameState()
        with Holding(task.holding) as holding:
            frame = Frame(self.body, state, scope, holding, task.frame)
            result = await task.resting(frame.result())
        task.progress.body = None
        return result


class While(_Loop):
    relays = (Relay("own"),)

    def __init__(self, spec: model.While, site: Site) -> None:
        super().__init__(spec, site)
        self._condition = site.condition("condition", spec.condition)

    async def run(self, task: Task) -> Json:
        notes = task.progress.notes = task.progress.notes or {"result": None, "unbroken": 0}
        while task.progress.body or is_true(task.value(self._condition)):
            if notes["unbroken"] >= MAX_PASSES_WITHOUT_WAITING:
                raise LimitExceeded(
                    f"The loop made {MAX_PASSES_WITHOUT_WAITING:,} passes without waiting for "
                    "anything. Check that its body changes its condition."
                )
            waits = task.run.waits_begun
            notes["result"] = await self._pass(task, task.scope)
            notes["unbroken"] = notes["unbroken"] + 1 if task.run.waits_begun == waits else 0
            await task.end_pass()
        return notes["result"]


class Foreach(_Loop):
    relays = (Relay("own", keys=(None,)),)

    def __init__(self, spec: model.Foreach, site: Site) -> None:
        super().__init__(spec, site)
        self._items = _compile_items(spec.items, site)
        self._is_parallel = spec.parallel
        self._is_dynamic = spec.dynamic

    async def run(self, task: Task) -> Json:
        notes = task.progress.notes = task.progress.notes or {
            "items": _extended([], task.value(self._items)),
            "results": [],
            "size": 0,
        }
        items, results = notes["items"], notes["results"]
        while len(results) < len(items) or await self._add_items(task, items):
            if self._is_parallel:
                results += await self._all_at_once(task, items, len(results))
            elif len(results) < len(items):
                result = await self._pass(task, _with_item(task.scope, items, len(results)))
                results.append(await _kept(task, result))
                await task.end_pass()
        return (
            results
            if notes["size"] <= MAX_RESULT_BYTES
            else {"passes": len(results), "results": "too large"}
        )

    def notes_for_retry(self, task: Task) -> Json:
        """The passes that have finished are not made again."""
        return task.progress.notes if task.run.applies("retry-keeps-passes") else None

    async def _all_at_once(self, task: Task, items: list[Json], first: int) -> list[Json]:
        indexes = range(first, len(items))
        results = task.progress.notes.setdefault("finished", {})  # perhaps in an earlier attempt
        unstarted = (index for index in indexes if str(index) not in results)

        async def work_through() -> None:
            await task.pace.take_turn()
            for index in unstarted:
                results[str(index)] = await self._private_pass(
                    task, _with_item(task.scope, items, index)
                )
                await task.run.end_pass()

        lanes = task.pace.lanes_for(len(indexes), self._size)
        task.pace.parallel_tasks += lanes * self._size
        try:
            await gather_until({lane: work_through() for lane in range(lanes)})
        finally:
            task.pace.parallel_tasks -= lanes * self._size
        return [results.pop(str(index)) for index in indexes]

    async def _private_pass(self, task: Task, outer: Scope) -> Json:
        state = FrameState()
        with Holding(task.holding) as holding:
            scope = outer.private(state.memory, holding)
            result = await Frame(self.body, state, scope, holding, task.frame).result()
            return await _kept(task, result)

    async def _add_items(self, task: Task, items: list[Json]) -> bool:
        """Take one `add_items` signal, if one has come by the time that the list is used up."""
        if not self._is_dynamic:
            return False
        try:
            event = await task.ctx.wait_for_event("add_items", timeout=0, label=task.id)
        except EventTimeout:
            return False
        payload = event.payload
        _extended(items, payload.get("items") if isinstance(payload, dict) else payload)
        await event.reply({"status": "success"})
        return True


def _compile_items(items: str | list[Json], site: Site) -> Expression:
    if isinstance(items, list):
        return site.template("items", items)
    if not items.lstrip().startswith("["):
        return site.selector("items", items)
    # As an expression, `[{{a}}, "{{b}}"]` has two items whatever a and b hold.
    return site.condition("items", items) if "{{" in items else Constant(items)


async def _kept(task: Task, result: Json) -> Json:
    """Results that are too large to keep fail the loop only if something would read them."""
    await task.pace.take_turn()
    notes = task.progress.notes
    notes["size"] += size_of(result)
    if notes["size"] <= MAX_RESULT_BYTES:
        task.holding.keep("results", notes["size"])
        return result
    if task.node.result_key or task.id in task.run.definition.read:
        raise LimitExceeded(
            f"The results of its passes are over the limit of {MAX_RESULT_BYTES:,} bytes. "
            "End the body with a task that has a smaller result."
        )
    return None


def _extended(items: list[Json], more: Json) -> list[Json]:
    if isinstance(more, str):
        with suppress(msgspec.DecodeError, RecursionError):
            more = decode(as_text(more))
    if not isinstance(more, list):
        raise TaskError(f"The items must be a list or JSON text of one, not {kind_of(more)}.")
    if len(items) + len(more) > MAX_LOOP_ITEMS:
        raise LimitExceeded(f"A foreach takes at most {MAX_LOOP_ITEMS:,} items.")
    items += more
    return items


def _with_item(scope: Scope, items: list[Json], index: int) -> Scope:
    return scope.having(item=items[index], current_item=items[index], item_index=index)
