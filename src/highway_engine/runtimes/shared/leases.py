"""Decides which other workers are dead, from what one worker has seen of them.

Each worker times the others' leases itself, and only while the database answers. So neither an
outage nor a jump of any clock can make a lease expire.
"""

import os
import time
from datetime import datetime
from functools import cache
from pathlib import Path

from highway_engine.store.scheduling.worker_leases import LEASE_SECONDS, Peer

LATE_SECONDS = 3
RECONNECT_SECONDS = 0.5
"""How long a worker on another host has to take its lock again, before it counts as killed."""


class LeaseMonitor:
    def __init__(self) -> None:
        self._beats: dict[int, tuple[datetime, float]] = {}  # and when each was first seen
        self._unlocked_since: dict[int, float] = {}
        self._seen_at = 0.0
        self.is_anyone_late = False

    def restart(self) -> None:
        self._beats.clear()
        self._unlocked_since.clear()

    def dead(self, peers: list[Peer]) -> set[int]:
        now = time.monotonic()
        if now - self._seen_at > LATE_SECONDS:  # whatever delayed us may have delayed everybody
            self.restart()
        before, self._beats, self._seen_at = self._beats, {}, now
        self._unlocked_since = {
            peer.id: self._unlocked_since.get(peer.id, now) for peer in peers if peer.lacks_lock
        }
        dead, self.is_anyone_late = set(), False
        for peer in peers:
            beat, since = before.get(peer.id, (None, now))
            since = since if beat == peer.heartbeat_at else now
            self._beats[peer.id] = peer.heartbeat_at, since
            self.is_anyone_late |= now - since > LATE_SECONDS
            without_lock = now - max(since, self._unlocked_since.get(peer.id, now))
            if now - since > LEASE_SECONDS or _was_killed(peer, without_lock):
                dead.add(peer.id)
        return dead


def _was_killed(peer: Peer, seconds_without_lock: float) -> bool:
    """A lost lock may be only a lost connection. On the same host, there is no need to guess."""
    if not peer.lacks_lock:
        return False
    if peer.process and (host := _host()) and peer.process.startswith(host):
        return process_identity(int(peer.process.split()[-2])) != peer.process
    return peer.had_lock and seconds_without_lock >= RECONNECT_SECONDS


def process_identity(pid: int) -> str | None:
    """A name that no other process has ever had. None if it has ended, or there is no /proc."""
    try:
        stat = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, started_at = stat[0], int(stat[19])
    host = _host()
    return f"{host}{pid} {started_at}" if host and state not in b"ZX" else None


@cache
def _host() -> str | None:
    """A value that is equal for processes that can see each other in /proc."""
    try:
        if Path("/proc/self").readlink().name != str(os.getpid()):
            return None
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.geteuid()} "
    except OSError:
        return None
