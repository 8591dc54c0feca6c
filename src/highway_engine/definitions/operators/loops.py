"""`while` and `foreach`."""

from contextlib import suppress

import msgspec

from highway_engine.core.errors import EventTimeout, LimitExceeded
from highway_engine.core.values import Json, decode
from highway_engine.definitions import document
from highway_engine.definitions.compile.blocks import compile_inner_block
from highway_engine.definitions.compile.context import CompileContext, TaskSource
from highway_engine.definitions.interpret.concurrency import gather_until
from highway_engine.definitions.interpret.memory_budget import MemoryBudget
from highway_engine.definitions.interpret.scheduler import BlockScheduler
from highway_engine.definitions.interpret.scope import Scope
from highway_engine.definitions.interpret.state import FrameState
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Action, Block, NestedResult
from highway_engine.definitions.limits import (
    MAX_FAN_OUT,
    MAX_LOOP_ITEMS,
    MAX_PARALLEL_TASKS,
    MAX_PASSES_WITHOUT_WAITING,
    MAX_RESULT_BYTES,
)
from highway_engine.language.errors import TaskError
from highway_engine.language.expressions import Constant, Expression
from highway_engine.language.operations import as_text, is_true, kind_of, size_of


class _LoopAction(Action):
    body: Block

    def __init__(self, spec: document.LoopOperator, context: CompileContext) -> None:
        sources: dict[str, TaskSource] = {}
        for index, data in enumerate(spec.loop_body):
            part, task_id = f"loop_body[{index}]", data.get("task_id")
            if not isinstance(task_id, str):
                context.error(f"{part}.task_id", "A task in a loop's body needs an id.")
            elif task_id in sources:
                context.error(f"{part}.task_id", f"The body has two tasks named '{task_id}'.")
            else:
                sources[task_id] = TaskSource(data, context.path(f"loop_body.{task_id}"))
        if not spec.loop_body:
            context.error("loop_body", "A loop needs at least one task in its body.")
        before = context.compilation.task_count
        self.body = compile_inner_block(sources, context)
        self._tasks_per_pass = context.compilation.task_count - before

    async def _pass(self, task: TaskContext, scope: Scope) -> Json:
        """Run the body once, or resume the pass that a snapshot holds."""
        state = task.progress.body = task.progress.body or FrameState()
        with MemoryBudget(task.budget) as budget:
            body = BlockScheduler(self.body, state, scope, budget, task.frame)
            result = await task.resumable(body.run_block())
        task.progress.body = None
        return result


class WhileAction(_LoopAction):
    nested_results = (NestedResult("own"),)

    def __init__(self, spec: document.WhileOperator, context: CompileContext) -> None:
        super().__init__(spec, context)
        self._condition = context.condition("condition", spec.condition)

    async def run(self, task: TaskContext) -> Json:
        # "unbroken" counts the passes since the last one that waited for anything.
        saved = task.progress.action_state or {"result": None, "unbroken": 0}
        task.progress.action_state = saved
        while task.progress.body or is_true(task.value(self._condition)):
            if saved["unbroken"] >= MAX_PASSES_WITHOUT_WAITING:
                raise LimitExceeded(
                    f"The loop made {MAX_PASSES_WITHOUT_WAITING:,} passes without waiting for "
                    "anything. Check that its body changes its condition."
                )
            waits = task.run.waits_begun
            saved["result"] = await self._pass(task, task.scope)
            saved["unbroken"] = saved["unbroken"] + 1 if task.run.waits_begun == waits else 0
            await _end_pass(task)
        return saved["result"]


class ForeachAction(_LoopAction):
    nested_results = (NestedResult("own", keys=(None,)),)

    def __init__(self, spec: document.ForeachOperator, context: CompileContext) -> None:
        super().__init__(spec, context)
        self._items = _compile_items(spec.items, context)
        self._is_parallel = spec.parallel
        self._is_dynamic = spec.dynamic

    async def run(self, task: TaskContext) -> Json:
        if not task.progress.action_state:
            items = _extended([], task.value(self._items))
            task.progress.action_state = {"items": items, "results": [], "size": 0}
        saved = task.progress.action_state
        items, results = saved["items"], saved["results"]
        while len(results) < len(items) or await self._add_items(task, items):
            if self._is_parallel:
                results += await self._run_parallel(task, items, len(results))
            elif len(results) < len(items):
                result = await self._pass(task, _with_item(task.scope, items, len(results)))
                results.append(await _keep_result(task, result))
                await _end_pass(task)
        is_kept = saved["size"] <= MAX_RESULT_BYTES
        return results if is_kept else {"passes": len(results), "results": "too large"}

    def state_for_retry(self, task: TaskContext) -> Json:
        """A retry does not repeat the passes that have finished."""
        return task.progress.action_state if task.run.applies("retry-keeps-passes") else None

    async def _run_parallel(self, task: TaskContext, items: list[Json], first: int) -> list[Json]:
        indexes = range(first, len(items))
        results = task.progress.action_state.setdefault("finished", {})  # kept across retries
        unstarted = (index for index in indexes if str(index) not in results)

        async def work_through() -> None:
            await task.throttle.pause_if_due()
            for index in unstarted:
                results[str(index)] = await self._parallel_pass(task, items, index)
                await task.run.end_pass()

        # All of a run's parallel loops share one limit, or nested ones would multiply without end.
        room = max((MAX_PARALLEL_TASKS - task.run.parallel_tasks) // self._tasks_per_pass, 1)
        workers = min(len(indexes), MAX_FAN_OUT)
        if workers > room:
            task.throttle.keep_patch_marker()
            workers = room
        task.run.parallel_tasks += workers * self._tasks_per_pass
        try:
            await gather_until({worker: work_through() for worker in range(workers)})
        finally:
            task.run.parallel_tasks -= workers * self._tasks_per_pass
        return [results.pop(str(index)) for index in indexes]

    async def _parallel_pass(self, task: TaskContext, items: list[Json], index: int) -> Json:
        state = FrameState()
        with MemoryBudget(task.budget) as budget:
            scope = _with_item(task.scope, items, index).nested(state.namespace, budget)
            result = await BlockScheduler(self.body, state, scope, budget, task.frame).run_block()
            return await _keep_result(task, result)

    async def _add_items(self, task: TaskContext, items: list[Json]) -> bool:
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


async def _end_pass(task: TaskContext) -> None:
    if await task.run.end_pass():
        await task.resumable(task.run.snapshot())


def _compile_items(items: str | list[Json], context: CompileContext) -> Expression:
    if isinstance(items, list):
        return context.template("items", items)
    if not items.lstrip().startswith("["):
        return context.selector("items", items)
    # As an expression, `[{{a}}, "{{b}}"]` has two items whatever a and b hold.
    return context.condition("items", items) if "{{" in items else Constant(items)


async def _keep_result(task: TaskContext, result: Json) -> Json:
    """A pass's result, or None past the size limit. That is an error if a task would read it."""
    await task.throttle.pause_if_due()
    saved = task.progress.action_state
    saved["size"] += size_of(result)
    if saved["size"] <= MAX_RESULT_BYTES:
        task.budget.set("results", saved["size"])
        return result
    if task.policies.result_key or task.id in task.run.symbols.read:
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
    return scope.with_names(item=items[index], current_item=items[index], item_index=index)
