"""The names and values that travel through Temporal, as plain JSON that its UI can show.

Histories store them, so none may change: not the signal and activity names, not the payload kinds
in `_KINDS`, and not a field's name in JSON, which `field(name=...)` pins where Python's differs.
"""

import math
import zlib
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any, Self

import msgspec
from msgspec import field
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue, RetryPolicy
from temporalio.converter import DefaultPayloadConverter, PayloadConverter
from temporalio.workflow import ActivityConfig, LocalActivityConfig

from highway_engine.core.events import LogEvent
from highway_engine.core.runs import RunInfo, Status
from highway_engine.core.step_limits import StepLimits
from highway_engine.core.step_state import StepState
from highway_engine.core.steps import Retry, StepCall
from highway_engine.core.values import Json

RUNTIME = "temporal"

DELIVER = "$deliver"
OPEN, RECORD, SEND, CANCEL = "$open", "$record", "$send", "$cancel"

WITH_LOCAL_ACTIVITIES = 1
"""The first `ContinueState.version` whose workflows use local activities. 0.1.0 had 0."""

_FOR_EVER = timedelta(days=3650)
LOCAL_ACTIVITY = LocalActivityConfig(
    start_to_close_timeout=_FOR_EVER, retry_policy=RetryPolicy(maximum_attempts=1)
)

_NULL = msgspec.Raw(b"null")


def activity_options(heartbeat_timeout: timedelta) -> ActivityConfig:
    """Temporal tries an activity again only when its worker was lost.

    A step's own failures, retry policy and time-out are the engine's, as on the native runtime.
    """
    return ActivityConfig(
        start_to_close_timeout=_FOR_EVER,
        heartbeat_timeout=heartbeat_timeout,
        retry_policy=RetryPolicy(timedelta(seconds=0.1), maximum_interval=timedelta(seconds=10)),
    )


def label(name: str) -> str:
    """Shorten a name to fit Temporal's limit of 1,000 bytes, keeping different names distinct."""
    return name if len(name) <= 250 else f"{zlib.crc32(name.encode()):08x}{name[-240:]}"


def _finite(amount: float) -> float:
    """JSON has no infinity."""
    return min(amount, 1e15)


class WireEvent(msgspec.Struct, omit_defaults=True):
    """A `LogEvent` whose payload is embedded as JSON."""

    type: str
    payload: msgspec.Raw
    at: datetime
    name: str | None = None
    seq: int = 0

    @classmethod
    def of(cls, event: LogEvent) -> Self:
        return cls(event.type, msgspec.Raw(event.data), event.at, event.name, event.seq)

    @property
    def event(self) -> LogEvent:
        return LogEvent(self.type, bytes(self.payload), self.at, self.name, self.seq)


class LogSlice(msgspec.Struct, omit_defaults=True):
    """Events for the workflow to read. All are committed, but for an outcome with no `seq`."""

    run: RunInfo
    wire_events: list[WireEvent] = field(name="lines")
    definition: msgspec.Raw = _NULL
    sent_at: datetime | None = None
    """Of a delivery. It sets the workflow's clock."""
    payload_digest: str | None = None
    """Of the attempt's request, if that is to be dropped as the outcome is written."""

    @classmethod
    def of(cls, run: RunInfo, events: list[LogEvent], definition: Json = None) -> Self:
        return cls(
            run, [WireEvent.of(e) for e in events], msgspec.Raw(msgspec.json.encode(definition))
        )

    @property
    def events(self) -> list[LogEvent]:
        return [each.event for each in self.wire_events]


class EventRef(msgspec.Struct, array_like=True, frozen=True, order=True):
    """An event that the workflow relies on. Activities check that no failover has lost it."""

    seq: int
    at: datetime


class ContinueState(msgspec.Struct):
    """A workflow's argument, which it passes on to continue as new. The snapshot is in the log."""

    batch: int = 0
    """The number of the last batch of events."""
    read: int = 0
    """The last event that was delivered."""
    unread: list[int] = []
    """The messages up to that event that no wait has consumed."""
    paused: bool = False
    cancel_reason: str | None = None
    read_at: datetime | None = None
    """The latest time of any event that was delivered."""
    seen: list[EventRef] = []
    version: int = 0
    """Which activities the engine's own code asks for. One history keeps one version."""


class StepProgress(msgspec.Struct, frozen=True, omit_defaults=True):
    """A step's options, and the state that its events in the log have brought it to."""

    id: str
    name: str
    kind: str
    retry: Retry | None
    timeout: float | None
    repeatable: bool
    attempts: int = 0
    failures: int = 0
    under_way: bool = False
    fingerprint: str | None = None
    cause: int = 0

    @classmethod
    def of(cls, call: StepCall) -> Self:
        retry, timeout = call.retry, call.timeout
        if retry:
            delay, backoff, longest = map(_finite, (retry.delay, retry.backoff, retry.max_delay))
            attempts = math.ceil(_finite(retry.attempts))
            retry = Retry(attempts, delay, backoff, longest, bool(retry.waits_out_outages))
        timeout = timeout and _finite(timeout)
        policy = str(call.kind), retry, timeout, bool(call.repeatable)
        return cls(call.id, call.name, *policy, fingerprint=call.fingerprint, cause=call.cause)

    def call(self, function: Callable[..., Any] = object, input: Json = None) -> StepCall:
        policy = self.kind, self.retry, self.timeout, self.repeatable
        return StepCall(
            self.id, self.name, function, (), input, *policy, self.fingerprint, cause=self.cause
        )

    @property
    def first_key(self) -> str:
        return f"step:{self.id}#1"

    @property
    def next_key(self) -> str:
        """The key of the step's next event. Whoever writes it first decides what happens."""
        return f"step:{self.id}#{self.attempts + self.failures + 1}"

    def after(self, event: LogEvent) -> Self | None:
        """The step once this event is in the log, or None if it is the step's last."""
        state = StepState(self.attempts, self.failures)
        state.apply(event)
        if state.ended_as:
            return None
        return msgspec.structs.replace(
            self, attempts=state.attempts, failures=state.failures, under_way=state.under_way
        )


