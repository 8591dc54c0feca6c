"""A child workflow is a step that starts a run, and a wait for the message that it sends back."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from highway_engine.core.driver import ChildCall, Driver, Wait, shielded
from highway_engine.core.errors import ChildFailed, Failure, StepFailed
from highway_engine.core.events import ChildEnded, ChildStarted, LogEvent, inbox_name
from highway_engine.core.fingerprints import fingerprint
from highway_engine.core.runs import RunInfo, Status
from highway_engine.core.steps import StepCall, current_step
from highway_engine.core.values import Json


async def run_child(driver: Driver, parent: RunInfo, call: ChildCall) -> Json:
    def step(name: str, function: Callable[..., object], *args: object) -> StepCall:
        return StepCall(f"{call.id}/{name}", call.workflow_name, function, args, kind="internal")

    async def start(new_id: str) -> str:
        # The id comes from the log, since a fork inherits children under its original's ids.
        starting = step("start", _start, new_id, call)
        starting.input = call.inputs
        starting.fingerprint = fingerprint(call.inputs, parent.id)
        created = await driver.step(starting)
        is_limited = not isinstance(created, str)
        run_id: str = created["limited"] if is_limited else created
        driver.record(LogEvent.new(ChildStarted(run_id, call.workflow_name, is_limited)))
        return run_id

    child_id = parent.derive_id(call.id)
    starting = asyncio.create_task(start(child_id))
    try:
        # An interrupted start could commit after the cancellation, and leave the child running.
        child_id = await asyncio.shield(starting)
        ended = await driver.wait(_end_of(child_id, f"{call.id}/end", call))
    except StepFailed as error:
        raise ChildFailed(error.failure, child_id) from None
    except asyncio.CancelledError:
        with shielded(), suppress(StepFailed):  # it was never started
            child_id = await starting
            await driver.step(step("cancel", _cancel, child_id))
            await driver.wait(_end_of(child_id, f"{call.id}/cancelled", call))
        raise
    assert ended
    report = ended.read(ChildEnded)
    if report.status == Status.COMPLETED:
        return report.output
    cancelled = Failure(code="cancelled", type="ChildFailed", message="The child was cancelled.")
    raise ChildFailed(report.error or cancelled, child_id)


def _end_of(child_id: str, wait_id: str, call: ChildCall) -> Wait:
    name = inbox_name(ChildEnded.type, child_id)
    return Wait(wait_id, (name,), None, call.workflow_name)


async def _start(child_id: str, call: ChildCall) -> str | dict[str, str]:
    is_limited = await current_step().services.start_child(
        child_id, call.workflow_name, call.inputs, is_python=call.is_python
    )
    return {"limited": child_id} if is_limited else child_id


async def _cancel(child_id: str) -> None:
    await current_step().services.cancel_child(child_id)
