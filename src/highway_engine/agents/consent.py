"""Asking a person before a call runs. Only a decision on the record counts, never typed text."""

from contextlib import suppress

from msgspec.structs import replace

from highway_engine.agents.chat import Chat, NotRun, Stopped
from highway_engine.agents.state import Answer
from highway_engine.core.approvals import Confirmation, Verdict
from highway_engine.core.values import JsonObject
from highway_engine.tools import ToolCall, call_to_check, check_call, preview_tool

_REFUSALS = {
    "rejected": "The user rejected this call, so it did not run.",
    "expired": "The approval for this call expired, so it did not run.",
    "superseded": "A new message superseded this call before it was approved, so it did not run.",
    "cancelled": "This call was cancelled before it was approved, so it did not run.",
}
_IN_DOUBT = "An earlier call of this tool may have taken effect already: its outcome is unknown."


class Consent:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._question: Answer | None = None

    @property
    def question(self) -> Answer | None:
        return None if self._overtaken() else self._question

    async def obtain(self, call: ToolCall, *, in_doubt: bool) -> JsonObject:
        """The arguments that were approved, or NotRun."""
        chat, tool = self._chat, call.tool
        description = await preview_tool(chat.ctx, call) or tool.description
        if verdict := self._overtaken():
            raise NotRun(verdict, _REFUSALS[verdict])
        confirmation = Confirmation(
            chat.transcript.run_id if chat.audience.is_present else None,
            chat.dealt_with,
            call_to_check(call, chat.ctx.registry),
        )
        approval = await chat.ctx.request_approval(
            tool.name,
            {"tool": tool.name, "arguments": call.arguments},
            description=f"{_IN_DOUBT} {description}" if in_doubt else description,
            arguments_schema=tool.parameters,
            timeout=chat.spec.approval_timeout_seconds,
            confirmation=confirmation,
        )
        if chat.cancelled and chat.ctx.patched("cancelled-while-asking"):
            await approval.abandon(label=tool.name)  # in the log it would pass for clean-up's
            raise NotRun("cancelled", _REFUSALS["cancelled"])

        async def check(edited: JsonObject) -> None:
            await check_call(chat.ctx, replace(call, arguments=edited))

        deciding = chat.start(approval.answer(label=tool.name, check_edit=check))
        self._question = Answer("waiting", approval_keys=(approval.key,))
        chat.notify()
        await chat.until(lambda: deciding.done() or self._overtaken())
        self._question = None
        if not deciding.done() and (verdict := self._overtaken()):
            await approval.withdraw(verdict)  # if a person was quicker, their decision stands
        decision = await deciding
        if decision.ask_again:
            return await self.obtain(call, in_doubt=in_doubt)
        if decision.cancelled_run_id and not chat.stopped:
            with suppress(Stopped):
                await chat.unless_stopped(approval.wait_for_cancel(decision))

        if not decision.approved:
            reason = f" Their reason: {decision.comment}" if decision.comment else ""
            raise NotRun(decision.status, _REFUSALS[decision.status] + reason)
        if decision.arguments is None or decision.arguments == call.arguments:
            return call.arguments
        chat.show_tool(tool.name, decision.arguments, [])
        return decision.arguments

    def _overtaken(self) -> Verdict | None:
        if self._chat.stopped:
            return "cancelled"
        return "superseded" if self._chat.has_news else None
