"""Asking a person before a call runs. Only a decision on the record counts, never typed text."""

from highway_engine.agents.chat import Chat, NotRun
from highway_engine.agents.state import Answer
from highway_engine.core.approvals import Verdict
from highway_engine.core.values import JsonObject
from highway_engine.tools import ToolCall, preview_tool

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
        approval = await chat.ctx.request_approval(
            tool.name,
            {"tool": tool.name, "arguments": call.arguments},
            description=f"{_IN_DOUBT} {description}" if in_doubt else description,
            arguments_schema=tool.parameters,
            timeout=chat.spec.approval_timeout_seconds,
        )

        deciding = chat.start(approval.decision(label=tool.name))
        self._question = Answer("waiting", approval_keys=(approval.key,))
        chat.notify()
        await chat.until(lambda: deciding.done() or self._overtaken())
        self._question = None
        if not deciding.done() and (verdict := self._overtaken()):
            await approval.withdraw(verdict)  # if a person was quicker, their decision stands
        decision = await deciding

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
