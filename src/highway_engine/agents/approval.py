"""Asks a person to approve a tool call. Only a decision counts, never text that the user types."""

from contextlib import suppress

from msgspec.structs import replace

from highway_engine.agents.active_chat import ActiveChat, NotRun, Stopped
from highway_engine.agents.state import ApprovalTerms, RoleRequest
from highway_engine.chat.protocol import TurnResult
from highway_engine.core.approvals import Confirmation
from highway_engine.core.events import ApprovalResolved, Verdict
from highway_engine.core.pending_approval import PendingApproval
from highway_engine.core.values import JsonObject
from highway_engine.tools import ToolInvocation, ToolSpec, call_to_check, check_call, preview_tool
from highway_engine.tools.approvers import Asked, whom_to_ask

_REFUSALS = {
    "rejected": "The {} rejected this call, so it did not run.",
    "expired": "The approval for this call expired, so it did not run.",
    "superseded": "A new message superseded this call before it was approved, so it did not run.",
    "cancelled": "This call was cancelled before it was approved, so it did not run.",
}
_WARNING = "An earlier call of this tool may have taken effect already: its outcome is unknown."

MAX_DEFERRED_CALLS = 20


class ChatApproval:
    def __init__(self, chat: ActiveChat) -> None:
        self._chat = chat
        self._question: TurnResult | None = None

    @property
    def question(self) -> TurnResult | None:
        return None if self._withdrawn_as() else self._question

    async def ask(
        self, title: str, arguments: JsonObject, description: str, parameters: JsonObject | None
    ) -> ApprovalResolved:
        """The decision on something that is no tool call."""
        subject = ToolInvocation(ToolSpec(title), arguments)
        while (decision := await self._ask_once(subject, description, parameters)).ask_again:
            pass
        return decision

    async def _ask_once(
        self,
        call: ToolInvocation,
        description: str,
        parameters: JsonObject | None,
        role: str | None = None,
    ) -> ApprovalResolved:
        """In a fork or a retry of the run, the decision may be to `ask_again`."""
        chat, name = self._chat, call.tool.name
        if verdict := self._withdrawn_as():
            return ApprovalResolved("", verdict, chat.ctx.now())
        approval = await self._open(call, description, parameters, role)
        if chat.cancelled and chat.ctx.patched("cancelled-while-asking"):
            # It was logged after the cancel, so the store would take it for part of the clean-up.
            await approval.abandon(label=name)
            return ApprovalResolved(approval.key, "cancelled", chat.ctx.now())

        deciding = chat.start(self._answer(approval, call))
        self._question = TurnResult("waiting", approval_keys=(approval.key,))
        chat.notify()
        await chat.until(lambda: deciding.done() or self._withdrawn_as())
        self._question = None
        if not deciding.done() and (verdict := self._withdrawn_as()):
            await approval.withdraw(verdict)  # if a person was quicker, their decision stands
        decision = await deciding
        if decision.cancelled_run_id and not (chat.stopped or decision.ask_again):
            with suppress(Stopped):
                await chat.unless_stopped(approval.wait_for_cancel(decision))
        return decision

    async def _open(
        self,
        call: ToolInvocation,
        description: str,
        parameters: JsonObject | None,
        role: str | None,
    ) -> PendingApproval:
        chat, name = self._chat, call.tool.name
        confirmation = Confirmation(
            chat.writer.run_id if chat.audience.has_user else None,
            chat.handled_up_to,
            call_to_check(call, chat.ctx.registry),
            call.id or None,
        )
        return await chat.ctx.request_approval(
            name,
            {"tool": name, "arguments": call.arguments},
            description=description,
            arguments_schema=parameters,
            timeout=chat.spec.approval_timeout_seconds,
            role=role,
            confirmation=confirmation,
        )

    async def _answer(self, approval: PendingApproval, call: ToolInvocation) -> ApprovalResolved:
        async def check(edited: JsonObject) -> None:
            await check_call(self._chat.ctx, replace(call, arguments=edited))

        return await approval.answer(label=call.tool.name, check_edit=check)

    def _withdrawn_as(self) -> Verdict | None:
        """The verdict to close the request with, if the user has stopped the turn or written."""
        if self._chat.stopped:
            return "superseded" if self._chat.interjection else "cancelled"
        return "superseded" if self._chat.has_new_input else None


class CallApproval(ChatApproval):
    """The approvals that one tool call needs. Each method raises NotRun if the call is refused.

    A role may take days, so a chat with a user does not wait for one. It gets the open request.
    """

    def __init__(self, chat: ActiveChat, call: ToolInvocation, terms: ApprovalTerms) -> None:
        super().__init__(chat)
        self.call = call
        """With the edits that have been approved."""
        self.editor = "user"
        self._terms = terms

    async def obtain(self) -> RoleRequest | None:
        """None once the call may run."""
        chat = self._chat
        asked: Asked = True
        if self._terms.has_rules:
            asked = await chat.unless_stopped(self._whom_to_ask())
        return await self._ask(asked or self._terms.after_unknown_outcome)

    async def decision_on(self, request: RoleRequest) -> ApprovalResolved:
        pending = PendingApproval(self._chat.ctx, request.key, request.expires_at)
        return await self._answer(pending, self.call)

    async def go_on(self, request: RoleRequest, decision: ApprovalResolved) -> RoleRequest | None:
        """As `obtain`, from a role's decision on."""
        return await self._ask(await self._next_after(request.role, decision))

    async def _ask(self, asked: Asked) -> RoleRequest | None:
        chat, tool = self._chat, self.call.tool
        parameters = tool.parameters if self._terms.is_editable else None
        while asked:
            description = await preview_tool(chat.ctx, self.call) or tool.description
            if self._terms.after_unknown_outcome:
                description = f"{_WARNING} {description}"
            role = asked if isinstance(asked, str) else None
            if role and chat.audience.has_user:
                self._check_may_defer()
                pending = await self._open(self.call, description, parameters, role)
                return RoleRequest(role, pending.key, pending.expires_at)
            decision = await self._ask_once(self.call, description, parameters, role)
            asked = await self._next_after(asked, decision)
        return None

    async def _next_after(self, asked: Asked, decision: ApprovalResolved) -> Asked:
        """Whom to ask next. An edit may need a role that its editor does not have."""
        if decision.ask_again:
            return asked
        approver = asked if isinstance(asked, str) else "user"
        if not decision.approved:
            reason = f" Their reason: {decision.comment}" if decision.comment else ""
            raise NotRun(decision.status, _REFUSALS[decision.status].format(approver) + reason)
        if decision.arguments is None or decision.arguments == self.call.arguments:
            return False
        self.call, self.editor = replace(self.call, arguments=decision.arguments), approver
        self._chat.set_tool_data(self.call.tool.name, decision.arguments, [])
        needed = self._terms.has_rules and await self._whom_to_ask()
        return isinstance(needed, str) and needed not in (decision.decider_roles or ()) and needed

    async def _whom_to_ask(self) -> Asked:
        return await whom_to_ask(self._chat.ctx, self.call.tool, self.call.arguments)

    def _check_may_defer(self) -> None:
        if self._chat.cancelled:
            raise Stopped
        if len(self._chat.state.deferred) >= MAX_DEFERRED_CALLS:
            raise NotRun(
                "limit_exceeded",
                f"{MAX_DEFERRED_CALLS} calls of this chat are waiting for approval already, which "
                "is the limit. Ask again once some are decided.",
            )
