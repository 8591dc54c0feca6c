"""Finding runs and steering them."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import msgspec

from highway_engine.api.bodies import convert
from highway_engine.api.conversation import run_for_user
from highway_engine.api.routes.submit import Waiting, wait_for_end
from highway_engine.api.routing import Call, check_id, route
from highway_engine.api.views import Paged, PageSize, RunView
from highway_engine.core import clock
from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import Conflict, Forbidden, InvalidInput
from highway_engine.core.grants import may_use
from highway_engine.core.runs import Status
from highway_engine.engine import run_id_for
from highway_engine.store.runs.queries import Run, RunFilter
from highway_engine.store.tenants.definitions import Target

CANCEL_WAIT_SECONDS = 1


class RunQuery(Paged, kw_only=True):
    page_size: PageSize = 20
    status: str | None = None
    """One status, or several with commas between."""
    workflow_name: str | None = None
    parent_run_id: str | None = None
    days: Annotated[float, msgspec.Meta(gt=0, le=36500)] | None = None
    cursor: str | None = None
    """The `next_cursor` of the page before. Unlike `page`, it costs the same at any depth."""


class RunList(msgspec.Struct):
    workflows: list[RunView]
    next_cursor: str | None


class Cancellation(msgspec.Struct):
    reason: str | None = None
    force: bool = False
    """End the run at once, with no clean-up."""


class RetryOptions(msgspec.Struct):
    from_start: bool = False


class ForkOptions(msgspec.Struct):
    step_id: str
    force: bool = False
    """Fork even if that could repeat an unrepeatable step or a child."""


class NewRun(msgspec.Struct):
    original_workflow_run_id: str
    workflow_run_id: str
    new_workflow_run_id: str
    new_run_id: str
    message: str


class Deleted(msgspec.Struct):
    deleted: str


@route("GET", "/workflows", Permission.VIEW_WORKFLOWS)
async def list_runs(call: Call, query: RunQuery) -> RunList:
    """List runs, newest first, without their inputs and results."""
    by = RunFilter(workflow_name=query.workflow_name)
    if query.status:
        by.statuses = convert(query.status.split(","), list[Status], "The status")
    if query.parent_run_id:
        by.parent_id = check_id("parent_run_id", query.parent_run_id)
    if query.days:
        by.since = clock.steady.now() - timedelta(days=query.days)
    if query.cursor:
        at, _, run_id = query.cursor.partition("_")
        created_at = convert(at, datetime, "The cursor")
        if created_at.tzinfo is not UTC:
            raise InvalidInput("The cursor must be the `next_cursor` of an earlier page.")
        by.before = created_at, check_id("The cursor's end", run_id)
    runs = await call.store.runs.find(call.tenant_id, by, query.page_size + 1, query.offset)
    page = runs[: query.page_size]
    cursor = None
    if len(runs) > len(page):
        cursor = f"{page[-1].created_at:%Y-%m-%dT%H:%M:%S.%f}Z_{page[-1].info.id}"
    return RunList([RunView.of(run) for run in page], cursor)


@route(
    "GET",
    "/workflows/{run_id}",
    Permission.VIEW_WORKFLOW_STATUS,
    in_chat=ChatPermission.READ_CONVERSATION,
)
async def get_run(call: Call, run_id: str, query: Waiting) -> RunView:
    """Get a run. `wait` holds the answer until it ends."""
    run = await call.store.runs.describe(call.tenant_id, run_id)
    run = await wait_for_end(call, run, query.wait)
    sees_all = call.may(Permission.VIEW_WORKFLOW_STATUS) or not call.token.run_id
    return RunView.of(run if sees_all else run_for_user(run))


@route("DELETE", "/workflows/{run_id}", Permission.MANAGE_WORKFLOWS)
async def delete_run(call: Call, run_id: str) -> Deleted:
    """Delete an ended run and its children, leaving no copy of their text."""
    await call.store.deletion.delete(await call.store.runs.get(call.tenant_id, run_id))
    return Deleted(run_id)


@route("POST", "/workflows/{run_id}/pause", Permission.MANAGE_WORKFLOWS)
async def pause_run(call: Call, run_id: str) -> RunView:
    """Let steps under way finish, and start no more. Messages are kept."""
    await call.store.control.pause(call.tenant_id, run_id, call.token.holder)
    return await get_run(call, run_id, Waiting())


@route("POST", "/workflows/{run_id}/resume", Permission.MANAGE_WORKFLOWS)
async def resume_run(call: Call, run_id: str) -> RunView:
    """Continue a paused or parked run."""
    await call.store.control.resume(call.tenant_id, run_id, call.token.holder)
    return await get_run(call, run_id, Waiting())


@route("POST", "/workflows/{run_id}/cancel", Permission.CANCEL_WORKFLOWS)
async def cancel_run(call: Call, run_id: str, body: Cancellation) -> RunView:
    """Stop a run's steps and children, and let it clean up.

    The answer waits up to a second for the end; a longer clean-up goes on after it.
    """
    reason = body.reason or ""
    await call.store.control.cancel(
        call.tenant_id, run_id, reason, call.token.holder, force=body.force
    )
    return await get_run(call, run_id, Waiting(CANCEL_WAIT_SECONDS))


@route("POST", "/workflows/{run_id}/retry", Permission.RETRY_WORKFLOWS, checks_scope=True)
async def retry_run(call: Call, run_id: str, body: RetryOptions) -> NewRun:
    """Try a failed run again, as a new run.

    If a step's failure ended it, the new run keeps the finished steps and goes on from that one.
    Otherwise it starts afresh, which needs `from_start` if it could repeat a step's effect.
    Without `from_start` a run has one retry, and asking again gives that one.
    """
    run, new_id = await _original(call, run_id)
    if run.status is not Status.FAILED:
        raise InvalidInput(f"Only a failed run can be retried, and this one is {run.status}.")
    if not body.from_start:
        # With the time, since a key that is used again after a deletion gives the same run id.
        new_id = run.info.derive_id(f"retry {run.created_at.timestamp()}")
        if await call.store.forks.retry(run.info, new_id, can_copy=_can_fork(call, run)):
            return _new_run(run_id, new_id, "The new run goes on from the step that failed.")
    target = Target(run.info.workflow_name, run.info.definition_id)
    await call.engine.start(call.tenant_id, target, run.inputs or {}, new_id)
    return _new_run(run_id, new_id, "The new run starts afresh.")


@route("POST", "/workflows/{run_id}/fork", Permission.RETRY_WORKFLOWS, checks_scope=True)
async def fork_run(call: Call, run_id: str, body: ForkOptions) -> NewRun:
    """Start a new run that keeps all before a step, and does that step and the rest anew.

    It asks again for an approval whose call will run again.
    """
    run, new_id = await _original(call, run_id)
    if not _can_fork(call, run):
        raise Conflict(f"A run on the {run.runtime} runtime cannot be forked here.")
    await call.store.forks.fork(run.info, new_id, body.step_id, force=body.force)
    return _new_run(run_id, new_id, f"The new run goes on from step '{body.step_id}'.")


async def _original(call: Call, run_id: str) -> tuple[Run, str]:
    await call.gate.check_scope(call.token, None)  # the new run would be out of its reach
    key = call.idempotency_key
    run = await call.store.runs.describe(call.tenant_id, run_id)
    if run.info.definition_id is None and not may_use(call.tenant_id, run.info.workflow_name):
        raise Forbidden(
            f"HWE_PYTHON_TENANTS does not let this tenant start '{run.info.workflow_name}'."
        )
    return run, run_id_for(call.tenant_id, key and f"{run_id}:{key}")


def _can_fork(call: Call, run: Run) -> bool:
    return call.engine.runtime.can_fork and call.engine.runtime.name == run.runtime


def _new_run(original_id: str, new_id: str, message: str) -> NewRun:
    return NewRun(original_id, new_id, new_id, new_id, message)
