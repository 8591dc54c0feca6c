"""One process's connections to the database, and the tables behind them."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Self

from highway_engine.core.background import running
from highway_engine.core.clock import Clock
from highway_engine.core.grants import Grants
from highway_engine.core.runs import RunInfo
from highway_engine.core.services import Services
from highway_engine.store.coordination.breakers import Breakers
from highway_engine.store.coordination.shared_events import SharedEvents
from highway_engine.store.coordination.task_claims import TaskClaims
from highway_engine.store.database.notifier import Notifier
from highway_engine.store.database.pool import Database, fresh_session, retry_unavailable
from highway_engine.store.log.feed import Feed
from highway_engine.store.log.fences import Fence
from highway_engine.store.log.reader import LogReader
from highway_engine.store.log.writer import WRITER_SETTINGS, LogWriter
from highway_engine.store.migrate import migrate
from highway_engine.store.recovery.failover import Failover
from highway_engine.store.recovery.holds import Holds
from highway_engine.store.recovery.lost_steps import LostSteps
from highway_engine.store.recovery.rewinds import Rewinds
from highway_engine.store.recovery.watchdog import Watchdog
from highway_engine.store.runs.admission import RunAdmission
from highway_engine.store.runs.approvals import Approvals
from highway_engine.store.runs.children import ChildRuns
from highway_engine.store.runs.control import RunControl
from highway_engine.store.runs.creation import RunCreator
from highway_engine.store.runs.deletion import Deletion
from highway_engine.store.runs.forks import Forks
from highway_engine.store.runs.parking import Parking
from highway_engine.store.runs.queries import Runs
from highway_engine.store.scheduling.claims import Claims
from highway_engine.store.scheduling.schedules import Schedules
from highway_engine.store.services import RunServices
from highway_engine.store.temporal.outbox import Outbox
from highway_engine.store.temporal.payloads import PayloadStore
from highway_engine.store.temporal.writer import TemporalLogWriter
from highway_engine.store.tenants.definitions import Definitions
from highway_engine.store.tenants.deliveries import Deliveries
from highway_engine.store.tenants.secrets import Secrets
from highway_engine.store.tenants.tokens import Tokens
from highway_engine.store.tenants.usage import Usage
from highway_engine.store.tenants.webhooks import Webhooks

logger = logging.getLogger(__name__)

QUERY_CONNECTIONS = 8
ENGINE_CONNECTIONS = 4


class Store:
    def __init__(
        self, url: str, secret_key: Callable[[], str], clock: Clock, grants: Grants, *, pooled: bool
    ) -> None:
        self.url = url
        self.clock = clock
        self.db = Database(url, QUERY_CONNECTIONS, pooled=pooled)
        # Runs advance on connections of their own, so that slow queries never hold them up.
        self._engine_db = Database(url, ENGINE_CONNECTIONS, WRITER_SETTINGS, pooled=pooled)

        self.notifier = Notifier(url)
        self.watchdog = Watchdog(url, self._engine_db, self.db, self.notifier, clock)
        self.feed = Feed(LogReader(self._engine_db))
        self.notifier.on_run = self.feed.refresh
        self.log = LogWriter(self._engine_db, self.feed, self.notifier, clock)
        self.claims = Claims(self._engine_db)
        self.outbox = Outbox(self._engine_db)
        self.temporal_log = TemporalLogWriter(self._engine_db, self.log, LogReader(self._engine_db))

        self.events = LogReader(self.db)
        self.runs = Runs(self.db)
        self.approvals = Approvals(self.db, self.log, clock)
        self.control = RunControl(self.log, self.runs, self.events, self.approvals)
        self.definitions = Definitions(self.db, grants)
        self.children = ChildRuns(self.db, self.runs, self.control)
        self.forks = Forks(self.db, self.events, self.notifier, clock)
        self.creator = RunCreator(self._engine_db, self.notifier, clock)
        self.admission = RunAdmission(self.runs, self.definitions, self.creator, self.forks)
        self.deletion = Deletion(self.db, clock)
        self.payloads = PayloadStore(self.db)
        self.parking = Parking(self.db, self.log)
        self.schedules = Schedules(self.db, self.definitions, self.admission, clock)
        self.holds = Holds(self.db, self.control, self.schedules, clock)
        self.shared_events = SharedEvents(self.db, self.control, clock)
        self.task_claims = TaskClaims(self.db)
        self.breakers = Breakers(self.db)
        self.tokens = Tokens(self.db, self.notifier, clock)
        self.secrets = Secrets(self.db, secret_key)
        self.webhooks = Webhooks(self.db, self.secrets)
        self.deliveries = Deliveries(self.db)
        self.usage = Usage(self.db)

        self.lost_steps = LostSteps(self._engine_db)
        self.rewinds = Rewinds(self.db, self.events)
        self.failover = Failover(
            self._engine_db, self.feed, self.lost_steps, self.rewinds, self.parking
        )
        self.feed.on_loss = self.log.on_answer = self.failover.notice

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        url: str,
        secret_key: Callable[[], str],
        clock: Clock | None = None,
        grants: Grants | None = None,
    ) -> AsyncIterator[Self]:
        await migrate(url)
        pooled = await retry_unavailable(_is_behind_pooler, url)
        store = cls(url, secret_key, clock or Clock(), grants or Grants(), pooled=pooled)
        await asyncio.gather(store.db.open(), store._engine_db.open())
        async with running(
            store.watchdog.keep_probing,
            store.watchdog.watch_for_silence,
            store.log.run,
            store.creator.commits.run,
            store.temporal_log.commits.run,
            *(() if pooled else (store.notifier.run,)),
            store.feed.answer_rings,
            store.feed.poll,
            store.failover.run,
            store.holds.watch,
            store.usage.writer.run,
        ):
            try:
                await retry_unavailable(store.watchdog.probe)  # which sets the clock
                await retry_unavailable(store.holds.hold_if_restored)
                yield store
            finally:  # before the loops end, or one could wait on a silent connection
                store.db.close()
                store._engine_db.close()

    def services_for(self, run: RunInfo, source: Fence) -> Services:
        return RunServices(self, run, source)


async def _is_behind_pooler(url: str) -> bool:
    async with fresh_session(url) as session:
        pooled = session.is_pooled
    if pooled:
        logger.info(
            "The database is behind a pooler, so processes poll for each other's news and a dead "
            "worker is missed only by its heartbeat. A direct connection is quicker at both."
        )
    return pooled
