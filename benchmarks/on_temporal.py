"""The engine's own benchmarks again, with Temporal's development server as its runtime."""

from benchmarks import compare, scale
from benchmarks.site import Highway, Site
from benchmarks.workloads import Figures, measure


class ShortSteps:
    """The same workloads, with each step marked as short."""

    def __init__(self, client: Highway) -> None:
        self._client = client
        self.turn = client.turn

    async def open(self) -> str:
        return (await self._client.start("chat", short=True))["workflow_run_id"]

    async def job(self) -> str:
        return (await self._client.start("job", wait=30, short=True))["result"]["output"]


async def ordinary_activities(site: Site) -> Figures:
    """A hand-written workflow on Temporal, whose steps are ordinary activities."""
    return compare.run_peer("temporal", await site.start_temporal(), "ordinary")


async def highway_on_temporal(site: Site) -> Figures:
    """`highway`, on Temporal."""
    site.env["HWE_TEMPORAL_ADDRESS"] = await site.start_temporal()
    return await compare.highway(site)


async def short_steps_on_temporal(site: Site) -> Figures:
    """Turns and steps on Temporal, with each step marked as short."""
    site.env["HWE_TEMPORAL_ADDRESS"] = await site.start_temporal()
    await site.serve()
    return await measure(ShortSteps(await site.client()))


async def takeover_on_temporal(site: Site) -> Figures:
    """`takeover`, on Temporal."""
    site.env["HWE_TEMPORAL_ADDRESS"] = await site.start_temporal()
    return await scale.takeover(site)
