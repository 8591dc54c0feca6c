"""A log's steps, approvals and children, and the `seq` at which each began and ended."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import Self

from highway_engine.core.errors import Interrupted, StepTimeout
from highway_engine.core.events import (
    ApprovalRequested,
    ApprovalResolved,
    AttemptFailed,
    ChildEnded,
    ChildStarted,
    LogEvent,
    ResultKept,
    SnapshotTaken,
    StepCancelled,
    StepCompleted,
    StepEvent,
    StepResolved,
    StepStarted,
    WaitCompleted,
    WorkflowForked,
)
from highway_engine.core.fingerprints import fingerprint
from highway_engine.core.step_state import StepState
from highway_engine.core.values import Json
from highway_engine.store.log.reader import LogReader

NEVER = inf

_PAYLOADS = (
    *(StepStarted, StepCompleted, AttemptFailed, StepCancelled, StepResolved, ResultKept),
    *(ChildStarted, ChildEnded, ApprovalRequested, ApprovalResolved, WaitCompleted),
    *(WorkflowForked, SnapshotTaken),
)


@dataclass(eq=False)
class LoggedStep:
    id: str
    name: str
    kind: str
    repeatable: bool
    arguments: Json
    """Set if the step is an agent's tool call."""
    fingerprint: str
    began: int
    last_began: int
    ended: float = NEVER
    """Where it completed or failed for the last time."""
    cancelled: float = NEVER
    has_output: bool = False
    state: StepState = field(default_factory=StepState)

    @property
    def error_code(self) -> str | None:
        return self.state.error["code"] if self.state.error and self.ended < NEVER else None

    @property
    def is_action(self) -> bool:
        """Whether the workflow's code asked for it, unlike the engine's own steps."""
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
        return self.is_action and not (self.repeatable and surely_failed)


@dataclass(eq=False)
class LoggedApproval:
    event: LogEvent
    request: ApprovalRequested
    decision: ApprovalResolved | None = None
    decided: float = NEVER
    taken: float = NEVER
    """When the workflow took the decision from its inbox."""

    @property
    def approved(self) -> bool:
        return self.decision is not None and self.decision.approved


class LogOutline:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.steps: dict[str, LoggedStep] = {}
        self.approvals: dict[str, LoggedApproval] = {}
        self.operator_retries: dict[int, LoggedStep] = {}
        """By `seq`, the steps with an unknown outcome that an operator chose to run again."""
        self.kept_results: list[str] = []
        """The names of steps whose results were kept from the run that this one was copied from."""
        self._actions: list[LoggedStep] = []
        self._snapshots: list[int] = []
        self._own_keys: set[str] = set()
        self._forks: list[tuple[int, str]] = []
        self._children: list[tuple[int, int]] = []
        self._decisions: dict[int, LoggedApproval] = {}

    @classmethod
    async def read(cls, reader: LogReader, run_id: str) -> Self:
        outline = cls(run_id)
        async for event in reader.scan(run_id, types=[each.type for each in _PAYLOADS]):
            outline._apply(event)
        outline.approvals = {  # a root's log also shows those of its descendants
            key: each for key, each in outline.approvals.items() if key in outline._own_keys
        }
        outline._actions = [step for step in outline.steps.values() if step.is_action]
        return outline

    def writer_before(self, seq: int) -> str:
        """The run that first wrote the events just before `seq`, which may be copies here."""
        return next((writer for at, writer in self._forks if at >= seq), self.run_id)

    def next_snapshot(self, after: float) -> float:
        return next((seq for seq in self._snapshots if seq >= after), NEVER)

    def has_open_child(self, at: float) -> bool:
        return sum(change for seq, change in self._children if seq < at) > 0

    def actions(self, after: float = 0) -> Iterator[LoggedStep]:
        """The steps that are actions and began after this `seq`, in order."""
        first = bisect(self._actions, after, key=lambda step: step.began)
        return (self._actions[index] for index in range(first, len(self._actions)))

    def _apply(self, event: LogEvent) -> None:
        match payload := event.read_if(*_PAYLOADS):
            case StepStarted():
                step = self.steps.setdefault(payload.step_id, self._step_of(payload, event.seq))
                step.state.apply(event)
                step.last_began, step.ended = event.seq, NEVER
            case StepEvent(step_id) if step_id in self.steps:
                self._apply_to_step(self.steps[step_id], event, payload)
            case ChildStarted() | ChildEnded():
                self._children.append((event.seq, -1 if event.is_message else 1))
            case ApprovalRequested():
                self.approvals[payload.approval_key] = LoggedApproval(event, payload)
            case ApprovalResolved() if approval := self.approvals.get(payload.approval_key):
                approval.decision, approval.decided = payload, event.seq
                self._decisions[event.seq] = approval
            case WaitCompleted(message_seq=int(seq)) if seq in self._decisions:
                self._decisions[seq].taken = event.seq
            case WorkflowForked():
                self._forks.append((event.seq, payload.written_in or payload.run_id))
            case ResultKept():
                self.kept_results.append(payload.name)
            case SnapshotTaken():
                self._snapshots.append(event.seq)

    def _apply_to_step(self, step: LoggedStep, event: LogEvent, payload: StepEvent) -> None:
        step.state.apply(event)
        match payload:
            case StepCompleted(output=output):
                step.ended, step.has_output = event.seq, output is not None
                if not step.is_action and step.name == "request_approval":
                    # Older logs have only the key.
                    self._own_keys.add(output["key"] if isinstance(output, dict) else output)
            case AttemptFailed() if step.state.ended_as:
                step.ended, step.has_output = event.seq, False
            case StepCancelled():
                step.cancelled = event.seq
            case StepResolved(outcome="retry"):
                self.operator_retries[event.seq] = step

    def _step_of(self, started: StepStarted, seq: int) -> LoggedStep:
        kind, shown = started.kind, started.input
        starts_child = kind == "internal" and started.step_id.endswith("/start")
        return LoggedStep(
            started.step_id,
            started.name,
            kind,
            started.repeatable and not starts_child,
            shown.get("arguments") if kind == "tool" and isinstance(shown, dict) else None,
            started.fingerprint or fingerprint(shown, self.run_id),  # 0.1.0 logged none
            seq,
            seq,
        )
