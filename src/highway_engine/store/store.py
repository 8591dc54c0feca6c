"""One process's connections to the database, and the background tasks that keep them working."""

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
from highway_engine.settings.files import FileSettings
from highway_engine.store.database.notifier import Notifier
from highway_engine.store.database.pool import Database, fresh_session, retry_unavailable
from highway_engine.store.log.fences import Fence
from highway_engine.store.log.writer import WRITER_SETTINGS
from highway_engine.store.migrate import migrate
from highway_engine.store.recovery.failover import Failover
from highway_engine.store.recovery.holds import Holds
from highway_engine.store.recovery.lost_steps import LostSteps
from highway_engine.store.recovery.rewinds import Rewinds
from highway_engine.store.recovery.watchdog import Watchdog
from highway_engine.store.services import RunServices
from highway_engine.store.tables import Tables

logger = logging.getLogger(__name__)

QUERY_CONNECTIONS = 8
ENGINE_CONNECTIONS = 4


class Store(Tables):
    def __init__(
        self,
        url: str,
        secret_key: Callable[[], str],
        clock: Clock,
        grants: Grants,
        files: FileSettings,
        *,
        pooled: bool,
    ) -> None:
        self.url = url
        self.db = Database(url, QUERY_CONNECTIONS, pooled=pooled)
        self._engine_db = Database(url, ENGINE_CONNECTIONS, WRITER_SETTINGS, pooled=pooled)
        self.notifier = Notifier(url)
        super().__init__(self.db, self._engine_db, self.notifier, secret_key, clock, grants, files)
        self.notifier.on_run = self.feed.refresh

        self.watchdog = Watchdog(url, self._engine_db, self.db, self.notifier, clock)
        self.holds = Holds(self.db, self.control, self.schedules, clock)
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
        files: FileSettings | None = None,
    ) -> AsyncIterator[Self]:
        await migrate(url)
        pooled = await retry_unavailable(_is_behind_pooler, url)
        clock, grants, files = clock or Clock(), grants or Grants(), files or FileSettings()
        store = cls(url, secret_key, clock, grants, files, pooled=pooled)
        await asyncio.gather(store.db.open(), store._engine_db.open())
        async with running(
            store.watchdog.keep_probing,
            store.watchdog.watch_for_silence,
            store.watchdog.end_abandoned_transactions,
            store.log.commits.run,
            store.creator.commits.run,
            store.temporal_log.commits.run,
            *(() if pooled else (store.notifier.run,)),
            store.feed.read_when_notified,
            store.feed.poll,
            store.failover.run,
            store.holds.watch,
            store.usage.commits.run,
            store.shares.keep_exchanging,
        ):
            try:
                await retry_unavailable(store.watchdog.probe)  # which sets the clock
                await retry_unavailable(store.holds.hold_if_restored)
                try:
                    yield store
                finally:
                    await store.shares.leave()
            finally:  # before the loops end, or one could wait on a silent connection
                store.db.close()
                store._engine_db.close()

    def services_for(self, run: RunInfo, fence: Fence) -> Services:
        return RunServices(self, run, fence)


async def _is_behind_pooler(url: str) -> bool:
    async with fresh_session(url) as session:
        pooled = session.is_pooled
    if pooled:
        logger.info(
            "The database is behind a pooler, so processes poll for each other's writes, and a "
            "dead worker is noticed only by its heartbeat. A direct connection is quicker at both."
        )
    return pooled
