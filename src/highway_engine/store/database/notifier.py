"""Tells other processes to read the database. A notification holds only ids, and may be lost."""

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from highway_engine.core.errors import Unavailable
from highway_engine.store.database.pool import Database, fresh_session
from highway_engine.store.database.sessions import Session

logger = logging.getLogger(__name__)

WORK = "work"
GATES = "gates"
TOKENS = "tokens"
SHARES = "shares"
PERMITS = "permits"

_TOPICS = WORK, TOKENS, SHARES, PERMITS
_CHANNEL = "highway_engine"
_NOTIFY = """select pg_notify($1, $2), current_setting('transaction_read_only') = 'off'"""
_TOPICS_PER_MESSAGE = 200  # a payload holds 8,000 bytes
_NON_URGENT_SECONDS = 0.025
_HEARTBEAT_SECONDS = 1


class Notifier:
    """A topic is a run's id, or one of the constants above.

    NOTIFY takes a global lock at commit, so topics are batched, and sent after the writes that
    they announce, on the process's one listening connection. Every process also sends a heartbeat
    when it connects and every second after, so a process that receives none sends no topics.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._sender = secrets.token_hex(4)
        self._session: Session | None = None
        self._unsent: set[str] = set()
        self._due = asyncio.Event()
        self._has_peers_until = 0.0
        self._known_peers: deque[str] = deque(maxlen=1000)
        self._listeners: dict[str, Callable[[], None]] = {}
        self.on_run: Callable[[str], None] = lambda run_id: None

    def sessions(self) -> list[Session]:
        return [self._session] if self._session and not self._session.is_closed() else []

    def listen(self, topic: str, listener: Callable[[], None]) -> None:
        self._listeners[topic] = listener

    def notify(self, topic: str, *, urgent: bool = True) -> None:
        if listener := self._listeners.get(topic):
            listener()
        self.notify_others(topic, urgent=urgent)

    def notify_others(self, topic: str, *, urgent: bool = True) -> None:
        if time.monotonic() > self._has_peers_until:
            return
        if urgent:
            self._due.set()
        elif not self._unsent:
            asyncio.get_running_loop().call_later(_NON_URGENT_SECONDS, self._due.set)
        self._unsent.add(topic)

    async def notify_now(self, db: Database, topic: str) -> None:
        """Send the notification before returning, for a caller that may be about to exit."""
        self.notify(topic, urgent=False)
        await db.fetch(_NOTIFY, _CHANNEL, f"{self._sender} {topic}")

    async def run(self) -> None:
        while True:
            try:
                async with fresh_session(self._url, prepared_statements=1) as self._session:
                    await self._serve(self._session)
            except Exception as error:
                timed_out = isinstance(error.__cause__, TimeoutError)
                is_routine = isinstance(error, Unavailable) and not timed_out
                logger.log(
                    logging.DEBUG if is_routine else logging.WARNING,
                    "Polling until the database's notifications are back: %s",
                    error,
                )
                await asyncio.sleep(0.25)

    async def _serve(self, connection: Session) -> None:
        connection.add_termination_listener(lambda _: self._due.set())
        await connection.add_listener(_CHANNEL, self._receive)
        self._due.set()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_HEARTBEAT_SECONDS):
                    await self._due.wait()
            topics = list(islice(self._unsent, _TOPICS_PER_MESSAGE))
            self._unsent.difference_update(topics)
            if not self._unsent:
                self._due.clear()
            payload = " ".join([self._sender, *topics])
            # A former primary still takes notifications, which no longer reach anybody.
            connection.is_writable = await connection.fetchval(_NOTIFY, _CHANNEL, payload, column=1)

    def _receive(self, connection: object, pid: int, channel: str, payload: object) -> None:
        sender, _, topics = str(payload).partition(" ")
        if sender == self._sender:
            return
        if sender not in self._known_peers:
            self._known_peers.append(sender)
            self._due.set()
        self._has_peers_until = time.monotonic() + 3 * _HEARTBEAT_SECONDS
        for topic in topics.split():
            if listener := self._listeners.get(topic):
                listener()
            elif topic not in _TOPICS:
                self.on_run(topic)
