"""Waits out a model's outage for as long as the agent allows, and tells the user."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from highway_engine.chat.events import ModelRetrying
from highway_engine.chat.writer import MessageRef, emit
from highway_engine.core.errors import describe
from highway_engine.core.steps import current_step
from highway_engine.llm import ModelUnavailable
from highway_engine.llm.outages import plan_wait
from highway_engine.settings import current_settings


@asynccontextmanager
async def waiting_out_outages(seconds: float | None, ref: MessageRef | None) -> AsyncIterator[None]:
    """For a step with `MODEL_RETRY`, which does the waiting. `ref` is the reply that is held up."""
    try:
        yield
    except ModelUnavailable as error:
        step = current_step()
        await plan_wait(
            error, current_settings().models.outage_seconds if seconds is None else seconds
        )
        if ref and error.outage_pause is not None:
            retry_at = step.engine.clock.now() + timedelta(seconds=error.outage_pause)
            await emit(step, ref.run_id, ref.delta(None))
            retrying = ModelRetrying(
                ref.id,
                step.attempt,
                retry_at,
                describe(error),
                agent=ref.agent,
                background=ref.background,
            )
            await emit(step, ref.run_id, retrying)
        raise
