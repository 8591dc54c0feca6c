"""`tools.long_running`: Highway's stand-in for slow work, which its examples use."""

import asyncio
from typing import Annotated

import msgspec

from highway_engine.core.values import JsonObject


async def simulate_work(
    iterations: Annotated[int, msgspec.Meta(ge=0, le=10**6)] = 1,
    delay_seconds: Annotated[float, msgspec.Meta(ge=0, le=86_400)] = 1,
) -> JsonObject:
    """Do nothing for `iterations` times `delay_seconds`."""
    await asyncio.sleep(iterations * delay_seconds)
    return {"iterations_completed": iterations, "total_iterations": iterations}
