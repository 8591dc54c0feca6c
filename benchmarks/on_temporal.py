"""The engine's own benchmarks again, with Temporal's development server as its runtime."""

import asyncio
import shutil
import sys

from benchmarks import compare, scale
from benchmarks.site import Site, free_port, wait_for_port
from benchmarks.workloads import Figures


async def start_temporal(site: Site) -> str:
    if not shutil.which("temporal"):
        sys.exit("The `temporal` command is not on PATH. conda-forge has it as temporalio-cli.")
    port, file = free_port(), str(site.folder / "temporal.db")
    options = ["--headless", "--ip", "127.0.0.1", "--port", str(port), "--db-filename", file]
    site.spawn(["temporal", "server", "start-dev", *options])
    await wait_for_port(port)
    await asyncio.sleep(2)  # its services settle after the port opens
    return f"127.0.0.1:{port}"


async def highway_on_temporal(site: Site) -> Figures:
    """`highway`, on Temporal."""
    site.env["HWE_TEMPORAL_ADDRESS"] = await start_temporal(site)
    return await compare.highway(site)


async def takeover_on_temporal(site: Site) -> Figures:
    """`takeover`, on Temporal."""
    site.env["HWE_TEMPORAL_ADDRESS"] = await start_temporal(site)
    return await scale.takeover(site)
