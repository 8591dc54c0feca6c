"""A log's steps, approvals and children, and where in it each began and ended."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import Self

from highway_engine.core.errors import Interrupted, StepTimeout
from highway_engine.core.events import EventType, LogEvent
from highway_engine.core.fingerprints import fingerprint
from highway_engine.core.values import Json, JsonObject
from highway_engine.store.log.reader import LogReader

NEVER = inf

_TYPES = (
    EventType.STEP_STARTED,
    EventType.STEP_COMPLETED,
    EventType.STEP_FAILED,
    EventType.STEP_CANCELLED,
    EventType.STEP_RESOLVED,
    EventType.CHILD_STARTED,
    EventType.CHILD_ENDED,
    EventType.APPROVAL_REQUESTED,
    EventType.APPROVAL_RESOLVED,
    EventType.WAIT_COMPLETED,
    EventType.WORKFLOW_FORKED,
    EventType.RESULT_KEPT,
    EventType.SNAPSHOT_TAKEN,
)


@dataclass(eq=False)
class Step:
    id: str
    name: str
    kind: str
    repeatable: bool
    arguments: Json
    """Of an agent's tool call."""
    fingerprint: str
    began: int
    last_began: int
    ended: float = NEVER
    error_code: str | None = None
    cancelled: float = NEVER
    has_output: bool = False

    @property
    def acts(self) -> bool:
        """It is the workflow's own step, or starts a child."""
        return self.kind != "internal" or self.starts_child

    @property
    def starts_child(self) -> bool:
        return self.kind == "internal" and not self.repeatable

    @property
    def completed(self) -> bool:
        return self.ended < NEVER and self.error_code is None

    @property
    def failed(self) -> bool:
        return self.error_code not in (None, Interrupted.code)

    @property
    def may_have_acted(self) -> bool:
        surely_failed = self.failed and self.error_code != StepTimeout.code
        return self.acts and not (self.repeatable and surely_failed)


@dataclass(eq=False)
class Request:
    """An approval."""

    event: LogEvent
    asked: JsonObject
    decision: JsonObject = field(default_factory=dict)
    decided: float = NEVER
    taken: float = NEVER
    """When the workflow took the decision from its inbox."""

    @property
    def approved(self) -> bool:
        return self.decision.get("status") == "approved"


class Outline:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.steps: dict[str, Step] = {}
        self.requests: dict[str, Request] = {}
        self.second_chances: dict[int, Step] = {}
        """Where an operator had a step with an unknown outcome run again."""
        self.kept: list[str] = []
        """The names of steps whose results came from the run that this one is a copy of."""
        self._actions: list[Step] = []
        self._snapshots: list[int] = []
        self._own_keys: set[str] = set()
        self._forks: list[tuple[int, str]] = []
        self._children: list[tuple[int, int]] = []
        self._decisions: dict[int, Request] = {}

    @classmethod
    async def read(cls, events: LogReader, run_id: str) -> Self:
        outline = cls(run_id)
        async for event in events.scan(run_id, types=_TYPES):
            outline._note(event, event.payload)
        outline.requests = {  # a root's log also shows those of its descendants
            key: request for key, request in outline.requests.items() if key in outline._own_keys
        }
        outline._actions = [step for step in outline.steps.values() if step.acts]
        return outline

    def writer_before(self, seq: int) -> str:
        """The run in which the events just before this one were made, as they may be copies."""
        return next((writer for at, writer in self._forks if at >= seq), self.run_id)

    def next_snapshot(self, after: float) -> float:
        return next((seq for seq in self._snapshots if seq >= after), NEVER)

    def has_open_child(self, at: float) -> bool:
        return sum(change for seq, change in self._children if seq < at) > 0

    def actions(self, after: float = 0) -> Iterator[Step]:
        first = bisect(self._actions, after, key=lambda step: step.began)
        return (self._actions[index] for index in range(first, len(self._actions)))

    def _note(self, event: LogEvent, payload: JsonObject) -> None:
        match event.type:
            case EventType.STEP_STARTED:
                step = self.steps.setdefault(payload["step_id"], self._step_of(event, payload))
                step.last_began, step.ended, step.error_code = event.seq, NEVER, None
            case EventType.STEP_COMPLETED | EventType.STEP_FAILED:
                if (ended := self.steps.get(payload["step_id"])) and not payload.get("retry_at"):
                    ended.ended, ended.error_code = event.seq, payload.get("error", {}).get("code")
                    ended.has_output = payload.get("output") is not None
                if ended and not ended.acts and ended.name == "request_approval":
                    filed = payload.get("output", "")  # in format 1, only the key
                    self._own_keys.add(filed["key"] if isinstance(filed, dict) else filed)
            case EventType.STEP_CANCELLED if payload["step_id"] in self.steps:
                self.steps[payload["step_id"]].cancelled = event.seq
            case EventType.STEP_RESOLVED if payload["step_id"] in self.steps:
                if payload["outcome"] == "retry":
                    self.second_chances[event.seq] = self.steps[payload["step_id"]]
            case EventType.CHILD_STARTED | EventType.CHILD_ENDED:
                self._children.append((event.seq, -1 if event.is_message else 1))
            case EventType.APPROVAL_REQUESTED:
                self.requests[payload["approval_key"]] = Request(event, payload)
            case EventType.APPROVAL_RESOLVED:
                if request := self.requests.get(payload["approval_key"]):
                    request.decision, request.decided = payload, event.seq
                    self._decisions[event.seq] = request
            case EventType.WAIT_COMPLETED:
                if request := self._decisions.get(payload["message_seq"]):
                    request.taken = event.seq
            case EventType.WORKFLOW_FORKED:
                self._forks.append((event.seq, payload.get("written_in") or payload["run_id"]))
            case EventType.RESULT_KEPT:
                self.kept.append(payload["name"])
            case EventType.SNAPSHOT_TAKEN:
                self._snapshots.append(event.seq)

    def _step_of(self, started: LogEvent, payload: JsonObject) -> Step:
        step_id, name, kind, shown = (payload[key] for key in ("step_id", "name", "kind", "input"))
        starts_child = kind == "internal" and step_id.endswith("/start")
        return Step(
            step_id,
            name,
            kind,
            payload.get("repeatable", not starts_child),
            shown.get("arguments") if kind == "tool" and isinstance(shown, dict) else None,
            payload.get("fingerprint") or fingerprint(shown, self.run_id),  # format 1 has none
            started.seq,
            started.seq,
        )
