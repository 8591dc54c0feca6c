"""Divides the installation's limits on requests, streams and model calls among its processes.

The shares of a limit never add up to more than the limit. A process asks for a larger share before
it has used its own up, and keeps it until another runs short. So only a limit that is new to the
process, a sudden burst or a limit that is nearly reached makes anybody wait for the database.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import NamedTuple, TypeVar, cast
from uuid import UUID, uuid4, uuid5

from highway_engine.core.errors import Unavailable
from highway_engine.core.flow import MAX_LIMIT
from highway_engine.core.quota import Quota, fair_shares
from highway_engine.store.database.notifier import SHARES, Notifier
from highway_engine.store.database.pool import Database

Q = TypeVar("Q", bound=Quota)

RENEW_SECONDS = 1.0
CONTENDED_SECONDS = 0.1
"""Between exchanges while some process is short. Behind a pooler, nothing else tells of changes."""
LEASE = timedelta(seconds=5)
"""A process that is silent for this long loses its shares."""
PAUSE_SECONDS = 0.01
"""Between two exchanges, which bounds what a flood of refused requests costs the database."""
IDLE_SECONDS = 600
LEAVE_SECONDS = 1
MANY_PROCESSES = 32
"""So many can each start to use a limit, and none has to wait for another to give some back."""

_QUOTAS = UUID("0b0e7c0e-5a55-4c0b-8f6e-6a1d3f1f7a26")
_EXCHANGE = """
select quota, holder, share, wanted, is_recalled
from exchange_shares($1, $2, $3, $4, $5, $6, $7, $8, $9)
"""


class _Share(NamedTuple):
    quota: UUID
    holder: UUID
    share: int
    wanted: int
    is_recalled: bool = False


@dataclass(eq=False)
class _Holding:
    """A quota of this process, and what the database last said of it."""

    id: UUID
    quota: Quota
    own: _Share
    shares: list[_Share] = field(default_factory=list)
    """Everybody's, beginning with the one that has waited longest to grow."""
    grow_from: int = 0
    """With a demand above this, it asks for more."""
    used_at: float = 0

    @property
    def others(self) -> list[_Share]:
        return [each for each in self.shares if each.holder != self.own.holder]

    @property
    def is_exhausted(self) -> bool:
        others = self.others
        in_use = self.quota.used + sum(min(each.share, each.wanted) for each in others)
        return in_use >= self.quota.limit and not any(each.is_recalled for each in others)

    def target(self) -> int:
        """Its fair share, and some to spare. It may not know of the others, so it is modest."""
        quota, shares = self.quota, self.shares or [self.own]
        own = shares.index(self.own)
        wants = [quota.wanted if each is self.own else each.wanted for each in shares]
        fair = fair_shares(quota.limit, wants)
        spare = (quota.limit - sum(fair)) // (2 * len(shares))
        target = fair[own] + min(spare, max(fair[own], quota.limit // MANY_PROCESSES))
        is_needed = any(each.wanted > each.share for each in self.others)
        return target if is_needed else max(target, self.own.share)

    def needs_writing(self) -> bool:
        quota, own = self.quota, self.own
        room = quota.limit - sum(each.share for each in self.others)
        share = max(min(self.target(), room), quota.used)
        return own.is_recalled or (share, quota.wanted) != (own.share, own.wanted)


class Shares:
    def __init__(self, db: Database, notifier: Notifier) -> None:
        self._db = db
        self._notifier = notifier
        self._id = uuid4()
        self._has_lease = False
        self._holdings: dict[Hashable, _Holding] = {}
        self._by_id: dict[UUID, _Holding] = {}
        self._changed: set[_Holding] = set()
        self._contended: set[_Holding] = set()
        self._dropped: set[UUID] = set()
        self._drop_idle_at = 0.0
        self._due = asyncio.Event()
        self._is_leaving = False
        self._has_left = asyncio.Event()
        notifier.listen(SHARES, self._due.set)

    def quota(self, kind: Callable[[int], Q], limit: int, *name: str) -> Q:
        """This process's part of the limit with that name. Keep it only while it is in use."""
        key = limit, *name  # while a deploy changes a limit, the old and the new hold separately
        if (holding := self._holdings.get(key)) is None:
            id = uuid5(_QUOTAS, repr(key))
            holding = _Holding(id, kind(min(limit, MAX_LIMIT)), _Share(id, self._id, 0, 0))
            holding.quota.share = 0
            holding.quota.on_demand = partial(self._on_demand, holding)
            self._holdings[key] = self._by_id[id] = holding
        holding.used_at = time.monotonic()
        return cast(Q, holding.quota)

    async def keep_exchanging(self) -> None:
        """Get shares as they are needed, until `leave`."""
        while not self._is_leaving:
            self._due.clear()
            self._drop_idle()
            if self._holdings or self._dropped:
                with suppress(Unavailable):
                    await self._exchange()
                await asyncio.sleep(PAUSE_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(CONTENDED_SECONDS if self._contended else RENEW_SECONDS):
                    await self._due.wait()
        with suppress(Unavailable):
            await self._db.fetch("delete from share_holders where id = $1", self._id)
        self._has_left.set()

    async def leave(self) -> None:
        """Give up all shares, if the database answers soon."""
        if self._has_lease:
            self._is_leaving = True
            self._due.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_left.wait(), LEAVE_SECONDS)

    def _on_demand(self, holding: _Holding) -> None:
        if holding.quota.is_contended or holding.quota.wanted > holding.grow_from:
            self._changed.add(holding)
            self._due.set()

    async def _exchange(self) -> None:
        is_new, dropped = not self._has_lease, list(self._dropped)
        changed = set(self._by_id.values() if is_new else self._changed)
        self._changed.clear()
        claims = [_claim(holding) for holding in changed]
        columns = [[claim[n] for claim in claims] for n in range(5)]
        try:
            rows = await self._db.fetch(_EXCHANGE, self._id, LEASE, is_new, dropped, *columns)
        except Exception:
            self._changed |= changed
            for holding in changed:  # it goes by what it last knew of the others
                holding.quota.share = holding.target()
                holding.grow_from = holding.quota.share * 3 // 4
                holding.quota.on_room()
            raise
        self._dropped.difference_update(dropped)
        self._has_lease = not rows or rows[0]["quota"] is not None
        if not self._has_lease:  # so all its shares are claimed afresh
            self._due.set()
            return
        shares: dict[UUID, list[_Share]] = defaultdict(list)
        for row in rows:
            shares[row["quota"]].append(_Share(**row))
        calmed, self._contended = self._contended, set()
        for holding in calmed:
            holding.quota.is_contended = False
            if holding.id not in shares:  # what it knows of the others is out of date
                holding.shares = []
                holding.quota.share = holding.own.share
                holding.quota.on_room()
        for id in shares.keys() & self._by_id.keys():
            self._apply(self._by_id[id], shares[id], self._by_id[id] in changed)
        if not (self._contended | calmed).isdisjoint(changed):
            self._notifier.notify_others(SHARES)

    def _apply(self, holding: _Holding, shares: list[_Share], was_claimed: bool) -> None:
        own = next((each for each in shares if each.holder == self._id), None)
        if own is None:  # its first claim has yet to be made
            return
        quota = holding.quota
        has_grown = own.share > holding.own.share
        holding.own, holding.shares = own, shares
        quota.is_contended = any(each.wanted > each.share or each.is_recalled for each in shares)
        quota.refresh()
        # A share that has just come is used once, even if it is another's turn by now.
        quota.share = own.share if has_grown else min(own.share, holding.target())
        quota.on_room()
        quota.share = min(own.share, holding.target())
        if quota.waiting and own.wanted > own.share and holding.is_exhausted:
            quota.on_exhausted()
        if has_grown or holding.grow_from > own.share:
            holding.grow_from = own.share * 3 // 4
        elif was_claimed:  # in vain
            holding.grow_from = own.share
        if quota.is_contended:
            self._contended.add(holding)
        if (quota.is_contended or quota.waiting) and holding.needs_writing():
            self._changed.add(holding)
            self._due.set()
        else:
            self._changed.discard(holding)

    def _drop_idle(self) -> None:
        if (now := time.monotonic()) < self._drop_idle_at:
            return
        self._drop_idle_at = now + IDLE_SECONDS
        for key, holding in list(self._holdings.items()):
            holding.quota.refresh()
            if holding.used_at < now - IDLE_SECONDS and not holding.quota.wanted:
                del self._holdings[key], self._by_id[holding.id]
                self._changed.discard(holding)
                self._dropped.add(holding.id)


def _claim(holding: _Holding) -> tuple[UUID, int, int, int, int]:
    """What it gives up is out of its reach before the others can take it."""
    quota = holding.quota
    quota.refresh()
    target = holding.target()
    quota.share = min(quota.share, target)
    return holding.id, quota.limit, target, quota.used, quota.wanted
