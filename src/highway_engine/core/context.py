"""`Context`: everything that a workflow can do, written once for every runtime."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property, partial
from random import Random
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, Unpack, overload
from uuid import UUID

from highway_engine.core.approvals import ApprovalRequest, Confirmation
from highway_engine.core.codecs import Codec, refuse_masked, result_codec
from highway_engine.core.codecs.with_msgspec import MsgspecCodec
from highway_engine.core.driver import ChildCall, Driver, Wait, shielded
from highway_engine.core.errors import (
    EventTimeout,
    Failure,
    InvalidInput,
    OutcomeUnknown,
    StepFailed,
)
from highway_engine.core.events import (
    ENGINE_PREFIX,
    LogEvent,
    Message,
    Payload,
    SnapshotTaken,
    StepResolved,
    UpdateReplied,
    inbox_name,
)
from highway_engine.core.fingerprints import fingerprint, with_bound_values
from highway_engine.core.flow import Limit
from highway_engine.core.limits import check_name
from highway_engine.core.parameters import dump_keywords, parameters_of
from highway_engine.core.pending_approval import PendingApproval, open_approval
from highway_engine.core.registry import Registry, WorkflowFunction
from highway_engine.core.runs import RunInfo
from highway_engine.core.step_limits import Bucket, limits_of_step
from highway_engine.core.steps import Retry, StepCall
from highway_engine.core.values import Json, JsonObject, decode, encode, restore
from highway_engine.core.variables import Variables

T = TypeVar("T")
Duration: TypeAlias = float | timedelta
IfUnknown: TypeAlias = Literal["wait", "raise"]

OPERATIONS_PER_SNAPSHOT = 200
TYPED_VALUES = "typed-values"
"""The patch that refuses values which 0.1.0 let pass, so that its runs go on."""


class StepOptions(TypedDict, total=False):
    kwargs: Mapping[str, Any] | None
    retry: Retry | None
    timeout: Duration | None
    repeatable: bool
    short: bool
    if_unknown: IfUnknown
    concurrency: Limit | Bucket | None
    rate: Limit | Bucket | None
    kind: str
    logged_input: Any


class Event:
    """A signal or an update that a workflow has taken from its inbox."""

    def __init__(self, ctx: "Context", message: Message) -> None:
        self._ctx = ctx
        self.message = message
        self.name = message.name
        self.payload = message.payload

    async def reply(self, result: Any) -> None:
        """Reply to the sender of an update. For a signal, this does nothing."""
        if self.message.wants_reply:
            self._ctx.log(UpdateReplied(self.message.id, result))


class Context:
    """A workflow's handle on its run.

    Workflow code runs again from the top after a crash, with each operation below answered from
    the log. So it must be deterministic: I/O belongs in steps. `asyncio.gather`, `TaskGroup`,
    `wait` and the like are safe to use.
    """

    def __init__(
        self, driver: Driver, run: RunInfo, seed: str, snapshot: SnapshotTaken, registry: Registry
    ) -> None:
        self.run = run
        self.registry = registry
        self.restored: Json = snapshot.state
        """The state given to the last `snapshot()`, or None."""
        self.last_message_id = snapshot.last_message_id if snapshot.operations else 0
        """The newest message that the run has taken. None if an older snapshot does not say."""
        self._driver = driver
        self._seed = seed
        self._started_at = None if snapshot.operations else driver.now()
        self._variables = Variables(snapshot.variables, driver.record, self._refuse_masked)
        self._first_operation = self._operations = snapshot.operations
        self._occurrences: dict[str, int] = {}

    @property
    def run_id(self) -> str:
        return self.run.id

    @property
    def runs_steps_itself(self) -> bool:
        """Whether steps run in this process, and can share objects with it. Not on Temporal."""
        return self._driver.runs_steps_itself

    @property
    def user_id(self) -> str | None:
        """The user whom the run is for, as its submitter said."""
        return self.run.user_id

    @property
    def context(self) -> JsonObject:
        """A copy of the submitter's `context`, which no model and no user's token is shown."""
        return self.run.identity.context

    @overload
    async def step(
        self,
        name: str,
        function: Callable[..., Any],
        *args: Any,
        result_type: type[T],
        **options: Unpack[StepOptions],
    ) -> T: ...

    @overload
    async def step(
        self,
        name: str,
        function: Callable[..., Awaitable[T]],
        *args: Any,
        **options: Unpack[StepOptions],
    ) -> T: ...

    @overload
    async def step(
        self,
        name: str,
        function: Callable[..., T],
        *args: Any,
        **options: Unpack[StepOptions],
    ) -> T: ...

    @overload
    async def step(
        self,
        name: str,
        function: Callable[..., Any],
        *args: Any,
        result_type: Any,
        **options: Unpack[StepOptions],
    ) -> Any: ...

    async def step(
        self,
        name: str,
        function: Callable[..., Any],
        *args: Any,
        kwargs: Mapping[str, Any] | None = None,
        result_type: Any = ...,
        retry: Retry | None = None,
        timeout: Duration | None = None,
        repeatable: bool = True,
        short: bool = False,
        if_unknown: IfUnknown = "wait",
        concurrency: Limit | Bucket | None = None,
        rate: Limit | Bucket | None = None,
        kind: str = "step",
        logged_input: Any = ...,
        **unknown: Any,
    ) -> Any:
        """Call `function(*args, **kwargs)` and record its result, so that it is never called again.

        The result comes back as `result_type`, or else as the function's annotation says.
        A step that a crash cuts off runs again, unless it is not `repeatable`. Then its outcome
        is unknown, and the run waits for an operator to resolve it, or raises OutcomeUnknown.
        Each attempt waits for room under `concurrency` and `rate`, before its timeout starts.
        Mark it `short` if it takes well under a second, and it costs less on Temporal.
        `kind` labels the step on the timeline. `logged_input` replaces the arguments there, and
        in replay's check that a result goes to the call that it was made for.
        """
        if unknown:
            option = next(iter(unknown))
            raise InvalidInput(
                f"ctx.step() has no option '{option}'. To pass it to the step's function, write "
                f'`kwargs={{"{option}": ...}}`.'
            )
        check_name("A step's name", name)
        if retry is not None and not isinstance(retry, Retry):
            raise InvalidInput(
                f"`retry` must be a Retry, such as Retry(attempts=3), not {retry!r}."
            )
        codec = result_codec(function, result_type)
        if codec and codec.refusal:
            self._refuse_result(f"Step '{name}'", codec)
        shown = args if logged_input is ... else logged_input
        if kwargs:
            function = partial(function, **kwargs)
            shown = (*args, dict(kwargs)) if logged_input is ... else shown
        seconds = None if timeout is None else _seconds(timeout)
        identity = with_bound_values(function, args) if logged_input is ... else logged_input
        digest = None if kind == "internal" else fingerprint(identity, self.run.id)
        limits = None
        if concurrency is not None or rate is not None:
            limits = limits_of_step(name, function, args, self.run, concurrency, rate)
        options = kind, retry, seconds, repeatable, digest
        while True:
            call = StepCall(self._next_id(name), name, function, args, shown, *options)
            call.result_type, call.limits, call.short = result_type, limits, short
            try:
                result = await self._driver.step(call)
            except OutcomeUnknown:
                if if_unknown == "raise":
                    raise
                resolution = await self.wait_for_resolution(call.id)
                if resolution.outcome == "retry":
                    continue
                result = _resolved_result(resolution)
            return self._load_result(f"step '{call.id}'", codec, result) if codec else result

    async def wait_for_resolution(self, step_id: str) -> StepResolved:
        """Wait until an operator says how a step with an unknown outcome really ended."""
        name = inbox_name(StepResolved.type, step_id)
        event = await self.wait_for_event(name, label=step_id)
        return event.message.read(StepResolved)

    async def wait_for_event(
        self,
        *names: str,
        also: Sequence[str] = (),
        timeout: Duration | None = None,
        label: str | None = None,
    ) -> Event:
        """Take the oldest signal or update with one of these names, waiting if there is none.

        Replay knows a wait by `names` alone, so a deploy may add to `also` under waiting runs.
        """
        if not names:
            raise InvalidInput("wait_for_event needs at least one event name.")
        for name in (*names, *also):
            if not name.startswith(ENGINE_PREFIX):  # or nobody could send what it waits for
                check_name("An event's name", name)
        wait_id = self._next_id("|".join(names))
        wait = Wait(wait_id, names, self._deadline(timeout), label, also=tuple(also))
        message = await self._driver.wait(wait)
        if message is None:
            raise EventTimeout(f"No event named {' or '.join(map(repr, names))} came in time.")
        self.last_message_id = max(self.last_message_id or 0, message.id)
        return Event(self, message)

    async def sleep(self, duration: Duration, *, label: str | None = None) -> None:
        await self._driver.wait(Wait(self._next_id("sleep"), (), self._deadline(duration), label))

    async def emit_event(self, name: str, payload: Any = None) -> None:
        """Add an event of your own to the run's log and its stream."""
        if self._driver.is_reserved(check_name("An event's name", name)):
            raise InvalidInput(f"'{name}' is one of the engine's event types. Choose another name.")
        event = LogEvent.custom(name, payload)
        self._refuse_masked(payload, event)
        self._driver.record(event)
        await self.update_now()  # a later timeout counts from when clients can see the event

    def log(self, payload: Payload) -> None:
        """Add one of the engine's events to the log. For building blocks such as the agent loop."""
        self._driver.record(LogEvent.new(payload))

    def set_variable(self, name: str, value: Any, *, public: bool = False) -> None:
        """Keep a copy of a value where clients can query it. It survives snapshots.

        A token that reads only the conversation sees the value only if it is `public`.
        """
        self._variables.set(name, value, public=bool(public))

    def append_variable(self, name: str, item: Any) -> None:
        """Add to a list. Only the item is logged, so a growing list is stored once."""
        self._variables.append(name, item)

    def get_variable(self, name: str, default: Any = None) -> Json:
        return self._variables.get(name, default)

    async def child(self, workflow: WorkflowFunction | str, /, **inputs: Any) -> Json:
        """Run another workflow as a run of its own, and return its result."""
        is_python = not isinstance(workflow, str)
        name = workflow if isinstance(workflow, str) else self._name_of(workflow)
        codec = result_codec(workflow) if callable(workflow) else None
        if codec and codec.refusal:
            self._refuse_result(f"Workflow '{name}'", codec)
        call = ChildCall(self._next_id(name), name, self._child_inputs(workflow, inputs), is_python)
        result = await self._driver.child(call)
        return self._load_result(f"workflow '{name}'", codec, result) if codec else result

    async def request_approval(
        self,
        title: str,
        data: Json = None,
        *,
        description: str = "",
        arguments_schema: JsonObject | None = None,
        timeout: Duration | None = None,
        alias: str | None = None,
        role: str | None = None,
        confirmation: Confirmation | None = None,
    ) -> PendingApproval:
        """Put a request in the tenant's approvals inbox. Await `.decision()` for the answer.

        The timeout counts from when the request is visible. With `role`, only a token that has that
        role can decide. `confirmation` is for the agent loop.
        """
        alias = None if alias is None else check_name("An approval's key", alias)
        role = None if role is None else check_name("A role", role)
        request = ApprovalRequest(
            title, description, data, arguments_schema, None, alias, confirmation, role
        )
        opening = asyncio.create_task(self._open_request(request, timeout, self._deadline(timeout)))
        try:
            # An interrupted request could still be stored, and stay open with nobody waiting.
            return await asyncio.shield(opening)
        except asyncio.CancelledError:
            with shielded(), suppress(StepFailed):  # it was never opened
                await (await opening).abandon()
            raise

    def now(self) -> datetime:
        """The time, in UTC, of the last outcome that the workflow received."""
        return self._driver.now()

    @property
    def is_replaying(self) -> bool:
        """Whether this code has run before. Only for what the run ignores, such as a `print`."""
        return self._driver.is_replaying

    async def update_now(self) -> None:
        """Bring `now()` up to date if it is still the run's start, which may be long ago."""
        if self.now() == self._started_at and self.patched("time-from-first-worker"):
            await self.sleep(0)
            self._started_at = None  # in a fork, `now()` does not advance over the copied events

    @cached_property
    def random(self) -> Random:
        """Random numbers that repeat on replay. Not for secrets."""
        return Random(f"{self._seed}:{self._first_operation}")

    def uuid(self) -> UUID:
        return UUID(int=self.random.getrandbits(128), version=4)

    def patched(self, name: str) -> bool:
        """True, unless the run passed this point under code that did not have this call."""
        return self._driver.patched(check_name("A patch's name", name))

    def keep_patch_marker(self, name: str) -> None:
        """Call this where `patched(name)` was called, once you have deleted the old branch.

        The native runtime ignores a marker that the code no longer asks for, but Temporal
        refuses to replay a history that holds one.
        """
        self.patched(name)

    @property
    def snapshot_due(self) -> bool:
        return self._operations - self._first_operation >= OPERATIONS_PER_SNAPSHOT

    async def snapshot(self, state: Any = None) -> None:
        """Call the workflow again with `ctx.restored` set, so that replay can begin here.

        The run keeps its id, log, inputs, variables and inbox. Running steps are cancelled.
        Approvals stay open, and children keep running until the run ends.
        """
        text = encode([state, self._variables.as_json()])  # one event must hold them both
        refuse_masked(state, text)
        state, variables = decode(text)
        snapshot = SnapshotTaken(state, variables, self._operations + 1, self.last_message_id)
        await self._driver.restart(snapshot)

    async def _open_request(
        self, request: ApprovalRequest, timeout: Duration | None, deadline: datetime | None
    ) -> PendingApproval:
        """A decision holds only for what the person was shown, so replay accepts nothing else."""
        name, shown = "request_approval", {"title": request.title, "data": request.approval_data}
        args = request, None if timeout is None else _seconds(timeout)
        call = StepCall(self._next_id(name), name, open_approval, args, shown, "internal")
        call.fingerprint, call.is_exact = fingerprint(shown, self.run.id), True
        opened = await self._driver.step(call)
        if isinstance(opened, str):  # logged by 0.1.0, which counted from the run's last outcome
            return PendingApproval(self, opened, deadline)
        return PendingApproval(self, opened["key"], restore(opened["expires_at"], datetime | None))

    def _refuse_result(self, what: str, codec: Codec) -> None:
        if self.patched(TYPED_VALUES):
            raise InvalidInput(
                f"{what} was not run, since its result would not come back as it is: "
                f"{codec.refusal}."
            )

    def _refuse_masked(self, value: Any, event: LogEvent) -> None:
        try:
            refuse_masked(value, event.data)
        except InvalidInput:
            if self.patched(TYPED_VALUES):
                raise

    def _load_result(self, what: str, codec: Codec, result: Json) -> Any:
        try:
            return codec.load(result)
        except InvalidInput as error:
            if not self.patched(TYPED_VALUES):  # 0.1.0 stored it without Pydantic's constraints
                with suppress(InvalidInput):
                    return MsgspecCodec(codec.annotation).load(result)
            raise InvalidInput(f"The result of {what} does not fit {codec.name}: {error}") from None

    def _child_inputs(self, child: WorkflowFunction | str, inputs: dict[str, Any]) -> JsonObject:
        if callable(child):
            try:
                inputs = dump_keywords(parameters_of(child, skip=1), inputs)
            except InvalidInput:
                if self.patched(TYPED_VALUES):
                    raise
        stored: JsonObject = decode(encode(inputs))
        return stored

    def _name_of(self, child: WorkflowFunction) -> str:
        try:
            return self.registry.name_of(child)
        except InvalidInput:
            if self.patched("child-by-identity"):
                raise
            return child.__name__  # 0.1.0 looked children up by name, and the log has this one

    def _next_id(self, name: str) -> str:
        self._operations += 1
        occurrence = self._occurrences.get(name, self._first_operation) + 1
        self._occurrences[name] = occurrence
        return f"{name}:{occurrence}"

    def _deadline(self, timeout: Duration | None) -> datetime | None:
        return None if timeout is None else self.now() + timedelta(seconds=_seconds(timeout))


def _resolved_result(resolution: StepResolved) -> Json:
    if resolution.outcome == "completed":
        return resolution.output
    message = resolution.comment or "An operator found that the step failed."
    failure = Failure(code="resolved_as_failed", type="StepFailed", message=message)
    raise StepFailed(failure, resolution.step_id)


def _seconds(duration: Duration) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration
