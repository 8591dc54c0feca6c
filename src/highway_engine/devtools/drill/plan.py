"""The faults that a seed stands for. Where each one lands is up to the machine's timing."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from random import Random


class Kind(StrEnum):
    KILL = "kill"
    FREEZE = "freeze"
    API = "api"
    DEPLOY = "deploy"
    CRASH = "crash"
    DISCONNECT = "disconnect"
    SILENCE = "silence"
    READ_ONLY = "read-only"
    FAILOVER = "failover"
    LOST_TAIL = "lost-tail"
    DATABASE_CLOCK = "database-clock"
    WORKER_CLOCK = "worker-clock"
    CANCEL = "cancel"
    STOP = "stop"


# In a hundred. The rare ones take seconds each, and the common ones an instant.
_MIX = {
    Kind.KILL: 39,
    Kind.FREEZE: 2,
    Kind.API: 24,
    Kind.DEPLOY: 1,
    Kind.CRASH: 2,
    Kind.DISCONNECT: 10,
    Kind.SILENCE: 1,
    Kind.READ_ONLY: 1,
    Kind.FAILOVER: 1,
    Kind.LOST_TAIL: 1,
    Kind.DATABASE_CLOCK: 1,
    Kind.WORKER_CLOCK: 1,
    Kind.CANCEL: 8,
    Kind.STOP: 8,
}
_SHARE_IN_RECOVERY = 0.5


@dataclass(frozen=True)
class Fault:
    kind: Kind
    in_recovery: bool
    """It does not wait for the conversations to get over the fault before it."""
    pause: float
    seed: int
    """Decides the rest, such as the victim and how long it lasts."""


def plan_faults(seed: int, count: int, kinds: Collection[Kind]) -> list[Fault]:
    """One of each kind comes first, so that a short drill meets them all. Then shuffled decks."""
    random = Random(seed)
    chosen = [kind for kind in Kind if kind in kinds]
    deck = [kind for kind in chosen for _ in range(_MIX[kind])]
    dealt = random.sample(chosen, len(chosen))
    while len(dealt) < count:
        dealt += random.sample(deck, len(deck))
    return [
        Fault(
            kind,
            in_recovery=random.random() < _SHARE_IN_RECOVERY,
            pause=random.uniform(0, 0.15),
            seed=random.getrandbits(32),
        )
        for kind in dealt[:count]
    ]
