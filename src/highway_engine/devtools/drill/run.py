"""At one site, keeps conversations going while the faults are done one after another."""

import asyncio
import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count
from math import inf
from pathlib import Path

from highway_engine.client import Client
from highway_engine.devtools.drill.customer import TIMEOUT_SECONDS, Customer, SiteContext
from highway_engine.devtools.drill.faults import Faults, Halted
from highway_engine.devtools.drill.plan import Fault, Kind
from highway_engine.devtools.drill.report import Report, Violation
from highway_engine.devtools.drill.services import FakeServices
from highway_engine.devtools.drill.shared_state import SharedState
from highway_engine.devtools.drill.site import Site

_TICK_SECONDS = 0.03
_WIND_DOWN_SECONDS = 10


@dataclass(frozen=True)
class Options:
    seed: int
    faults: int
    conversations: int
    """The least number. New ones begin for as long as there are faults to come."""
    sites: int
    at_once: int
    """At each site."""
    grace: float
    """Seconds that are added to each time allowed for a recovery."""
    kinds: Collection[Kind]
    imports: Sequence[str]


class SiteDrill:
    def __init__(
        self, options: Options, number: int, show_progress: Callable[[Report], None]
    ) -> None:
        self._options = options
        self._report = Report()
        self._show_progress = show_progress
        self._numbers = count(number, options.sites)  # no two sites have the same customer
        self._faults_done = False
        self._stopped = False

    def run(self, folder: Path, plan: Iterable[Fault]) -> Report:
        """`folder` is new, and gets the databases and the processes' logs."""
        options = self._options
        shared = SharedState(answered=[0] * options.at_once)
        with (
            FakeServices.serving(self._report) as services,
            closing(Site(folder, services.env, options.imports, shared, self._report)) as site,
        ):
            site.start_up()
            token = asyncio.run(site.issue_token())
            with Client(site.url, token, retry_seconds=TIMEOUT_SECONDS) as client:
                client.approvals()  # the client retries only a server that it has reached
                try:
                    self._exercise(site, SiteContext(client, services, shared, self._report), plan)
                finally:
                    self._stopped = True
                return self._report.copy()  # what customers meet as the site closes does not count

    def _exercise(self, site: Site, context: SiteContext, plan: Iterable[Fault]) -> None:
        customers = [
            threading.Thread(target=self._talk, args=(customer, context), daemon=True)
            for customer in range(self._options.at_once)
        ]
        for customer in customers:
            customer.start()
        faults = Faults(site, context, self._options.grace, lambda: self._tick(site))
        with suppress(Halted):
            for fault in plan:
                faults.do(fault)
            faults.finish()
            self._faults_done = True
            faults.wait(
                "The end of the conversations",
                lambda: not any(each.is_alive() for each in customers),
                inf,  # each has a limit of its own
            )
            faults.wait("The takeover of a frozen worker", lambda: site.has_no_stragglers)
        # After a violation, the conversations under way may have more to tell.
        deadline = time.monotonic() + _WIND_DOWN_SECONDS
        while any(each.is_alive() for each in customers) and time.monotonic() < deadline:
            self._tick(site)
        site.check_fencing()

    def _talk(self, customer: int, context: SiteContext) -> None:
        while not (self._stopped or self._report.violations):
            number = next(self._numbers)
            if self._faults_done and number > self._options.conversations:
                return
            try:
                Customer(customer, number, self._options.seed, context).run()
            except Exception as error:  # a customer who vanished must not pass for a happy one
                self._report.violate(Violation.UNFINISHED, f"conversation {number}: {error!r}")

    def _tick(self, site: Site) -> None:
        site.supervise()
        self._show_progress(self._report)
        time.sleep(_TICK_SECONDS)
