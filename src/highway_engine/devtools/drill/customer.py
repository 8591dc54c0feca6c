"""One customer, who books a flight through the public API with the ordinary client."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from random import Random
from typing import TypeVar

from highway_engine.client import Client
from highway_engine.client.errors import WaitTimeout
from highway_engine.core.errors import Conflict, EngineError, NotFound
from highway_engine.core.events import StepCompleted, StreamReset
from highway_engine.core.runs import FINAL_STATUSES, Status
from highway_engine.core.values import JsonObject
from highway_engine.devtools.drill import audit
from highway_engine.devtools.drill.plan import Kind
from highway_engine.devtools.drill.report import Report, Violation
from highway_engine.devtools.drill.services import BOOK, FakeServices, definition
from highway_engine.devtools.drill.shared_state import SharedState

T = TypeVar("T")

TIMEOUT_SECONDS = 180
_POLL_SECONDS = 2


class ScriptBroken(EngineError):
    """The conversation cannot go on as its script says."""


@dataclass(frozen=True)
class SiteContext:
    """What the conversations of a site share with its faults."""

    client: Client
    services: FakeServices
    shared: SharedState
    report: Report


class Customer:
    """Has one conversation. `slot` is its index among the customers who talk at once."""

    def __init__(self, slot: int, number: int, seed: int, context: SiteContext) -> None:
        self._slot = slot
        self._random = Random(f"{seed}:{number}")
        self._flight = f"HW{number}"
        self._client = context.client
        self._services = context.services
        self._shared = context.shared
        self._report = context.report
        self._observed = audit.Observed()
        self._began_at = time.time()
        self._run_id = ""
        self._may_end_as = {Status.COMPLETED}

    def run(self) -> None:
        """Play the script, then audit the log."""
        try:
            workflow = self._random.choice(("drill_chat", definition(self._services.url)))
            self._run_id = self._client.submit(workflow)["workflow_run_id"]
            watcher = threading.Thread(target=self._watch, daemon=True)
            watcher.start()
            self._talk_to_the_end()
            watcher.join(TIMEOUT_SECONDS)
            if audit.has_streamed_a_lost_end(self._observed):
                self._observed.streamed.clear()
                self._watch()
            self._audit()
        except EngineError as error:
            never_began = any(event["seq"] == 1 for event in self._observed.lost)
            if not (never_began and isinstance(error, NotFound)):
                self._violate(Violation.UNFINISHED, str(error))
        self._report.count("conversations")

    def _talk_to_the_end(self) -> None:
        """After a failover has lost events, the script may fail. The chat must still end."""
        script = self._talk
        while True:
            try:
                script()
            except EngineError:
                if not self._has_lost_a_tail():
                    raise
            else:
                if not self._has_lost_a_tail():
                    return
            script = self._leave

    def _has_lost_a_tail(self) -> bool:
        with self._shared.lagging:
            lost = self._shared.lost.pop(self._run_id, [])
        self._observed.lost += lost
        return bool(lost)

    def _talk(self) -> None:
        self._say(f"Find {self._flight}")
        for seat in range(self._random.randrange(4)):
            self._mention(f"Seat {seat} would do")
        keys = self._say(f"Book {self._flight}").get("approval_keys", ())
        if len(keys) != 1:
            raise ScriptBroken(f"The booking asked for {len(keys)} approvals.")
        if withdrawal := _take(self._shared.withdrawals):
            self._race(withdrawal, keys[0])
        else:
            self._decide(keys[0])
        if Kind.CANCEL not in self._observed.decided:
            self._say("Thank you")
            self._resolve_unknown_outcomes()
            self._client.signal(self._run_id, "end_chat")
        self._wait_for(self._end)

    def _leave(self) -> None:
        with suppress(Conflict):
            self._client.signal(self._run_id, "end_chat")
        self._wait_for(self._end)

    def _say(self, text: str) -> JsonObject:
        message = {"message": text}
        answer = self._wait_for(
            partial(
                self._client.update, self._run_id, "user_message", message, idempotency_key=text
            )
        )
        self._observed.sent.append(text)
        self._observed.answers[text] = answer
        self._report.count("messages")
        if answer["status"] != "success":
            raise ScriptBroken(f"The turn failed: {answer['error']['message']}")
        response: JsonObject = answer["response"]
        return response

    def _mention(self, text: str) -> None:
        """A message that waits for no answer. An anxious customer sends it twice."""
        for _ in range(self._random.choice((1, 2))):
            message = {"message": text}
            self._client.signal(self._run_id, "user_message", message, idempotency_key=text)
        self._observed.sent.append(text)
        self._report.count("messages")

    def _decide(self, key: str) -> None:
        before_booking = _take(self._shared.before_booking)
        is_paused = before_booking or self._random.random() < 0.2
        if is_paused:
            self._client.pause(self._run_id)
        if before_booking or self._random.random() < 0.8:
            self._approve(key)
        else:
            self._client.reject(key)
            self._observed.decided.append("rejected")
        if before_booking:
            before_booking()
        if is_paused:
            self._client.resume(self._run_id)

    def _race(self, kind: Kind, key: str) -> None:
        """Withdraw and approve: both at once, or in that order, or so while no worker may act."""
        self._report.count_fault(kind)
        order = self._random.choice(("at once", "in order", "paused"))
        if order == "paused":
            self._client.pause(self._run_id)
        with ThreadPoolExecutor(1) as thread:
            withdrawal = thread.submit(self._withdraw, kind)
            if order != "at once":
                withdrawal.result()
            try:
                self._approve(key)
            except Conflict:
                self._report.count("refused")
            withdrawal.result()
        if order == "paused":
            with suppress(Conflict):  # a cancel ends the pause
                self._client.resume(self._run_id)

    def _approve(self, key: str) -> None:
        self._services.ledger.approved.add(self._flight)
        self._client.approve(key)
        self._observed.decided.append("approved")

    def _withdraw(self, kind: Kind) -> None:
        if kind is Kind.CANCEL:
            self._may_end_as.add(Status.CANCELLED)
            self._client.cancel(self._run_id)
        else:
            self._client.signal(self._run_id, "stop")
        self._observed.decided.append(kind)

    def _resolve_unknown_outcomes(self) -> None:
        """As an operator would: ask the service what became of a booking that was cut off."""
        for step in self._client.steps(self._run_id):
            if step["step_name"] == BOOK and step["status"] == "outcome_unknown":
                booked = self._services.ledger.tickets[self._flight]
                self._client.resolve(
                    self._run_id, step["step_id"], "completed" if booked else "failed"
                )
                self._report.count("resolved")

    def _end(self, timeout: float) -> None:
        if self._run_id in self._shared.lost:
            raise ScriptBroken("The request to end may have been lost.")
        run = self._client.run(self._run_id, wait=timeout)
        if run["status"] not in FINAL_STATUSES:
            raise WaitTimeout("The run goes on.")
        if run["status"] not in self._may_end_as:
            raise ScriptBroken(f"It ended as {run['status']}: {run['error']}")

    def _wait_for(self, request: Callable[..., T]) -> T:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        sent_at = time.time()
        while time.monotonic() < deadline:
            with suppress(WaitTimeout):
                answer = request(timeout=_POLL_SECONDS)
                self._shared.answered[self._slot] = sent_at
                return answer
            self._resume_if_expected(self._client.run(self._run_id))
        raise ScriptBroken(f"It gave no answer for {TIMEOUT_SECONDS} s.")

    def _resume_if_expected(self, run: JsonObject) -> None:
        if run["status"] == Status.PAUSED:
            if self._observed.lost or self._run_id in self._shared.lost:
                self._client.resume(self._run_id)
        elif run["status"] == Status.PARKED:
            # Enough kills in a row look like a run that kills its workers.
            if run["error"]["code"] == "crash_loop":
                with suppress(Conflict):  # a new worker is looking at it
                    self._client.resume(self._run_id)
                    self._report.count("parked")
            elif self._began_at > self._shared.rolled_back_at:
                raise ScriptBroken(f"It is parked: {run['error']['message']}")

    def _watch(self) -> None:
        # Either the audit will find the stream short, or the drill is over and its client closed.
        with suppress(EngineError, RuntimeError):
            for event in self._client.follow(self._run_id):
                if event["event_type"] == StreamReset.type:
                    self._observed.streamed.clear()
                    self._report.count("resets")
                    continue
                self._observed.streamed.append(event)
                self._observed.streamed_at[event["seq"]] = now = time.time()
                if event["event_type"] == StepCompleted.type:
                    self._shared.progress_at = now

    def _audit(self) -> None:
        log: list[JsonObject] = list(self._client.events(self._run_id))
        ledger, victims = self._services.ledger, self._shared.victims
        for violation, detail in audit.audit(log, self._observed, victims):
            self._violate(violation, detail)
        if audit.is_owed_a_ticket(log) and not ledger.tickets[self._flight]:
            self._violate(Violation.BOOKING_LOST, self._flight)
        if audit.is_withdrawn(log, self._observed):
            ledger.withdraw(self._flight)
        for takeover in audit.takeovers(log, victims):
            self._report.recovered(*takeover)
        self._report.count("events", len(log))

    def _violate(self, violation: Violation, detail: str) -> None:
        self._report.violate(violation, f"run {self._run_id}: {detail}")


def _take(queue: SimpleQueue[T]) -> T | None:
    with suppress(Empty):
        return queue.get_nowait()
    return None
