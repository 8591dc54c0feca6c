"""Step results that a fork or a retry may reuse, although it asks an earlier approval again.

A different decision may lead to different calls, so only a call with the same input gets a result.
"""

from collections.abc import Iterable

from highway_engine.core.events import LogEvent, ResultKept, WorkflowForked
from highway_engine.core.fingerprints import fingerprint
from highway_engine.core.steps import StepCall


class KeptResults:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._by_step: dict[str, ResultKept] = {}

    def load(self, events: Iterable[LogEvent]) -> None:
        for event in events:
            if event.type == WorkflowForked.type:
                self._by_step.clear()  # those were kept for an earlier fork
            elif kept := event.read_if(ResultKept):
                self._by_step[kept.step_id] = kept

    def take(self, call: StepCall) -> LogEvent | None:
        if kept := self._by_step.pop(call.id, None):
            shown = fingerprint(call.input, self._run_id)  # a log of format 1 has only the input
            if kept.fingerprint in (call.fingerprint, shown):
                return call.completed(kept.output)
        return None
