"""A process that imports this times other workers' leases by the database's clock."""

from highway_engine.runtimes.shared.leases import LeaseMonitor
from highway_engine.store.scheduling.worker_leases import LEASE_SECONDS


def _dead(leases, peers):
    beats = {peer.id: peer.heartbeat_at.timestamp() for peer in peers}
    return {id for id, at in beats.items() if at < max(beats.values()) - LEASE_SECONDS}


assert LeaseMonitor.dead
LeaseMonitor.dead = _dead
