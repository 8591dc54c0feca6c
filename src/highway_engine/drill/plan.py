"""The faults that a seed stands for. Where each one lands is up to the machine's timing."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from random import Random


class Kind(StrEnum):
    KILL = "kill"
    FREEZE = "freeze"
    API = "api"
    CRASH = "crash"
    DISCONNECT = "disconnect"


_MIX = {Kind.KILL: 4, Kind.FREEZE: 1, Kind.API: 2, Kind.CRASH: 1, Kind.DISCONNECT: 2}
_SHARE_IN_RECOVERY = 0.2


@dataclass(frozen=True)
class Fault:
    kind: Kind
    in_recovery: bool
    """It does not wait for the conversations to get over the fault before it."""
    pause: float
    victim: int
    oversleep: float
    """How long after its takeover a frozen worker wakes: soon, while its runs are still alive."""


def plan_faults(seed: int, count: int, kinds: Collection[Kind]) -> list[Fault]:
    """Kinds are dealt from a shuffled deck, so that even a short drill meets them all."""
    random = Random(seed)
    deck = [kind for kind, copies in _MIX.items() if kind in kinds for _ in range(copies)]
    dealt: list[Kind] = []
    while len(dealt) < count:
        dealt += random.sample(deck, len(deck))
    return [
        Fault(
            kind,
            in_recovery=random.random() < _SHARE_IN_RECOVERY,
            pause=random.uniform(0, 0.6),
            victim=random.randrange(2**16),
            oversleep=random.uniform(0, 0.5),
        )
        for kind in dealt[:count]
    ]
