"""Keeps a run's steps that have a limit from starting until they hold a permit.

That is before `step_started`. So a wait uses up no time-out, and a crash during it leaves nothing
in doubt.
"""

from collections.abc import Callable
from functools import partial

from highway_engine.core.steps import StepCall
from highway_engine.runtimes.native.journal import NativeJournal
from highway_engine.store.coordination.permits import Answer, Permits


class RunPermits:
    def __init__(
        self, permits: Permits, run_id: str, journal: NativeJournal, on_grant: Callable[[str], None]
    ) -> None:
        self._permits = permits
        self._run_id = run_id
        self._journal = journal
        self._on_grant = on_grant
        self._asking: set[str] = set()
        self._waiting: set[str] = set()
        self._held: set[str] = set()

    @property
    def is_asking(self) -> bool:
        return bool(self._asking)

    def may_start(self, call: StepCall) -> bool:
        """If not, this asks for a permit."""
        if call.id in self._held:
            return True
        self._asking.add(call.id)
        self._journal.after_piggyback(partial(self._ask, call))  # a rate gives nothing back
        return False

    def take_call(self, step_id: str) -> bool:
        """Whether the step was waiting. It should then ask again."""
        is_waiting = step_id in self._waiting
        self._waiting.discard(step_id)
        return is_waiting

    def knows(self, step_id: str) -> bool:
        return step_id in self._asking or step_id in self._waiting or step_id in self._held

    def note_start(self, call: StepCall) -> None:
        self._permits.note_start(self._run_id, call)

    def release(self, step_id: str) -> None:
        for steps in self._asking, self._waiting, self._held:
            steps.discard(step_id)
        self._permits.release(self._run_id, step_id)

    def give_back(self, step_id: str) -> None:
        if step_id in self._held or step_id in self._asking:
            self._held.discard(step_id)
            self._asking.discard(step_id)
            self._permits.give_back(self._run_id, step_id)

    def give_back_all(self) -> None:
        for step_id in self._held | self._asking:
            self.give_back(step_id)
        self._waiting.clear()

    def _ask(self, call: StepCall) -> None:
        assert call.limits
        if call.id in self._asking:
            self._permits.ask(self._run_id, call.id, call.limits, partial(self._on_answer, call))

    def _on_answer(self, call: StepCall, answer: Answer) -> None:
        self._asking.remove(call.id)
        if answer == "granted":
            self._held.add(call.id)
            self._on_grant(call.id)
        else:
            self._waiting.add(call.id)
            if answer == "queued":
                self._journal.add(call.queued())
        self._journal.wake_owner()
