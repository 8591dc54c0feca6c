"""`wait`, `emit_event` and `wait_for_event`.

A signal or an update is taken from the run's inbox by one waiter. An emitted event is kept for
the whole tenant, and each waiting task sees it once.
"""

from datetime import datetime, timedelta

from highway_engine.core.context import Event
from highway_engine.core.errors import EventTimeout, InvalidInput
from highway_engine.core.events import ENGINE_PREFIX
from highway_engine.core.limits import check_name
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions import document
from highway_engine.definitions.compile.context import CompileContext
from highway_engine.definitions.interpret.frame import TaskRef
from highway_engine.definitions.interpret.state import Listener
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Action, NestedResult
from highway_engine.definitions.operators.activities import activity_result
from highway_engine.event_catalog import ENGINE_EVENTS
from highway_engine.language.durations import moment_or_seconds, seconds_of
from highway_engine.language.expressions import Constant


class WaitAction(Action):
    has_result = False

    def __init__(self, spec: document.WaitOperator, context: CompileContext) -> None:
        self._wait_for = context.template("wait_for", spec.wait_for, moment_or_seconds)

    async def run(self, task: TaskContext) -> JsonObject:
        ctx, progress = task.ctx, task.progress
        if progress.until is None:
            end = moment_or_seconds(task.value(self._wait_for))
            if isinstance(end, datetime):
                end = seconds_of(max((end - ctx.now()).total_seconds(), 0))
            progress.until = ctx.now() + timedelta(seconds=end)
        await task.external_wait(ctx.sleep(progress.until - ctx.now(), label=task.id))
        return {"waited_until": progress.until.isoformat()}


class EmitEventAction(Action):
    runs_to_completion = True

    def __init__(self, spec: document.EmitEventOperator, context: CompileContext) -> None:
        self._name = context.template("event_name", spec.event_name, event_name)
        self._payload = context.template("payload", spec.payload)
        context.symbols.emitted.add(spec.event_name)
        if spec.event_name in ENGINE_EVENTS and not context.compilation.is_stored:
            context.error("event_name", "This is one of the engine's event types. Choose another.")

    async def run(self, task: TaskContext) -> JsonObject:
        name, payload = event_name(task.text(self._name)), task.value(self._payload)
        await task.ctx.emit_event(name, payload)
        await task.ctx.step(task.id, _share, name, payload, kind="task", logged_input=[name])
        return {"event_name": name, "payload": payload}


class WaitForEventAction(Action):
    def __init__(self, spec: document.WaitForEventOperator, context: CompileContext) -> None:
        self._written_name = spec.event_name
        self._name = context.template("event_name", spec.event_name, event_name)
        self._timeout = spec.timeout_seconds
        self._activity = _activity_named(spec.event_name, context)
        if self._activity or not isinstance(self._name, Constant):
            activity_id = _activity_id(spec.event_name)
            self.nested_results = [NestedResult("activity", activity_id, ("result",))]
        for name in filter(None, (context.task_id, spec.result_key)):
            context.symbols.add_alias(name, "payload")

    async def run(self, task: TaskContext) -> Json:
        name = task.progress.action_state or event_name(task.text(self._name))
        task.progress.action_state = name
        overdue = EventTimeout(f"No event named '{name}' came within {self._timeout or 0:g} s.")
        if activity := self._awaited_activity(task, name):
            ended = activity_result(task, activity)
            return await task.resumable(task.within(self._timeout, ended, overdue))
        try:
            return await self._next_event(task, name, task.wait_deadline(self._timeout))
        except EventTimeout:
            raise overdue from None

    def _awaited_activity(self, task: TaskContext, name: str) -> TaskRef | None:
        if self._activity and self._activity.task_id in task.run.symbols.activities:
            return self._activity
        task_id = _activity_id(name)  # a template gave the name
        if task_id in task.run.symbols.activities:
            for levels_up, frame in enumerate(task.frame.outward()):
                if task_id in frame.task_ids:
                    return TaskRef(task_id, "watch", levels_up=levels_up, routes=[()])
        return None

    async def _next_event(self, task: TaskContext, name: str, deadline: datetime | None) -> Json:
        ctx, listeners = task.ctx, task.scope.namespace.listeners
        inbox_name = f"{ENGINE_PREFIX}emitted:{ctx.uuid()}"
        listener = listeners.setdefault(f"{task.id}\n{name}", Listener(inbox_name))
        # An event that this definition emits itself must not be one left by an earlier run.
        only_new = self._written_name in task.run.symbols.emitted
        step_name = f"{task.id:.200}.listen"
        while True:
            found = await ctx.step(
                step_name, _listen, name, listener, only_new, kind="internal", logged_input=[name]
            )
            if found:
                listener.last_event_id = found["id"]
                return found["payload"]
            event = await next_message(task, deadline, name, listener.inbox_name)
            if event.name == name:
                await event.reply({"status": "success"})
                return event.payload


async def next_message(task: TaskContext, deadline: datetime | None, *names: str) -> Event:
    timeout = None if deadline is None else deadline - task.ctx.now()
    return await task.external_wait(task.ctx.wait_for_event(*names, timeout=timeout, label=task.id))


def event_name(name: str) -> str:
    if check_name("An event's name", name).startswith(ENGINE_PREFIX):
        raise InvalidInput(f"Event names that begin with '{ENGINE_PREFIX}' are the engine's own.")
    return name


def _activity_id(name: str) -> str | None:
    task_id = name.removeprefix("activity_").removesuffix("_completed")
    return task_id if name == f"activity_{task_id}_completed" else None


def _activity_named(name: str, context: CompileContext) -> TaskRef | None:
    task_id = _activity_id(name)
    if task_id is None:
        return None
    reference = context.refer("watch", "event_name", task_id, required=False)

    def check_same_block() -> None:
        if task_id in context.symbols.activities and len(reference.routes) != 1:
            context.error("event_name", f"Put this wait in the same loop or branch as '{task_id}'.")

    context.compilation.final_checks.append(check_same_block)
    return reference


async def _share(name: str, payload: Json) -> None:
    step = current_step()
    await step.services.share_event(name, payload, key=step.idempotency_key)


async def _listen(name: str, listener: Listener, only_new: bool) -> JsonObject | None:
    services, after = current_step().services, listener.last_event_id
    return await services.next_event(name, listener.inbox_name, after=after, only_new=only_new)
