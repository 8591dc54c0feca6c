"""Asks a person to approve a tool call. Only a decision counts, never text that the user types."""

from contextlib import suppress

from msgspec.structs import replace

from highway_engine.agents.active_chat import ActiveChat, NotRun, Stopped
from highway_engine.chat.protocol import TurnResult
from highway_engine.core.approvals import Confirmation
from highway_engine.core.events import ApprovalResolved, Verdict
from highway_engine.core.values import JsonObject
from highway_engine.tools import ToolInvocation, ToolSpec, call_to_check, check_call, preview_tool

_REFUSALS = {
    "rejected": "The user rejected this call, so it did not run.",
    "expired": "The approval for this call expired, so it did not run.",
    "superseded": "A new message superseded this call before it was approved, so it did not run.",
    "cancelled": "This call was cancelled before it was approved, so it did not run.",
}
_WARNING = "An earlier call of this tool may have taken effect already: its outcome is unknown."


class ChatApproval:
    def __init__(self, chat: ActiveChat) -> None:
        self._chat = chat
        self._question: TurnResult | None = None

    @property
    def question(self) -> TurnResult | None:
        return None if self._withdrawn_as() else self._question

    async def obtain(
        self, call: ToolInvocation, *, after_unknown_outcome: bool, is_editable: bool = True
    ) -> JsonObject:
        """Return the arguments that were approved, or raise NotRun."""
        chat, tool = self._chat, call.tool
        parameters = tool.parameters if is_editable else None
        while True:
            description = await preview_tool(chat.ctx, call) or tool.description
            if after_unknown_outcome:
                description = f"{_WARNING} {description}"
            decision = await self._ask_once(call, description, parameters)
            if not decision.ask_again:
                break
        if not decision.approved:
            reason = f" Their reason: {decision.comment}" if decision.comment else ""
            raise NotRun(decision.status, _REFUSALS[decision.status] + reason)
        if decision.arguments is None or decision.arguments == call.arguments:
            return call.arguments
        chat.set_tool_data(tool.name, decision.arguments, [])
        return decision.arguments

    async def ask(
        self, title: str, arguments: JsonObject, description: str, parameters: JsonObject | None
    ) -> ApprovalResolved:
        """The decision on something that is no tool call."""
        subject = ToolInvocation(ToolSpec(title), arguments)
        while (decision := await self._ask_once(subject, description, parameters)).ask_again:
            pass
        return decision

    async def _ask_once(
        self, call: ToolInvocation, description: str, parameters: JsonObject | None
    ) -> ApprovalResolved:
        """In a fork or a retry of the run, the decision may be to `ask_again`."""
        chat, name = self._chat, call.tool.name
        if verdict := self._withdrawn_as():
            return ApprovalResolved("", verdict, chat.ctx.now())
        confirmation = Confirmation(
            chat.writer.run_id if chat.audience.has_user else None,
            chat.handled_up_to,
            call_to_check(call, chat.ctx.registry),
            call.id or None,
        )
        approval = await chat.ctx.request_approval(
            name,
            {"tool": name, "arguments": call.arguments},
            description=description,
            arguments_schema=parameters,
            timeout=chat.spec.approval_timeout_seconds,
            confirmation=confirmation,
        )
        if chat.cancelled and chat.ctx.patched("cancelled-while-asking"):
            # It was logged after the cancel, so the store would take it for part of the clean-up.
            await approval.abandon(label=name)
            return ApprovalResolved(approval.key, "cancelled", chat.ctx.now())

        async def check(edited: JsonObject) -> None:
            await check_call(chat.ctx, replace(call, arguments=edited))

        deciding = chat.start(approval.answer(label=name, check_edit=check))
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

    def _withdrawn_as(self) -> Verdict | None:
        """The verdict to close the request with, if the user has stopped the turn or written."""
        if self._chat.stopped:
            return "superseded" if self._chat.interjection else "cancelled"
        return "superseded" if self._chat.has_new_input else None
