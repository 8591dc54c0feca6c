"""Sends outbound webhooks' deliveries as they fall due. Every worker runs one sender."""

import asyncio
import logging
import random
import time
from collections import Counter
from contextlib import suppress
from http import HTTPStatus

import msgspec

from highway_engine.core.errors import EngineError, Unavailable
from highway_engine.core.retry_after import retry_after
from highway_engine.outbound import fetch
from highway_engine.settings import AllowedHosts
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.store import Store
from highway_engine.store.tenants.deliveries import DeliveryAttempt
from highway_engine.webhooks.signatures import sign

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25
TIMEOUT_SECONDS = 15
LEASE_SECONDS = 2 * TIMEOUT_SECONDS
MAX_IN_FLIGHT = 256
MAX_IN_FLIGHT_PER_WEBHOOK = 8
RETRY_SECONDS = (5, 60, 300, 1800, *(hours * 3600 for hours in (2, 5, 10, 14, 20, 24)))


class WebhookSender:
    def __init__(self, store: Store, allowed_hosts: AllowedHosts) -> None:
        self._store = store
        self._allowed_hosts = allowed_hosts
        self._sending: dict[asyncio.Task[None], str] = {}
        self._has_room = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                self._has_room.clear()
                with suppress(Unavailable):
                    await self._start_due(group)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._has_room.wait(), POLL_SECONDS)

    async def _start_due(self, group: asyncio.TaskGroup) -> None:
        # Counted from before the claim, so that an attempt ends well before its lease does.
        deadline = time.monotonic() + TIMEOUT_SECONDS
        busy = Counter(self._sending.values())
        for attempt in await self._store.deliveries.claim(
            busy, MAX_IN_FLIGHT_PER_WEBHOOK, MAX_IN_FLIGHT - busy.total(), LEASE_SECONDS
        ):
            task = group.create_task(self._deliver(attempt, deadline))
            self._sending[task] = attempt.webhook_id
            task.add_done_callback(self._done)

    def _done(self, task: asyncio.Task[None]) -> None:
        del self._sending[task]
        self._has_room.set()

    async def _deliver(self, attempt: DeliveryAttempt, deadline: float) -> None:
        if (seconds := round(deadline - time.monotonic(), 1)) <= 0:
            return  # this process was stalled, and another may have claimed the delivery
        requested = None
        try:
            secret = self._store.webhooks.decrypt(
                attempt.tenant_id, attempt.name, attempt.ciphertext
            )
            body = msgspec.json.encode(attempt.message)
            headers = sign(secret.secrets, attempt.id, body) | {"content-type": "application/json"}
            response = await fetch(
                "POST",
                secret.url,
                allowed_hosts=self._allowed_hosts,
                headers=headers,
                content=body,
                timeout=seconds,
                head_only=True,
            )
            status, requested = response.status_code, retry_after(response.headers)
            error = None if response.is_success else f"{response.url.host} answered {status}."
            if status == HTTPStatus.GONE:
                await retry_unavailable(self._store.webhooks.pause, attempt.webhook_id)
        except EngineError as failure:
            error = str(failure)[:500]
        except Exception as failure:
            logger.exception("Delivery %s failed", attempt.id)
            error = f"The server failed with {type(failure).__name__}."
        pause = pause_after(attempt.number, requested) if error else None
        await retry_unavailable(self._store.deliveries.record_outcome, attempt, error, pause)


def pause_after(attempts: int, requested: float | None) -> float | None:
    """The seconds until the next attempt, if any. `requested` is the receiver's Retry-After."""
    if attempts > len(RETRY_SECONDS):
        return None
    requested = min(requested or 0, RETRY_SECONDS[-1])
    return max(requested, RETRY_SECONDS[attempts - 1] * random.uniform(1, 1.1))
