"""A process that imports this forgets the unrepeatable steps that a failover's replica lacked."""

from highway_engine.store.recovery.lost_steps import LostSteps


async def _none(steps, begun_before):
    return 0


assert LostSteps.find_lost
LostSteps.find_lost = _none
