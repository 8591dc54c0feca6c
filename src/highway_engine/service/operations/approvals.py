"""Listing and deciding approvals."""

import asyncio
import time

import msgspec

from highway_engine.chat.protocol import CHAT_MESSAGES
from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import Conflict, Forbidden
from highway_engine.core.events import ApprovalResolved, Verdict
from highway_engine.core.limits import check_name
from highway_engine.core.values import JsonObject
from highway_engine.schemas.approvals import (
    Approval,
    ApprovalList,
    ApprovalQuery,
    Consent,
    Rejection,
)
from highway_engine.service.authorizer import AccessRule, Resource
from highway_engine.service.context import RequestContext, requires
from highway_engine.service.edits import apply_edits
from highway_engine.service.inputs import check_id
from highway_engine.service.visibility import approval_for_user
from highway_engine.store.runs.approvals import no_such_approval

_VIEW = Permission.VIEW_APPROVALS, ChatPermission.READ_CONVERSATION
_DECIDE = Permission.APPROVE_WORKFLOWS, ChatPermission.CONFIRM_TOOL_CALLS
_UNLOGGED_WAIT_SECONDS = 2


class ApprovalAnswer(msgspec.Struct):
    key: str
    approved: bool
    details: Consent


@requires(*_VIEW, on=Resource.APPROVAL)
async def list_approvals(ctx: RequestContext, query: ApprovalQuery) -> ApprovalList:
    """List approvals, newest first."""
    run_id, sees_all = ctx.principal.run_id, ctx.principal.may(Permission.VIEW_APPROVALS)
    if query.workflow_run_id:
        run_id = check_id("workflow_run_id", query.workflow_run_id)
        await ctx.authorize(AccessRule(*_VIEW, Resource.RUN), run_id)
    role = None if query.role is None else check_name("role", query.role)
    store, page = ctx.store.approvals, (query.status, query.page_size, query.offset, role)
    if ctx.principal.user_id and not run_id:
        approvals = await store.find_for_user(ctx.tenant_id, ctx.principal.user_id, *page)
    else:
        approvals = await store.find(ctx.tenant_id, run_id, *page, in_chat=not sees_all)
    return ApprovalList(approvals if sees_all else [*map(approval_for_user, approvals)])


@requires(*_VIEW, on=Resource.APPROVAL)
async def get_approval(ctx: RequestContext, key: str) -> Approval:
    """Get an approval: what was asked, and who decided what and when."""
    return await _find(ctx, key, Permission.VIEW_APPROVALS)


@requires(*_DECIDE, on=Resource.APPROVAL)
async def approve(ctx: RequestContext, key: str, request: Consent) -> Approval:
    """Approve, with or without edits. One that is decided or withdrawn is a `conflict`."""
    approval = await _find_to_decide(ctx, key)
    if request.arguments is not None and not ctx.principal.may(Permission.APPROVE_WORKFLOWS):
        raise Forbidden(
            "The token may approve a call only as it stands, without `arguments`. An edit needs "
            f"the permission '{Permission.APPROVE_WORKFLOWS}'."
        )
    arguments = approval.shown_arguments
    if approval.status == "pending":
        if request.arguments is not None:
            arguments = await apply_edits(ctx, approval, request.arguments)
        await _wait_for_log(ctx, approval)
    return await _decide(ctx, approval.approval_key, "approved", request.comment or "", arguments)


@requires(*_DECIDE, on=Resource.APPROVAL)
async def reject(ctx: RequestContext, key: str, request: Rejection) -> Approval:
    """Reject, with or without a reason. One that is decided or withdrawn is a `conflict`."""
    approval = await _find_to_decide(ctx, key)
    return await _decide(ctx, approval.approval_key, "rejected", request.comment or "", None)


@requires(*_DECIDE, on=Resource.APPROVAL)
async def answer_once(ctx: RequestContext, run_id: str, answer: ApprovalAnswer) -> bool:
    """Decide an approval of a run. False if it was so decided before; otherwise as `approve`."""
    approval = await _find_to_decide(ctx, answer.key)
    if run_id not in (approval.workflow_run_id, approval.root_run_id):
        raise no_such_approval(answer.key)
    if not answer.approved:
        if approval.status not in ("pending", "approved"):
            return False
        await reject(ctx, answer.key, answer.details)
        return True
    ran_with = approval.arguments or {}
    if approval.status == "approved" and ran_with | (answer.details.arguments or {}) == ran_with:
        return False
    await approve(ctx, answer.key, answer.details)
    return True


async def _find_to_decide(ctx: RequestContext, key: str) -> Approval:
    approval = await _find(ctx, key, Permission.APPROVE_WORKFLOWS)
    if approval.role and approval.role not in ctx.principal.roles:
        raise Forbidden(
            f"Only a token with the role '{approval.role}' can decide this approval. "
            "`hwe rbac generate-token --role` makes one."
        )
    return approval


async def _find(ctx: RequestContext, key: str, permission: Permission) -> Approval:
    """Look within the principal's scope: without the permission, only at its own chats'."""
    approvals, run_id = ctx.store.approvals, ctx.principal.run_id
    if ctx.principal.may(permission):
        return await approvals.get(ctx.tenant_id, key, run_id)
    chat_id = await approvals.chat_of(ctx.tenant_id, key)
    chat = chat_id and await ctx.store.runs.get(ctx.tenant_id, chat_id)
    if not (chat and ctx.principal.owns(chat.info)):
        raise no_such_approval(key)
    return approval_for_user(await approvals.get(ctx.tenant_id, key))


async def _wait_for_log(ctx: RequestContext, approval: Approval) -> None:
    """Wait until a worker has logged what was sent straight to Temporal, such as a cancel."""
    for run_id in await ctx.store.approvals.lineage(ctx.tenant_id, approval.approval_key):
        signals = CHAT_MESSAGES if run_id == approval.chat_run_id and not approval.role else ()
        give_up_at = time.monotonic() + _UNLOGGED_WAIT_SECONDS
        while await ctx.engine.runtime.has_unlogged(run_id, signals):
            if time.monotonic() > give_up_at:
                raise Conflict(
                    f"Temporal holds a message or a cancel for run {run_id}, which may withdraw "
                    "this approval. Decide once a worker has taken it."
                )
            await asyncio.sleep(0.1)


async def _decide(
    ctx: RequestContext, key: str, verdict: Verdict, comment: str, arguments: JsonObject | None
) -> Approval:
    now = ctx.store.clock.now()
    actor, roles = ctx.principal.actor, tuple(ctx.principal.roles) or msgspec.UNSET
    decision = ApprovalResolved(key, verdict, now, actor, comment, arguments, decider_roles=roles)
    await ctx.store.approvals.decide(ctx.tenant_id, decision)
    return await _find(ctx, key, Permission.APPROVE_WORKFLOWS)
