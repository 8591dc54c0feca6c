"""The unrepeatable steps that this process has run, kept in case a failover loses their record."""

import asyncio
from collections import deque
from datetime import datetime

import msgspec

from highway_engine.store.database.pool import Database

MEMORY_BYTES = 16 * 2**20
_OVERHEAD_BYTES = 800

_NOT_IN_LOG = """
select place - 1 as index, is_started from unnest(
    $1::uuid[], $2::text[], $3::bigint[], $4::timestamptz[]
) with ordinality as s (id, step_id, seq, at, place), lateral (
    select exists (select from events where (run_id, seq, at) = (s.id, s.seq, s.at))
) logged (is_started)
where not is_started or (
    select seq from events where run_id = s.id and seq > s.seq and name = s.step_id
        and type in ('step_completed', 'step_failed', 'step_cancelled') order by seq limit 1
) is null
"""

_WRITE = """
insert into lost_steps (
    run_id, step_id, started_at, name, fingerprint, cause, worker, outcome, used_by
) select * from unnest(
    $1::uuid[], $2::text[], $3::timestamptz[], $4::text[], $5::text[], $6::bigint[], $7::int[],
    $8::json[], $9::text[]
) on conflict (run_id, step_id, started_at) do update set outcome = excluded.outcome
"""

_OF_RUN = """
select run_id::text, step_id, started_at, name, fingerprint, cause, worker, outcome, used_by
from lost_steps where run_id = $1 order by started_at
"""

_USE = """
update lost_steps set used_by = $4
where (run_id, step_id, started_at) = ($1, $2, $3) and coalesce(used_by, $4) = $4
returning outcome, exists (select from workers where id = worker) as is_worker_alive
"""

_EXPIRE = """
delete from lost_steps s where created_at < now() - interval '1 day' and (
    used_by is not null or not exists (select from runs where id = s.run_id and ended_at is null)
)
"""


class LostStep(msgspec.Struct):
    """A row of `lost_steps`."""

    run_id: str
    step_id: str
    started_at: datetime
    name: str
    fingerprint: str
    cause: int
    worker: int | None
    outcome: bytes | None = None
    used_by: str | None = None


class TrackedStep(msgspec.Struct, eq=False):
    """A step that this process keeps in memory, in case a failover loses it."""

    step: LostStep
    seq: int
    """The position of its `step_started`."""
    attempt_id: str
    number: int
    is_lost: bool = False

    @property
    def size(self) -> int:
        return _OVERHEAD_BYTES + len(self.step.outcome or b"")


class LostSteps:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._ended: deque[TrackedStep] = deque()
        self._size = 0
        # The values keep the steps' tasks alive after their runs have been dropped.
        self._under_way: dict[TrackedStep, object] = {}
        self._unwritten: set[TrackedStep] = set()
        self.begun = 0

    def begin(self, step: LostStep, seq: int, attempt_id: str) -> TrackedStep:
        self.begun += 1
        tracked = TrackedStep(step, seq, attempt_id, self.begun)
        self._under_way[tracked] = asyncio.current_task()
        return tracked

    def end(self, tracked: TrackedStep, outcome: bytes) -> None:
        tracked.step.outcome = outcome
        if tracked.is_lost:
            self._unwritten.add(tracked)
        del self._under_way[tracked]
        self._ended.append(tracked)
        self._size += tracked.size
        while self._size > MEMORY_BYTES:
            self._size -= self._ended.popleft().size

    async def find_lost(self, begun_before: int) -> int:
        """Compare the tracked steps with the logs, and count those whose start was lost.

        The first `begun_before` are known to have reached this server, so if they are missing,
        their run was deleted.
        """
        if not (known := [*self._ended, *self._under_way]):
            return 0
        starts = [(r.step.run_id, r.step.step_id, r.seq, r.step.started_at) for r in known]
        count = 0
        for row in await self._db.fetch(_NOT_IN_LOG, *zip(*starts, strict=True)):
            tracked, is_started = known[row["index"]], row["is_started"]
            if is_started or tracked.number > begun_before:
                tracked.step.used_by = tracked.attempt_id if is_started else None
                tracked.is_lost = True
                self._unwritten.add(tracked)
                count += not is_started
        return count

    async def write(self) -> None:
        """Store the lost steps, and the outcomes of those that have ended since."""
        batch, self._unwritten = self._unwritten, set()
        try:
            if rows := [msgspec.structs.astuple(tracked.step) for tracked in batch]:
                await self._db.fetch(_WRITE, *zip(*rows, strict=True))
        except BaseException:
            self._unwritten |= batch
            raise

    async def of_run(self, run_id: str) -> list[LostStep]:
        return [LostStep(**row) for row in await self._db.fetch(_OF_RUN, run_id)]

    async def use(self, step: LostStep, attempt_id: str) -> tuple[bytes | None, bool] | None:
        """Assign a lost step to an attempt. Returns its outcome and whether its worker is alive.

        None if it is assigned to another attempt.
        """
        row = await self._db.fetchrow(_USE, step.run_id, step.step_id, step.started_at, attempt_id)
        return None if row is None else (row["outcome"], row["is_worker_alive"])

    async def expire(self) -> None:
        await self._db.fetch(_EXPIRE)
