"""The Python workflows of a drill. Only its API and its workers import this."""

import os

from highway_engine import Agent, Context, workflow
from highway_engine.devtools.drill.services import OPENING_SECONDS, agent_fields

_agent = Agent("drill_agent", **agent_fields(os.environ["DRILL_SERVICE_URL"]))


@workflow
async def drill_chat(ctx: Context) -> None:
    await ctx.sleep(OPENING_SECONDS)
    if "DRILL_BROKEN_RELEASE" in os.environ:
        raise NameError("This release is broken on purpose, and will be rolled back.")
    await _agent.chat(ctx)


@workflow
async def drill_tick(ctx: Context) -> None:
    """For a schedule to start."""