class Invocation(msgspec.Struct):
    """A step's function, as `module:name`, and its arguments."""

    function: str
    args: msgspec.Raw
    shown: msgspec.Raw
    """What the log shows as the input."""
    is_private: bool
    """The workflow keeps the arguments out of the log, so they stay out of Temporal too."""
    fields: msgspec.Raw = _NULL
    """If the function is a callable dataclass, `function` names its class."""
    version: int = 0
    """The sender's `calls.ENGINE_CALLS_VERSION`."""
    variables: dict[str, Json] = {}
    """The caller's context variables, by `module:name`."""
    keywords: msgspec.Raw = _NULL
    result_type: Json = None
    """The type that the caller gave in place of the function's annotation. See `annotations`."""


class AttemptRequest(msgspec.Struct, omit_defaults=True):
    run: RunInfo
    step: StepProgress
    invocation: Invocation | None = None
    payload_digest: str | None = field(default=None, name="parcel")
    """Set if the invocation is in the payload store, where it stays until the attempt ends."""
    is_local: bool = False
    read: int | None = None
    """If set, the step does not start after a pause or a cancel that lies beyond this event."""
    follows_local: bool = False
    """A local activity has had the first try."""
    takes_outcome: bool = False
    """The workflow can log the step's outcome, in one commit with what follows from it."""
    limits: StepLimits | None = None


class Outcome(msgspec.Struct, omit_defaults=True):
    """A step's last event, which its activity has left for the workflow to log."""

    key: str
    wire_event: WireEvent
    payload_digest: str | None = None


class StatusUpdate(msgspec.Struct):
    status: Status
    current_step: str | None = None


class EventBatch(msgspec.Struct):
    """What a workflow has added to its journal between two activities."""

    number: int
    cancelled: list[StepProgress]
    wire_events: list[WireEvent] = field(name="lines")
    freed: int = field(name="taken")
    """How many slots of the inbox it frees, by consuming messages."""
    state: StatusUpdate = field(name="standing")
    outcomes: list[Outcome] = []
    read: int = 0
    """The last event that was delivered, which the relay therefore need not send again."""


class WriteRequest(msgspec.Struct):
    run: RunInfo
    batches: list[EventBatch]
    seen: list[EventRef] = []
    number: int | None = None
    """Of the batch that was sealed for this very activity, if its events have repeatable times."""
    is_local: bool = False
    task: int | None = None
    """Grows with each workflow task of the run."""


class SendRequest(msgspec.Struct):
    """A signal or an update that was sent with Temporal's own tools."""

    run: RunInfo
    kind: str
    name: str
    payload: Json
    key: str


class VariableRef(msgspec.Struct):
    """The answer to a query, as the workflow gives it. The codec puts the value in its place."""

    run_id: str
    variable: str


class LogSliceRef(msgspec.Struct):
    """Stands for a large LogSlice. It points into the log, since replay must read it again."""

    run: RunInfo
    seqs: list[int]
    has_definition: bool
    sent_at: datetime | None = None


class WriteRequestRef(msgspec.Struct):
    """Stands for a large WriteRequest in the payload store. Replay does not need it."""

    run: RunInfo
    digest: str


_KINDS: dict[bytes, type[msgspec.Struct]] = {
    b"Excerpt": LogSlice,
    b"Seen": EventRef,
    b"Carry": ContinueState,
    b"Attempt": AttemptRequest,
    b"Batches": WriteRequest,
    b"Sent": SendRequest,
    b"Lookup": VariableRef,
    b"InLog": LogSliceRef,
    b"InParcel": WriteRequestRef,
}
_KIND_NAMES = {kind: name for name, kind in _KINDS.items()}
_plain = DefaultPayloadConverter()


def json_payload(value: Any, **metadata: bytes) -> Payload:
    return Payload(
        metadata={"encoding": b"json/plain", **metadata}, data=msgspec.json.encode(value)
    )


def to_payload(value: Any) -> Payload:
    if name := _KIND_NAMES.get(type(value)):
        return json_payload(value, kind=name)
    return _plain.to_payload(value)


def value_of(payload: Payload) -> Any:
    """One of the types above, or None for any other payload."""
    kind = _KINDS.get(payload.metadata.get("kind", b""))
    return msgspec.json.decode(payload.data, type=kind) if kind else None


def from_payload(payload: Payload, hint: type | None = None) -> Any:
    if hint is not RawValue and (value := value_of(payload)):
        return value
    return _plain.from_payloads([payload], [hint] if hint else None)[0]


class Converter(PayloadConverter):
    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        return [to_payload(value) for value in values]

    def from_payloads(
        self, payloads: Sequence[Payload], type_hints: list[type] | None = None
    ) -> list[Any]:
        hints = dict(enumerate(type_hints or []))
        return [from_payload(payload, hints.get(n)) for n, payload in enumerate(payloads)]
