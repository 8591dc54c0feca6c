"""Checkpoints let a step that lost its worker go on from where it was. Each is an event."""

from highway_engine.core.errors import LimitExceeded
from highway_engine.core.events import LogEvent, StepCheckpointed
from highway_engine.core.steps import RunningStep
from highway_engine.core.values import Json

MAX_CHECKPOINT_BYTES = 64 * 2**10


async def save_checkpoint(step: RunningStep | None, value: Json) -> None:
    event = LogEvent.new(StepCheckpointed(step.id if step else "", value))
    if len(event.data) > MAX_CHECKPOINT_BYTES:
        raise LimitExceeded(
            f"A checkpoint of {len(event.data):,} bytes is over the limit of "
            f"{MAX_CHECKPOINT_BYTES:,}. Save a position, and keep the data elsewhere."
        )
    if step:
        await step.emit(event)


async def load_checkpoint(step: RunningStep | None, default: Json) -> Json:
    event = await step.services.latest_event(step.id, StepCheckpointed.type) if step else None
    return event.read(StepCheckpointed).value if event else default
