"""Keeps conversations going while the faults are done, one after another."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from math import inf
from pathlib import Path

from highway_engine.client import Client
from highway_engine.drill.conversation import PATIENCE_SECONDS, Conversation
from highway_engine.drill.peers import Peers
from highway_engine.drill.plan import Fault, Kind, plan_faults
from highway_engine.drill.report import Report, Violation
from highway_engine.drill.site import Site

_TICK_SECONDS = 0.02


@dataclass(frozen=True)
class Options:
    seed: int
    faults: int
    conversations: int
    """The least number. New ones begin for as long as there are faults to come."""
    at_once: int
    kinds: Collection[Kind]
    imports: Sequence[str]


class Drill:
    def __init__(self, options: Options, show_progress: Callable[[Report], None]) -> None:
        self._options = options
        self._report = Report()
        self._show_progress = partial(show_progress, self._report)
        self._numbers = count(1)
        self._faults_done = False
        self._stopped = False

    def run(self, folder: Path) -> Report:
        """`folder` is empty, and gets the database and the processes' logs."""
        with (
            Peers.serving() as peers,
            Site.open(folder, peers.env, self._options.imports, self._report) as site,
            Client(site.url, site.token, retry_seconds=PATIENCE_SECONDS) as client,
        ):
            client.approvals()  # the client is patient only with a server that it has reached
            customers = [
                threading.Thread(target=self._talk, args=(client, peers), daemon=True)
                for _ in range(self._options.at_once)
            ]
            for customer in customers:
                customer.start()
            try:
                self._do_faults(site)
                self._faults_done = True
                self._wait(site, lambda: not any(each.is_alive() for each in customers))
                self._recovers(site, lambda: site.is_calm and site.check_fencing())
            finally:
                self._stopped = True
        # Only now, since a frozen worker may call long after its conversation is over.
        self._report.violations += peers.ledger.audit()
        self._report.count("bookings", peers.ledger.tickets.total())
        return self._report

    def _talk(self, client: Client, peers: Peers) -> None:
        while not (self._stopped or self._report.violations):
            number = next(self._numbers)
            if self._faults_done and number > self._options.conversations:
                return
            try:
                Conversation(number, self._options.seed, client, peers, self._report).hold()
            except Exception as error:  # a customer who vanished must not pass for a happy one
                self._report.violate(Violation.UNFINISHED, f"conversation {number}: {error!r}")

    def _do_faults(self, site: Site) -> None:
        """The first violation ends them, so that the evidence is at the end of the logs."""
        options, report = self._options, self._report
        for fault in plan_faults(options.seed, options.faults, options.kinds):
            self._bide_time(site, fault)
            if report.violations or not self._recovers(site, partial(site.inject, fault)):
                return
            report.faults[fault.kind] += 1

    def _bide_time(self, site: Site, fault: Fault) -> None:
        """A fault proves nothing unless there is work for it to spoil."""
        totals = self._report.totals
        if not fault.in_recovery:
            enough = totals["messages"] + max(self._options.at_once // 4, 1)
            self._wait(site, lambda: totals["messages"] >= enough or self._report.violations)
        at = time.monotonic() + fault.pause
        self._wait(site, lambda: time.monotonic() >= at)

    def _recovers(self, site: Site, condition: Callable[[], object]) -> bool:
        if not (recovered := self._wait(site, condition, PATIENCE_SECONDS)):
            self._report.violate(Violation.NO_RECOVERY, f"for {PATIENCE_SECONDS} s")
        return recovered

    def _wait(self, site: Site, condition: Callable[[], object], seconds: float = inf) -> bool:
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline:
                return False
            site.tend()
            self._show_progress()
            time.sleep(_TICK_SECONDS)
        return True
