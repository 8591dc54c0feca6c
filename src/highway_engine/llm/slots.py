"""Limits the concurrent calls to a model server, and shares them fairly between tenants."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from highway_engine.core.quota import Quota

T = TypeVar("T")

PREEMPT_AFTER_SECONDS = 3.0


@dataclass(eq=False)
class _Ticket:
    """One call's place in the queue, and then its slot."""

    tenant_id: str
    is_preemptible: bool
    granted: asyncio.Event = field(default_factory=asyncio.Event)
    timeout: asyncio.Timeout | None = None
    """Set while the call is under way. Making it expire preempts the call."""
    is_preempted: bool = False


class Slots:
    """A free slot goes to the waiting tenant that holds the fewest. Ties are taken in turn.

    One tenant may use all the slots while no other wants any. So if none comes free for a while,
    a tenant with less than its share preempts the newest call of the tenant with the most. That
    call goes to the head of its tenant's queue, and is not preempted a second time.
    """

    def __init__(self, quota: Quota) -> None:
        self._quota = quota
        quota.on_room = self._grant
        self._running: dict[_Ticket, None] = {}
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, OrderedDict[_Ticket, None]] = {}
        self._queued = 0
        self._timers: dict[_Ticket, asyncio.TimerHandle] = {}

    async def run(
        self, tenant_id: str, work: Callable[[], Awaitable[T]], *, preemptible: bool
    ) -> T:
        """Call `work` in a slot, and once more if it is preempted."""
        call = _Ticket(tenant_id, preemptible)
        self._enqueue(call)
        try:
            while True:
                await call.granted.wait()
                try:
                    async with asyncio.timeout(None) as call.timeout:
                        return await work()
                except TimeoutError:
                    if not call.is_preempted:
                        raise
                preempted, call = call, _Ticket(tenant_id, is_preemptible=False)
                self._enqueue(call, first=True)
                self._leave(preempted)
        finally:
            self._leave(call)

    def _enqueue(self, call: _Ticket, *, first: bool = False) -> None:
        queue = self._waiting.setdefault(call.tenant_id, OrderedDict())
        queue[call] = None
        self._queued += 1
        queue.move_to_end(call, last=not first)
        self._grant()
        if not call.granted.is_set():
            loop = asyncio.get_running_loop()
            self._timers[call] = loop.call_later(PREEMPT_AFTER_SECONDS, self._preempt, call)

    def _leave(self, call: _Ticket) -> None:
        if call not in self._running:
            self._dequeue(call)
            self._quota.set_waiting(self._queued)
            return
        del self._running[call]
        self._held[call.tenant_id] -= 1
        if queue := self._waiting.pop(call.tenant_id, None):
            self._waiting[call.tenant_id] = queue  # the tenant moves to the back
        self._quota.give_back()

    def _dequeue(self, call: _Ticket) -> None:
        if timer := self._timers.pop(call, None):
            timer.cancel()
        del self._waiting[call.tenant_id][call]
        self._queued -= 1
        if not self._waiting[call.tenant_id]:
            del self._waiting[call.tenant_id]

    def _grant(self) -> None:
        while self._waiting and self._quota.try_take():
            call = next(iter(self._waiting[min(self._waiting, key=self._held.__getitem__)]))
            self._dequeue(call)
            self._running[call] = None
            self._held[call.tenant_id] += 1
            call.granted.set()
        self._quota.set_waiting(self._queued)

    def _preempt(self, waiter: _Ticket) -> None:
        """Free one slot, if that makes the shares more even."""
        if max(self._held.values(), default=0) < self._held[waiter.tenant_id] + 2:
            return
        # Count the slots of calls already being preempted for the tenants that will get them.
        leaving = Counter(call.tenant_id for call in self._running if call.is_preempted)
        held = self._held - leaving
        wanted = {tenant_id: len(queue) for tenant_id, queue in self._waiting.items()}
        for _ in range(leaving.total() + 1):
            if not (wanting := [tenant_id for tenant_id, count in wanted.items() if count]):
                return
            next_up = min(wanting, key=held.__getitem__)
            wanted[next_up] -= 1
            held[next_up] += 1
        candidates = [
            call
            for call in reversed(self._running)
            if call.is_preemptible and call.timeout and held[call.tenant_id] > held[next_up]
        ]
        if call := max(candidates, key=lambda call: held[call.tenant_id], default=None):
            assert call.timeout
            call.is_preemptible, call.is_preempted = False, True
            call.timeout.reschedule(0)
