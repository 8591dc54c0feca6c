"""The approvals inbox."""

import asyncio
import time
from typing import Literal

import msgspec

from highway_engine.api.conversation import CHAT_MESSAGES, approval_for_user
from highway_engine.api.edits import apply_edits
from highway_engine.api.routing import Call, check_id, route
from highway_engine.api.views import Paged
from highway_engine.core import clock
from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.approvals import Decision, Verdict
from highway_engine.core.errors import Conflict, Forbidden
from highway_engine.core.values import JsonObject
from highway_engine.schemas.approvals import Approval
from highway_engine.store.runs.approvals import no_such_approval

_LOGGING_SECONDS = 2


class ApprovalQuery(Paged, kw_only=True):
    workflow_run_id: str | None = None
    """A root run's approvals include its children's."""
    status: Literal["pending"] | Verdict | None = None


class ApprovalList(msgspec.Struct):
    approvals: list[Approval]


class Rejection(msgspec.Struct):
    comment: str | None = None


class Consent(Rejection, forbid_unknown_fields=True):
    arguments: JsonObject | None = None
    """Edits. They replace the shown arguments of the same names, and are checked as those were."""


@route(
    "GET",
    "/approvals",
    Permission.VIEW_APPROVALS,
    checks_scope=True,
    in_chat=ChatPermission.READ_CONVERSATION,
)
async def list_approvals(call: Call, query: ApprovalQuery) -> ApprovalList:
    """List approvals, newest first."""
    run_id, sees_all = call.token.run_id, call.may(Permission.VIEW_APPROVALS)
    if query.workflow_run_id:
        run_id = check_id("workflow_run_id", query.workflow_run_id)
        await call.gate.check_scope(call.token, run_id, children=sees_all)
    approvals = await call.store.approvals.find(
        call.tenant_id, run_id, query.status, query.page_size, query.offset, in_chat=not sees_all
    )
    return ApprovalList(approvals if sees_all else [*map(approval_for_user, approvals)])


@route(
    "GET",
    "/approvals/{key}",
    Permission.VIEW_APPROVALS,
    checks_scope=True,
    in_chat=ChatPermission.READ_CONVERSATION,
)
async def get_approval(call: Call, key: str) -> Approval:
    """Get an approval: what was asked, and who decided what and when."""
    return await find_approval(call, key, Permission.VIEW_APPROVALS)


@route(
    "POST",
    "/approvals/{key}/approve",
    Permission.APPROVE_WORKFLOWS,
    checks_scope=True,
    in_chat=ChatPermission.CONFIRM_TOOL_CALLS,
)
async def approve(call: Call, key: str, body: Consent) -> Approval:
    """Approve, with or without edits. One that is decided or withdrawn gets 409."""
    approval = await find_approval(call, key, Permission.APPROVE_WORKFLOWS)
    if body.arguments is not None and not call.may(Permission.APPROVE_WORKFLOWS):
        raise Forbidden(
            "The token may approve a call only as it stands, without `arguments`. An edit needs "
            f"the permission '{Permission.APPROVE_WORKFLOWS}'."
        )
    arguments = approval.shown_arguments
    if body.arguments is not None and approval.status == "pending":
        arguments = await apply_edits(call, approval, body.arguments)
    if approval.status == "pending":
        await _wait_for_log(call, approval)
    return await _decide(call, approval.approval_key, "approved", body.comment, arguments)


@route(
    "POST",
    "/approvals/{key}/reject",
    Permission.APPROVE_WORKFLOWS,
    checks_scope=True,
    in_chat=ChatPermission.CONFIRM_TOOL_CALLS,
)
async def reject(call: Call, key: str, body: Rejection) -> Approval:
    """Reject, with or without a reason. One that is decided or withdrawn gets 409."""
    approval = await find_approval(call, key, Permission.APPROVE_WORKFLOWS)
    return await _decide(call, approval.approval_key, "rejected", body.comment, None)


async def find_approval(call: Call, key: str, permission: Permission) -> Approval:
    """A token without the permission reaches only what its chat's agents ask their user."""
    approvals, run_id = call.store.approvals, call.token.run_id
    if call.may(permission):
        return await approvals.get(call.tenant_id, key, run_id)
    if not (run_id and await approvals.is_in_chat(call.tenant_id, key, run_id)):
        raise no_such_approval(key)
    return approval_for_user(await approvals.get(call.tenant_id, key))


async def _wait_for_log(call: Call, approval: Approval) -> None:
    """A withdrawal that Temporal's own tools sent reaches the log only through a worker."""
    for run_id in await call.store.approvals.lineage(call.tenant_id, approval.approval_key):
        signals = CHAT_MESSAGES if run_id == approval.chat_run_id else ()
        give_up_at = time.monotonic() + _LOGGING_SECONDS
        while await call.engine.runtime.has_unlogged(run_id, signals):
            if time.monotonic() > give_up_at:
                raise Conflict(
                    f"Temporal holds a message or a cancel for run {run_id}, which may withdraw "
                    "this approval. Decide once a worker has taken it."
                )
            await asyncio.sleep(0.1)


async def _decide(
    call: Call, key: str, verdict: Verdict, comment: str | None, arguments: JsonObject | None
) -> Approval:
    decision = Decision(key, verdict, clock.now(), call.token.holder, comment or "", arguments)
    await call.store.approvals.decide(call.tenant_id, decision)
    return await find_approval(call, key, Permission.APPROVE_WORKFLOWS)
