"""The permits that steps with a limit need in order to start. Migration 0026 has the queues.

A waiting step is only a row, so its run may leave memory. When there is room the row is *called*:
the run's owner is told or, if it has none, the run becomes due. That is repeated until the step has
asked again, so no crash or lost notification can leave it waiting.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Literal, TypeAlias
from uuid import UUID

import asyncpg
import msgspec

from highway_engine.core.clock import Clock
from highway_engine.core.errors import Unavailable
from highway_engine.core.step_limits import StepLimits
from highway_engine.core.steps import StepCall
from highway_engine.store.database.notifier import PERMITS, WORK, Notifier
from highway_engine.store.database.pool import Database

Answer: TypeAlias = Literal["granted", "queued", "waiting"]
"""`queued` if the step has only now begun to wait."""

POLL_SECONDS = 1.0
PAUSE = timedelta(milliseconds=10)
"""A queue is checked this late, so that a high rate lets several steps through at a time."""
CHANGES_AT_ONCE = 500

_EXCHANGE = "select of_run::text, of_step, answer from exchange_permits($1, $2, $3)"

# It always has one row, for the time of the next check.
_CALLED = """
with called as (
    select p.run_id, step_id, called_until, owner, runtime, phase,
        r.id is null or r.ended_at is not null as is_over
    from step_permits p left join lateral (select * from runs where id = p.run_id limit 1) r on true
    where called_until is not null and worker_id is null
), dropped as (
    delete from step_permits where ctid = any(array(
        select ctid from step_permits
        where (run_id, step_id) in (select run_id, step_id from called where is_over)
        for update skip locked
    ))
), made_due as (
    update runs set due_at = $2 where id = any(array(
        select id from runs
        where id = any(array(select run_id from called)) and owner is null
            and phase = 'active' and runtime = 'native' and (due_at <= $2) is not true
        for no key update skip locked
    )) returning true
)
select run_id::text, step_id, (select min(check_at) from step_permits) as check_at,
    exists (select from made_due) as has_made_due,
    exists (
        select from called where called_until > $2 and (owner <> $1 or runtime <> 'native')
    ) as has_others
from (select) one
    left join called on phase = 'active' and (owner = $1 or runtime <> 'native')
"""


class _Change(msgspec.Struct, omit_defaults=True):
    action: Literal["ask", "start", "give back", "release"]
    run_id: str
    step_id: str
    queue: UUID | None = None
    slots: int | None = None
    rate_bucket: UUID | None = None
    rate: int | None = None
    per: float | None = None


class Permits:
    """One worker's. Its changes are made in order, and many share a statement."""

    def __init__(self, db: Database, notifier: Notifier, clock: Clock) -> None:
        self._db = db
        self._notifier = notifier
        self._clock = clock
        self._changes: list[_Change] = []
        self._asking: dict[tuple[str, str], tuple[_Change, Callable[[Answer], None]]] = {}
        self._check_at: datetime | None = None
        self._due = asyncio.Event()
        self.worker_id: int | None = None
        self.on_called: Callable[[str, str], None] = lambda run_id, step_id: None
        """There is room for this step of this run, which should ask again."""

    def ask(
        self, run_id: str, step_id: str, limits: StepLimits, then: Callable[[Answer], None]
    ) -> None:
        """`then` is not called once the step has been released or given back."""
        change = _Change("ask", run_id, step_id)
        if rate := limits.rate:
            change.queue = change.rate_bucket = rate.id
            change.rate, change.per = rate.limit.count, rate.limit.per
        if slots := limits.concurrency:
            change.queue, change.slots = slots.id, slots.limit.count
            change.rate_bucket = change.rate_bucket or slots.id
        self._asking[run_id, step_id] = change, then
        self._add(change)

    def note_start(self, run_id: str, call: StepCall) -> None:
        """A rate's period counts from the call of the function, a little after the grant."""
        if call.limits and call.limits.rate:
            self._add(_Change("start", run_id, call.id))

    def release(self, run_id: str, step_id: str) -> None:
        """The step's attempt has ended, or it will make none."""
        self._asking.pop((run_id, step_id), None)
        self._add(_Change("release", run_id, step_id))

    def give_back(self, run_id: str, step_id: str) -> None:
        """This worker will not use the permit. The step keeps its place."""
        self._asking.pop((run_id, step_id), None)
        self._add(_Change("give back", run_id, step_id))

    async def run(self) -> None:
        self._notifier.listen(PERMITS, self._due.set)
        while True:
            alarm = self._check_at and self._clock.call_at(self._check_at + PAUSE, self._due.set)
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._due.wait()
            if alarm:
                alarm.cancel()
            self._due.clear()
            try:
                await self._serve()
            except (Unavailable, asyncpg.ForeignKeyViolationError):  # or it was taken for dead
                await asyncio.sleep(POLL_SECONDS / 4)
                self._due.set()

    def _add(self, change: _Change) -> None:
        self._changes.append(change)
        self._due.set()

    async def _serve(self) -> None:
        has_exchanged = bool(
            self._changes or (self._check_at and self._check_at <= self._clock.now())
        )
        if has_exchanged:
            await self._exchange()
        rows = await self._db.fetch(_CALLED, self.worker_id, self._clock.now())
        self._check_at = rows[0]["check_at"]
        if rows[0]["has_made_due"]:
            self._notifier.notify(WORK)
        if has_exchanged and rows[0]["has_others"]:
            self._notifier.notify_others(PERMITS)
        for row in rows:
            if row["run_id"]:
                self.on_called(row["run_id"], row["step_id"])

    async def _exchange(self) -> None:
        batch = self._changes[:CHANGES_AT_ONCE]
        changes = [each for each in batch if each.action != "ask" or self._is_awaited(each)]
        rows = await self._db.fetch(
            _EXCHANGE, self.worker_id, self._clock.now(), msgspec.json.encode(changes)
        )
        del self._changes[: len(batch)]
        if self._changes:
            self._due.set()
        answers = {(row["of_run"], row["of_step"]): row["answer"] for row in rows}
        for change in filter(self._is_awaited, changes):
            step = change.run_id, change.step_id
            self._asking.pop(step)[1](answers.get(step, "waiting"))

    def _is_awaited(self, change: _Change) -> bool:
        asking = self._asking.get((change.run_id, change.step_id))
        return asking is not None and asking[0] is change
