"""Calls of tools that run in the client. Each waits, as workflow code, for the page's result."""

from datetime import timedelta

from highway_engine.agents.active_chat import ActiveChat, NotRun, Stopped
from highway_engine.agents.results import ToolOutput
from highway_engine.chat.client_tools import parse_client_results
from highway_engine.chat.events import ClientToolRequested
from highway_engine.chat.parts import ToolCall
from highway_engine.chat.protocol import CLIENT_TOOL_RESULTS, TurnResult
from highway_engine.core.errors import Conflict, InvalidInput

_UNANSWERED = "The client may or may not have run it."


class ClientCall:
    def __init__(self, chat: ActiveChat, call: ToolCall) -> None:
        self._chat = chat
        self._call = call
        self._is_waiting = False

    @property
    def question(self) -> TurnResult | None:
        is_open = self._is_waiting and not self._is_settled()
        return TurnResult("waiting", client_calls=(self._call,)) if is_open else None

    async def run(self) -> ToolOutput:
        chat, call = self._chat, self._call
        if chat.state.unread:
            raise NotRun("superseded", "A new message superseded this call, so it did not run.")
        if not chat.state.takes_client_results:
            chat.state.takes_client_results = True
            chat.start_listener(take_client_results(chat))
        timeout = timedelta(seconds=chat.spec.client_tool_timeout_seconds)
        chat.ctx.log(
            ClientToolRequested(call.id, call.name, call.arguments, chat.ctx.now() + timeout)
        )
        timer = chat.start(chat.ctx.sleep(timeout, label=call.name))
        chat.client_results[call.id], self._is_waiting = None, True
        chat.notify()
        await chat.until(lambda: timer.done() or self._is_settled())
        timer.cancel()
        self._is_waiting = False

        if result := chat.client_results.pop(call.id):
            if result.error is not None:
                raise NotRun("tool_error", result.error or "The client's tool failed.")
            return ToolOutput(result.result)
        if chat.stopped:
            raise Stopped
        if chat.state.unread:
            raise NotRun("superseded", f"The user wrote before a result came. {_UNANSWERED}")
        raise NotRun("client_timeout", f"No result came in time. {_UNANSWERED}")

    def _is_settled(self) -> bool:
        chat = self._chat
        return bool(chat.client_results[self._call.id] or chat.stopped or chat.state.unread)


async def take_client_results(chat: ActiveChat) -> None:
    """From a chat's first such call on, so that a late result is refused and fills no inbox."""
    while True:
        event = await chat.ctx.wait_for_event(CLIENT_TOOL_RESULTS)
        try:
            results = parse_client_results(event.payload)
            waiting = {id for id, result in chat.client_results.items() if result is None}
            if not (awaited := {r.tool_call_id: r for r in results if r.tool_call_id in waiting}):
                raise Conflict("The call no longer waits: it has a result, or has timed out.")
        except (Conflict, InvalidInput) as error:
            await chat.writer.refuse(event, error)
            continue
        chat.client_results |= awaited
        if event.message.wants_reply:
            chat.state.unanswered_results.append(event.message.id)
        chat.notify()
