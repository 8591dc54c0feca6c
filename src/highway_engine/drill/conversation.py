"""One customer, who books a flight through the public API with the ordinary client."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random
from typing import TypeVar

from highway_engine.client import Client
from highway_engine.client.errors import WaitTimeout
from highway_engine.core.errors import EngineError
from highway_engine.core.runs import Status
from highway_engine.core.values import JsonObject
from highway_engine.drill.audit import Witness, audit, takeovers
from highway_engine.drill.peers import BOOK, Peers
from highway_engine.drill.report import Report, Violation

T = TypeVar("T")

PATIENCE_SECONDS = 180
_LOOK_SECONDS = 5


class Derailed(EngineError):
    """The conversation cannot go on as its script says."""


class Conversation:
    def __init__(
        self, number: int, seed: int, client: Client, peers: Peers, report: Report
    ) -> None:
        self._random = Random(f"{seed}:{number}")
        self._flight = f"HW{number}"
        self._client = client
        self._peers = peers
        self._report = report
        self._witness = Witness()
        self._run_id = ""

    def hold(self) -> None:
        """Talk from the first word to the last, then report what went wrong."""
        try:
            self._run_id = self._client.submit(self._peers.agent())["workflow_run_id"]
            watcher = threading.Thread(target=self._watch, daemon=True)
            watcher.start()
            self._talk()
            watcher.join(PATIENCE_SECONDS)
            self._audit()
        except EngineError as error:
            self._violate(Violation.UNFINISHED, str(error))
        self._report.count("conversations")

    def _talk(self) -> None:
        self._say(f"Find {self._flight}")
        for seat in range(self._random.randrange(4)):
            self._mention(f"Seat {seat} would do")
        keys = self._say(f"Book {self._flight}").get("approval_keys", ())
        if len(keys) != 1:
            raise Derailed(f"The booking asked for {len(keys)} approvals.")
        is_paused = self._random.random() < 0.2
        if is_paused:
            self._client.pause(self._run_id)
        self._decide(keys[0])
        if is_paused:
            self._client.resume(self._run_id)
        self._say("Thank you")
        self._resolve_doubt()
        self._client.signal(self._run_id, "end_chat")
        self._wait_for(partial(self._client.result, self._run_id))

    def _say(self, text: str) -> JsonObject:
        message = {"message": text}
        answer = self._wait_for(
            partial(
                self._client.update, self._run_id, "user_message", message, idempotency_key=text
            )
        )
        self._witness.sent.append(text)
        self._witness.answers[text] = answer
        self._report.count("messages")
        if answer["status"] != "success":
            raise Derailed(f"The turn failed: {answer['error']['message']}")
        response: JsonObject = answer["response"]
        return response

    def _mention(self, text: str) -> None:
        """A message that waits for no answer. An anxious customer sends it twice."""
        for _ in range(self._random.choice((1, 2))):
            message = {"message": text}
            self._client.signal(self._run_id, "user_message", message, idempotency_key=text)
        self._witness.sent.append(text)
        self._report.count("messages")

    def _decide(self, key: str) -> None:
        if self._random.random() < 0.8:
            self._peers.ledger.approved.add(self._flight)
            self._client.approve(key)
        else:
            self._client.reject(key)

    def _resolve_doubt(self) -> None:
        """As an operator would: ask the service what became of a booking that was cut off."""
        for step in self._client.steps(self._run_id):
            if step["step_name"] == BOOK and step["status"] == "outcome_unknown":
                booked = self._peers.ledger.tickets[self._flight]
                self._client.resolve(
                    self._run_id, step["step_id"], "completed" if booked else "failed"
                )
                self._witness.was_in_doubt = True
                self._report.count("doubts")

    def _wait_for(self, request: Callable[..., T]) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(WaitTimeout):
                return request(timeout=_LOOK_SECONDS)
            run = self._client.run(self._run_id)
            if run["status"] == Status.PARKED:
                # Enough kills in a row look like a run that kills its workers.
                if run["error"]["code"] != "crash_loop":
                    raise Derailed(f"It is parked: {run['error']['message']}")
                self._client.resume(self._run_id)
                self._report.count("parked")
        raise Derailed(f"It gave no answer for {PATIENCE_SECONDS} s.")

    def _watch(self) -> None:
        # Either the audit will find the stream short, or the drill is over and its client closed.
        with suppress(EngineError, RuntimeError):
            for event in self._client.follow(self._run_id):
                self._witness.streamed.append(event)

    def _audit(self) -> None:
        log = list(self._client.events(self._run_id))
        ledger = self._peers.ledger
        for violation, detail in audit(log, self._witness):
            self._violate(violation, detail)
        owed = self._flight in ledger.approved and not self._witness.was_in_doubt
        if owed and not ledger.tickets[self._flight]:
            self._violate(Violation.BOOKING_LOST, self._flight)
        for pid, seconds in takeovers(log, self._report.victims):
            self._report.took_over(pid, seconds)
        self._report.count("events", len(log))

    def _violate(self, violation: Violation, detail: str) -> None:
        self._report.violate(violation, f"run {self._run_id}: {detail}")
