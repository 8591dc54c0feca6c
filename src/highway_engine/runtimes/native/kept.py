"""Results that a fork or a retry keeps for steps that lie after an approval which it asks again.

Another decision may lead to other calls, so a result goes only to a call with the same input.
"""

from collections.abc import Iterable

from highway_engine.core.events import LogEvent, ResultKept, WorkflowForked
from highway_engine.core.fingerprints import fingerprint
from highway_engine.core.steps import StepCall


class KeptResults:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._by_step: dict[str, ResultKept] = {}

    def load(self, journal: Iterable[LogEvent]) -> None:
        for event in journal:
            if event.type == WorkflowForked.type:
                self._by_step.clear()  # those were an earlier copy's
            elif kept := event.read_if(ResultKept):
                self._by_step[kept.step_id] = kept

    def take(self, call: StepCall) -> LogEvent | None:
        if kept := self._by_step.pop(call.id, None):
            shown = fingerprint(call.input, self._run_id)  # all that a log of format 1 can tell
            if kept.fingerprint in (call.fingerprint, shown):
                return call.completed(kept.output)
        return None
