"""The approvals inbox."""

import asyncio
import time
from typing import Literal

import msgspec

from highway_engine.agents.audience import END_CHAT, STOP, USER_MESSAGE
from highway_engine.api.edits import apply_edits
from highway_engine.api.routing import Call, check_id, route
from highway_engine.api.views import Paged
from highway_engine.core import clock
from highway_engine.core.access import Permission
from highway_engine.core.approvals import Decision, Verdict
from highway_engine.core.errors import Conflict
from highway_engine.core.values import JsonObject
from highway_engine.store.approvals import Approval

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


@route("GET", "/approvals", Permission.VIEW_APPROVALS, checks_scope=True)
async def list_approvals(call: Call, query: ApprovalQuery) -> ApprovalList:
    """List approvals, newest first."""
    run_id = call.token.run_id
    if query.workflow_run_id:
        run_id = check_id("workflow_run_id", query.workflow_run_id)
        await call.gate.check_scope(call.token, run_id)
    return ApprovalList(
        await call.store.approvals.find(
            call.tenant_id, run_id, query.status, query.page_size, query.offset
        )
    )


@route("GET", "/approvals/{key}", Permission.VIEW_APPROVALS, checks_scope=True)
async def get_approval(call: Call, key: str) -> Approval:
    """Get an approval: what was asked, and who decided what and when."""
    return await call.store.approvals.get(call.tenant_id, key, call.token.run_id)


@route("POST", "/approvals/{key}/approve", Permission.APPROVE_WORKFLOWS, checks_scope=True)
async def approve(call: Call, key: str, body: Consent) -> Approval:
    """Approve, with or without edits. One that is decided or withdrawn gets 409."""
    approval = await get_approval(call, key)
    arguments = approval.shown_arguments
    if body.arguments is not None and approval.status == "pending":
        arguments = await apply_edits(call, approval, body.arguments)
    if approval.status == "pending":
        await _wait_for_log(call, approval)
    return await _decide(call, approval.approval_key, "approved", body.comment, arguments)


@route("POST", "/approvals/{key}/reject", Permission.APPROVE_WORKFLOWS, checks_scope=True)
async def reject(call: Call, key: str, body: Rejection) -> Approval:
    """Reject, with or without a reason. One that is decided or withdrawn gets 409."""
    approval = await get_approval(call, key)
    return await _decide(call, approval.approval_key, "rejected", body.comment, None)


async def _wait_for_log(call: Call, approval: Approval) -> None:
    """A withdrawal that Temporal's own tools sent reaches the log only through a worker."""
    for run_id in await call.store.approvals.lineage(call.tenant_id, approval.approval_key):
        signals = (USER_MESSAGE, STOP, END_CHAT) if run_id == approval.chat_run_id else ()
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
    decision = Decision(key, verdict, clock.now(), call.token.email, comment or "", arguments)
    await call.store.approvals.decide(call.tenant_id, decision)
    return await call.store.approvals.get(call.tenant_id, key)
