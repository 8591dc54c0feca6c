"""The engine's own benchmarks again, with Temporal's development server as its runtime."""

from benchmarks import compare, scale
from benchmarks.site import Site
from benchmarks.workloads import Figures


async def highway_on_temporal(site: Site) -> Figures:
    """`highway`, on Temporal."""
    site.env["HWE_TEMPORAL_ADDRESS"] = await site.start_temporal()
    return await compare.highway(site)


async def takeover_on_temporal(site: Site) -> Figures:
    """`takeover`, on Temporal."""
    site.env["HWE_TEMPORAL_ADDRESS"] = await site.start_temporal()
    return await scale.takeover(site)
