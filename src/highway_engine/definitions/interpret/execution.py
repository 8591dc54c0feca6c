"""Runs one task: its guards, its idempotency key, its retries and time-out, and then its action."""

import asyncio

from highway_engine.core.errors import EngineError
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject, encode
from highway_engine.definitions.interpret.concurrency import from_now, within
from highway_engine.definitions.interpret.rejections import check_rejections
from highway_engine.definitions.interpret.state import TaskOutcome, TaskProgress
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.throttle import WORK_PER_TASK
from highway_engine.definitions.interpret.tree import Action, Node
from highway_engine.language.errors import ExpressionError, TaskError, Unresolved
from highway_engine.language.expressions import Expression
from highway_engine.language.operations import SecretRef, size_of
from highway_engine.language.templates import MASK

MAX_POLL_SECONDS = 30.0


class Skipped(Exception):
    """An action raises this when it finds that it has nothing to do."""


async def execute_task(node: Node, task: TaskContext) -> TaskOutcome:
    """Raises EngineError if the task fails."""
    policies = task.policies
    task.run.tasks_begun += 1
    await task.throttle.pause_if_due()
    if not task.progress.preconditions_met:
        for guard in policies.preconditions:
            guard.enforce(task.scope)
        task.progress.preconditions_met = True
    try:
        if key := policies.idempotency_key:
            result = await _run_once(node.action, task, key)
        else:
            result = await _run_with_retries(node.action, task)
    except Skipped:
        return TaskOutcome("skipped")
    await task.throttle.pause_if_due()  # a thousand tasks may come out of their waits together
    check_rejections(node, task, result)
    _store_result(node, task, result)
    for guard in policies.postconditions:
        guard.enforce(task.scope)
    return TaskOutcome("completed", MASK if isinstance(result, SecretRef) else result)


async def call_within(task: TaskContext, tool: Action, **extra: Json) -> Json:
    """Run a tool as a part of a task. Its progress is not saved, so it blocks snapshots."""
    task.run.snapshot_blockers += 1
    try:
        scope = task.scope.with_names(**extra)
        part = TaskContext(task.id, task.policies, task.frame, scope, TaskProgress())
        result = await _run(tool, part)
        await task.throttle.pause_if_due()
        return result
    finally:
        task.run.snapshot_blockers -= 1


async def _run_once(action: Action, task: TaskContext, template: Expression) -> Json:
    """`idempotency_key`: one run of a workflow does the task, and the others get its result."""
    ctx, progress = task.ctx, task.progress
    name = f"{task.id:.200}.idempotency"
    if progress.claim is None:
        key = encode([ctx.run.workflow_name, task.id, task.text(template)]).decode()
        claim, pause = (key, str(ctx.uuid())), 0.25
        while (found := await ctx.step(name, _claim, *claim, kind="internal"))["status"] == "held":
            await ctx.sleep(pause, label=task.id)
            pause = min(pause * 2, MAX_POLL_SECONDS)
        if found["status"] == "done":
            return found["result"]
        progress.claim = claim
    try:
        result = await _run_with_retries(action, task)
    except (EngineError, asyncio.CancelledError):
        await ctx.step(name, _release, *progress.claim, kind="internal")
        raise
    await ctx.step(name, _settle, *progress.claim, result, kind="internal", logged_input=None)
    return result


async def _claim(key: str, token: str) -> JsonObject:
    return await current_step().services.claim_task(key, token)


async def _settle(key: str, token: str, result: Json) -> None:
    await current_step().services.settle_task(key, token, result)


async def _release(key: str, token: str) -> None:
    await current_step().services.release_task(key, token)


async def _run_with_retries(action: Action, task: TaskContext) -> Json:
    ctx, progress = task.ctx, task.progress
    retry, timeout = task.policies.retry, task.policies.timeout
    if action.calls_tools or not (retry or timeout):
        return await _run(action, task)
    if timeout:
        await ctx.update_now()
    while True:
        progress.deadline = progress.deadline or from_now(ctx, timeout)
        overdue = TaskError(f"It took longer than {timeout or 0:g} s.", "timeout")
        try:
            return await within(ctx, progress.deadline, _run(action, task), overdue, task.id)
        except (Unresolved, ExpressionError):
            raise
        except EngineError:
            progress.failures += 1
            pause = retry.pause_after(progress.failures, Exception()) if retry else None
            if pause is None:
                raise
        progress.action_state = action.state_for_retry(task)
        progress.deadline = progress.until = progress.body = None
        await ctx.sleep(pause, label=task.id)


async def _run(action: Action, task: TaskContext) -> Json:
    await task.throttle.pause_if_due()
    task.throttle.add_overhead(WORK_PER_TASK)
    with task.budget:
        return await action.run(task)


def _store_result(node: Node, task: TaskContext, result: Json) -> None:
    size = size_of(result)
    if node.action.has_result:
        task.frame.budget.set(("last",), size)  # it may be the block's result
    if task.id in task.run.symbols.read:
        task.scope.budget.set(("result", task.id), size)
        task.scope.set_result(task.id, result)
    if task.policies.result_key:
        task.scope.set(task.policies.result_key, result)
