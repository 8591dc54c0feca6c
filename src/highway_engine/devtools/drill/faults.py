"""How each kind of fault is done to a site, and how soon the engine must get over it."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from random import Random
from typing import TypeVar

from highway_engine.core.values import decode
from highway_engine.devtools.drill.audit import Log
from highway_engine.devtools.drill.customer import TIMEOUT_SECONDS, SiteContext
from highway_engine.devtools.drill.plan import Fault, Kind
from highway_engine.devtools.drill.postgres import Postgres, Replica
from highway_engine.devtools.drill.processes import Process
from highway_engine.devtools.drill.report import Violation
from highway_engine.devtools.drill.site import WORKERS, Site

T = TypeVar("T")

RECOVERY_SECONDS = {
    Kind.DEPLOY: 5,
    Kind.SILENCE: 15,
    Kind.READ_ONLY: 5,
    Kind.FAILOVER: 5,
    Kind.LOST_TAIL: 5,
    Kind.DATABASE_CLOCK: 5,
    Kind.WORKER_CLOCK: 5,
}
"""From the end of a fault until a worker has answered a new request of every customer."""

_FAULT_SECONDS = 2, 3
_LONGEST_LAG_SECONDS = 4
_DAY_SECONDS = 86_400

_DISCONNECT = """
select count(pg_terminate_backend(pid)) from pg_stat_activity
where backend_type = 'client backend' and pid <> pg_backend_pid()
"""
_LOG_ENDS = "select id::text, last_seq from runs"
# A pack of deltas comes as one event. The audit reads no lost delta.
_TAIL = """
select seq, type, whole_payload(run_id, seq, payload, shared_text)::text from events
where run_id = '{}' and seq > {} order by seq
"""
_TICKS = "select from schedule_runs"
_BROKEN_RUNS = "select from runs where status in ('parked', 'failed')"


class Halted(Exception):
    """There is a violation. No more is done, so that the evidence is at the end of the logs."""


class Faults:
    def __init__(
        self, site: Site, context: SiteContext, grace: float, tick: Callable[[], None]
    ) -> None:
        """`tick` lets a moment pass, and supervises the site."""
        self._site = site
        self._client = context.client
        self._services = context.services
        self._shared = context.shared
        self._report = context.report
        self._grace = grace
        self._tick = tick
        self._random = Random()
        self._last_at = time.time()

    def do(self, fault: Fault) -> None:
        self._random.seed(fault.seed)
        if fault.kind in (Kind.CANCEL, Kind.STOP):
            self._wait_for_races(left=len(self._shared.answered))
            self._shared.withdrawals.put(fault.kind)  # its customer counts it
            return
        # A recovery is timed only if no other fault is under way.
        is_timed = fault.kind in RECOVERY_SECONDS and (
            not fault.in_recovery or fault.kind is Kind.LOST_TAIL
        )
        if is_timed:
            self.wait("Every process back", self._site.has_recovered)
            self._wait_for_customers(self._last_at)
        elif not fault.in_recovery:
            self.wait("A finished step", lambda: self._shared.progress_at > self._last_at)
        self._sleep(fault.pause)
        self._report.count_fault(fault.kind)
        self._inject(fault.kind)
        self._last_at = time.time()
        if fault.kind in RECOVERY_SECONDS:
            self._recover(fault.kind, is_timed=is_timed)

    def finish(self) -> None:
        self._wait_for_races(left=0)

    def _wait_for_races(self, left: int) -> None:
        self.wait("An approval to race", lambda: self._shared.withdrawals.qsize() <= left)

    def _inject(self, kind: Kind) -> None:
        site = self._site
        match kind:
            case Kind.KILL:
                site.kill(self._busy_worker())
            case Kind.FREEZE:
                site.freeze(self._busy_worker(), oversleep=self._random.uniform(0, 0.5))
            case Kind.API:
                self.wait("The API", lambda: site.api and site.api.has_started)
                self._busy_worker()
                site.kill_api()
            case Kind.CRASH:
                self._busy_worker()
                site.database.crash()
            case Kind.DISCONNECT:
                self._busy_worker()
                site.database.sql(_DISCONNECT)
            case Kind.SILENCE:
                with self._during_a_booking():
                    site.proxy.silence()
            case Kind.READ_ONLY:
                self._refuse_writes()
            case Kind.FAILOVER | Kind.LOST_TAIL:
                self._fail_over(loses_tail=kind is Kind.LOST_TAIL)
            case Kind.DATABASE_CLOCK:
                with self._during_a_booking():
                    site.database.clock.step(30)
                    self._sleep(self._random.uniform(*_FAULT_SECONDS))
                site.database.clock.step(0)
            case Kind.WORKER_CLOCK:
                self._step_workers_clock()
            case Kind.DEPLOY:
                self._deploy()

    def _recover(self, kind: Kind, *, is_timed: bool) -> None:
        if is_timed:
            limit = RECOVERY_SECONDS[kind] + self._grace
            self._wait_for_customers(self._last_at, f" after the fault '{kind}'", limit)
            self._report.recovered(kind, self._last_at, time.time() - self._last_at)
        else:
            self._wait_for_customers(self._last_at)
        self._site.clear_up()

    def _refuse_writes(self) -> None:
        """As providers do. The connections that are made meanwhile stay read-only afterwards."""
        database = self._site.database
        with self._during_a_booking():
            database.sql("alter database postgres set default_transaction_read_only = on")
            database.sql(_DISCONNECT)
        self._sleep(self._random.uniform(*_FAULT_SECONDS))
        database.sql("alter database postgres reset default_transaction_read_only")

    def _fail_over(self, *, loses_tail: bool) -> None:
        old, proxy = self._site.database, self._site.proxy
        new = self._site.replace_database()
        with ExitStack() as stack:
            if loses_tail:
                stack.enter_context(self._lagging_from_an_approval(new))
            with self._during_a_booking(_LONGEST_LAG_SECONDS if loses_tail else math.inf):
                pause = self._random.uniform(0, 0.8)  # it may have had its answer by then, or not
            self._sleep(pause)
            # Either nobody gets through until the name has moved, or they find the reader.
            if self._random.random() < 0.5:
                proxy.go_away()
            new.take_over()
            if loses_tail:
                self._note_lost(old, new)
        self._sleep(0.5)
        proxy.move_to(new.url)
        proxy.come_back()

    @contextmanager
    def _lagging_from_an_approval(self, replica: Replica) -> Iterator[None]:
        """The replica has the approval and not its booking, so the run will come to that again."""
        is_lagging = threading.Event()

        def lag() -> None:
            self._shared.lagging.acquire()
            replica.lag()
            is_lagging.set()

        self._shared.before_booking.put(lag)
        self.wait("An approval", is_lagging.is_set)
        try:
            yield
        finally:
            self._shared.lagging.release()

    def _note_lost(self, old: Postgres, new: Postgres) -> None:
        kept = dict(new.sql(_LOG_ENDS))
        for run_id, last_seq in old.sql(_LOG_ENDS):
            if last_seq > kept.get(run_id, 0):
                tail: Log = [
                    {"seq": seq, "event_type": kind, "payload": decode(payload)}
                    for seq, kind, payload in old.sql(_TAIL.format(run_id, kept.get(run_id, 0)))
                ]
                self._shared.lost.setdefault(run_id, []).extend(tail)
                self._report.count("cut")
                self._report.count("lost", last_seq - kept.get(run_id, 0))

    def _step_workers_clock(self) -> None:
        """A day ahead and back, while it sets timers and fires a schedule."""
        site = self._site
        self.wait("Every process back", site.has_started)
        worker, clock = site.add_worker_with_clock()
        self.wait("A new worker", lambda: worker.has_started)
        site.keep_only(worker)  # or the others might set them all
        self._client.schedule("tick", "drill_tick", "@every 1s")
        clock.step(_DAY_SECONDS)
        self._sleep(self._random.uniform(*_FAULT_SECONDS))
        clock.step(0)
        site.size = WORKERS
        self._sleep(1)
        fired = self._ticks()
        self.wait(
            "A run of a schedule for every second, after the fault 'worker-clock'",
            lambda: self._ticks() > fired,
            RECOVERY_SECONDS[Kind.WORKER_CLOCK] + self._grace,
        )
        self._client.delete_schedule("tick")
        site.drain(worker)

    def _ticks(self) -> int:
        return len(self._site.database.sql(_TICKS))

    def _deploy(self) -> None:
        """Half of the time the release is broken, and is rolled back once a run has met it."""
        site = self._site
        is_broken = self._random.random() < 0.5
        if is_broken:
            self._shared.rolled_back_at = math.inf
        with self._during_a_booking():
            self._roll_out({"DRILL_BROKEN_RELEASE": "1"} if is_broken else {})
        if is_broken:
            self.wait("A broken run", lambda: site.database.ask(_BROKEN_RUNS))
            self._roll_out({})
            self._shared.rolled_back_at = time.time()

    def _roll_out(self, release: dict[str, str]) -> None:
        site = self._site
        self.wait("Every process back", site.has_started)
        site.release = release
        for process in filter(None, (*site.workers, site.api)):
            site.drain(process)
            self.wait("A new process", site.has_started)

    def _busy_worker(self) -> Process:
        """A fault proves nothing unless there is work for it to spoil."""
        return self._random.choice(self.wait("A busy worker", self._site.busy_workers))

    @contextmanager
    def _during_a_booking(self, or_after: float = math.inf) -> Iterator[None]:
        """An unrepeatable call has taken effect, and gets its answer as the block ends."""
        with self._services.holding_bookings() as has_come:
            enough = time.monotonic() + or_after
            self.wait("A booking", lambda: has_come.is_set() or time.monotonic() > enough)
            yield

    def _wait_for_customers(
        self, since: float, when: str = "", seconds: float = TIMEOUT_SECONDS
    ) -> None:
        answered = self._shared.answered
        self.wait(f"An answer for every customer{when}", lambda: min(answered) > since, seconds)

    def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        self.wait("", lambda: time.monotonic() >= until)

    def wait(self, what: str, probe: Callable[[], T], seconds: float = TIMEOUT_SECONDS) -> T:
        """The first true value that `probe` gives."""
        deadline = time.monotonic() + seconds
        while not self._report.violations:
            if value := probe():
                return value
            if time.monotonic() > deadline:
                self._report.violate(Violation.NO_RECOVERY, f"{what}: not in {seconds:g} s")
            self._tick()
        raise Halted
