"""The workflow's side of a framework's turn: the one loop that serves every framework."""

import asyncio
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from highway_engine.agents import ToolOutput, Turn
from highway_engine.core.errors import Failure, Interrupted, StepFailed, describe
from highway_engine.core.values import Json
from highway_engine.integrations.bridge import requests
from highway_engine.integrations.bridge.channel import WAKE, Channel
from highway_engine.llm import ChatMessage

SUMMARY = "summary"
"""The name of the message that stands for those which have left the window."""


class FrameworkLoop:
    def __init__(self, turn: Turn, channel: Channel) -> None:
        self._turn = turn
        self._channel = channel
        self._serving: dict[str, asyncio.Task[None]] = {}
        self._idle = asyncio.Event()

    async def run(self, given: list[ChatMessage]) -> Json:
        """`given` is the conversation that the framework starts from, with any summary first."""
        turn, channel = self._turn, self._channel
        try:
            while not (ending := await self._advance()):
                pass
            for task in list(self._serving.values()):
                await task
        finally:
            channel.close()
            for task in self._serving.values():
                task.cancel()
        history = [message for part in ending.history for message in _expanded(part, given)]
        history = [
            message for message in history if message.name != SUMMARY or message.role != "user"
        ]
        if any(message.role == "user" for message in history):
            turn.replace_messages(_with_every_result(history))
        return ending.output

    async def _advance(self) -> requests.Ending | None:
        turn, channel = self._turn, self._channel
        progress = await turn.ctx.step(
            "advance", channel.advance, not self._serving, kind="internal", logged_input=None
        )
        channel.records |= progress.records
        channel.state |= progress.state
        for name, items in progress.appended.items():
            channel.state[name] += items
        for request in progress.requests:
            channel.logged[request.key] = request
            self._serving[request.key] = asyncio.create_task(self._serve(request))
        # Only the next `advance` tells the framework that its records are committed.
        if self._serving and not (progress.records or progress.ending):
            await self._wait_for_news()
        return progress.ending

    async def _wait_for_news(self) -> None:
        """No step is open meanwhile, so a run that waits for a person can leave the worker."""
        self._idle.clear()
        self._channel.set_heard(False)
        woken = asyncio.create_task(self._turn.ctx.wait_for_event(WAKE, label="agent"))
        woken.add_done_callback(lambda _: self._idle.set())
        try:
            await self._idle.wait()
        finally:
            woken.cancel()
        self._channel.set_heard(True)

    async def _serve(self, request: requests.AnyRequest) -> None:
        try:
            outcome = await self._outcome_of(request)
        except StepFailed as error:
            outcome = error
        except asyncio.CancelledError:
            if request.within is None:
                raise
            # The turn is ending, but waits for the tool that waits for this.
            outcome = StepFailed(describe(Interrupted("The turn has ended.")), request.key)
        del self._serving[request.key]
        self._channel.deliver(request.key, outcome)
        if not self._serving:
            self._idle.set()

    async def _outcome_of(self, request: requests.AnyRequest) -> Any:
        turn, perform, key = self._turn, self._channel.perform, request.key
        match request:
            case requests.CallModel(model=model, aside=aside, held=held):
                reply = await turn.call_model(
                    perform,
                    key,
                    model=model,
                    aside=aside or held,
                    tools=request.tools,
                    within=request.within,
                )
                if held and reply.tool_calls:
                    await turn.add_reply(reply)
                return reply
            case requests.CallTool(call=call, in_client=True):
                return await turn.call_tool(call)
            case requests.CallTool(call=call, confirm=confirm, parameters=parameters):
                repeatable = False if request.unrepeatable else None
                return await turn.call_tool(
                    call,
                    perform,
                    key,
                    confirm=confirm,
                    repeatable=repeatable,
                    parameters=parameters,
                    within=request.within,
                )
            case requests.AddResult(call=call, text=text, is_error=is_error):
                failure = Failure(code="invalid_arguments", type="ToolError", message=text)
                output = ToolOutput.failed(failure) if is_error else ToolOutput(text)
                return await turn.add_result(call, output)
            case requests.RequestApproval(title=title, arguments=arguments, parameters=parameters):
                return await turn.request_approval(title, arguments, parameters=parameters)
            case requests.Say(text=text):
                return await turn.say(text)
            case requests.RunStep(name=name):
                return await turn.ctx.step(name, perform, None, key, logged_input=None)


def _expanded(part: tuple[int, int] | ChatMessage, given: list[ChatMessage]) -> list[ChatMessage]:
    if isinstance(part, ChatMessage):
        return [part]
    # These have their notes of a stopped or failed turn already.
    return [replace(m, cut_short=None) if m.cut_short else m for m in given[slice(*part)]]


def _with_every_result(history: list[ChatMessage]) -> Iterator[ChatMessage]:
    """A graph may end with a call unanswered, and providers refuse such a history."""
    answered = {message.tool_call_id for message in history}
    for message in history:
        yield message
        yield from (requests.not_run(c) for c in message.tool_calls if c.id not in answered)
