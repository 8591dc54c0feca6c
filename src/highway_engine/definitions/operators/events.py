"""`wait`, `emit_event` and `wait_for_event`.

A signal or an update is taken from the run's inbox by one waiter. An emitted event is kept for
the whole tenant, and each waiting task sees it once.
"""

from datetime import datetime, timedelta

from highway_engine.core.errors import EventTimeout, InvalidInput
from highway_engine.core.events import ENGINE_PREFIX
from highway_engine.core.limits import check_name
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions import document as model
from highway_engine.definitions.compile.context import Site
from highway_engine.definitions.interpret.deadlines import time_left, within
from highway_engine.definitions.interpret.state import Listener
from highway_engine.definitions.interpret.task import Task
from highway_engine.definitions.interpret.tree import Action, Reference, Relay
from highway_engine.definitions.language.durations import moment_or_seconds, seconds_of
from highway_engine.definitions.language.expressions import Constant, Expression
from highway_engine.definitions.operators.activities import completion
from highway_engine.event_catalog import ENGINE_EVENTS


class Wait(Action):
    has_result = False

    def __init__(self, spec: model.Wait, site: Site) -> None:
        self._wait_for = site.template("wait_for", spec.wait_for)
        if isinstance(self._wait_for, Constant):
            with site.checking("wait_for"):
                moment_or_seconds(self._wait_for.value)

    async def run(self, task: Task) -> JsonObject:
        ctx, progress = task.ctx, task.progress
        if progress.until is None:
            end = moment_or_seconds(task.value(self._wait_for))
            if isinstance(end, datetime):
                end = seconds_of(max((end - ctx.now()).total_seconds(), 0))
            progress.until = ctx.now() + timedelta(seconds=end)
        await task.waiting(ctx.sleep(progress.until - ctx.now(), label=task.id))
        return {"waited_until": progress.until.isoformat()}


class EmitEvent(Action):
    finishes = True

    def __init__(self, spec: model.EmitEvent, site: Site) -> None:
        self._name = compile_event_name("event_name", spec.event_name, site)
        self._payload = site.template("payload", spec.payload)
        site.unit.emitted.add(spec.event_name)
        if spec.event_name in ENGINE_EVENTS and not site.unit.is_stored:
            site.error("event_name", "This is one of the engine's event types. Choose another.")

    async def run(self, task: Task) -> JsonObject:
        name, payload = event_name(task.text(self._name)), task.value(self._payload)
        await task.ctx.emit_event(name, payload)
        await task.ctx.step(task.id, _share, name, payload, kind="task", logged_input=[name])
        return {"event_name": name, "payload": payload}


class WaitForEvent(Action):
    def __init__(self, spec: model.WaitForEvent, site: Site) -> None:
        self._written_name = spec.event_name
        self._name = compile_event_name("event_name", spec.event_name, site)
        self._timeout = spec.timeout_seconds
        self._activity = _activity_named(spec.event_name, site)
        if self._activity or not isinstance(self._name, Constant):
            self.relays = [Relay("activity", _activity_id(spec.event_name), ("result",))]
        site.unit.event_results.update(filter(None, (site.task_id, spec.result_key)))

    async def run(self, task: Task) -> Json:
        name = task.progress.notes = task.progress.notes or event_name(task.text(self._name))
        late = EventTimeout(f"No event named '{name}' came within {self._timeout or 0:g} s.")
        deadline = task.until(self._timeout)
        if activity := self._awaited_activity(task, name):
            ended = completion(task, activity)
            return await task.resting(within(task.ctx, deadline, ended, late, task.id))
        try:
            return await self._next_event(task, name, deadline)
        except EventTimeout:
            raise late from None

    def _awaited_activity(self, task: Task, name: str) -> Reference | None:
        if self._activity and self._activity.task_id in task.run.definition.activities:
            return self._activity
        task_id, frame, levels = _activity_id(name), task.frame, 0
        if task_id is None or task_id not in task.run.definition.activities:
            return None
        while task_id not in frame.block and frame.outer:  # a template gave the name
            frame, levels = frame.outer, levels + 1
        return (
            Reference(task_id, "", levels_up=levels, routes=[()])
            if task_id in frame.block
            else None
        )

    async def _next_event(self, task: Task, name: str, deadline: datetime | None) -> Json:
        ctx, listeners = task.ctx, task.scope.memory.listeners
        bell = f"{ENGINE_PREFIX}emitted:{ctx.uuid()}"
        listener = listeners.setdefault(f"{task.id}\n{name}", Listener(bell))
        # An event that this definition emits itself must not be one left by an earlier run.
        only_new = self._written_name in task.run.definition.emitted
        while True:
            found = await ctx.step(
                f"{task.id:.200}.listen",
                _listen,
                name,
                listener,
                only_new,
                kind="internal",
                logged_input=[name],
            )
            if found:
                listener.seen = found["id"]
                return found["payload"]
            timeout = time_left(ctx, deadline)
            event = await task.waiting(
                ctx.wait_for_event(name, listener.bell, timeout=timeout, label=task.id)
            )
            if event.name == name:
                await event.reply({"status": "success"})
                return event.payload


def event_name(name: str) -> str:
    if check_name("An event's name", name).startswith(ENGINE_PREFIX):
        raise InvalidInput(f"Event names that begin with '{ENGINE_PREFIX}' are the engine's own.")
    return name


def compile_event_name(part: str, name: str, site: Site) -> Expression:
    template = site.template(part, name)
    if isinstance(template, Constant):
        with site.checking(part):
            event_name(name)
    return template


def _activity_id(name: str) -> str | None:
    task_id = name.removeprefix("activity_").removesuffix("_completed")
    return task_id if name == f"activity_{task_id}_completed" else None


def _activity_named(name: str, site: Site) -> Reference | None:
    task_id = _activity_id(name)
    if task_id is None:
        return None
    reference = site.watch("event_name", task_id, required=False)

    def check_reach() -> None:
        if task_id in site.unit.activities and len(reference.routes) != 1:
            site.error("event_name", f"Put this wait in the same loop or branch as '{task_id}'.")

    site.unit.last_checks.append(check_reach)
    return reference


async def _share(name: str, payload: Json) -> None:
    step = current_step()
    await step.services.share_event(name, payload, key=step.idempotency_key)


async def _listen(name: str, listener: Listener, only_new: bool) -> JsonObject | None:
    services = current_step().services
    return await services.next_event(name, listener.bell, after=listener.seen, only_new=only_new)
