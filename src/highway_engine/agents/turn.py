"""`Turn`: the conversation as an agent's loop sees it. `docs/guides/loops.md` is its manual."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from highway_engine.agents.active_turn import ActiveTurn
from highway_engine.agents.callback import Callback
from highway_engine.agents.calls import CallOptions
from highway_engine.agents.model_step import ModelOptions
from highway_engine.agents.plans import schema_of
from highway_engine.agents.results import ToolOutput
from highway_engine.agents.window import with_turn_notes
from highway_engine.core.context import Context
from highway_engine.core.events import ApprovalResolved
from highway_engine.core.values import Json, JsonObject
from highway_engine.llm import ChatMessage, Reply, ToolCall, ToolSchema


class Turn:
    """What an agent's loop is given whenever there is something to answer.

    The loop is workflow code, and keeps nothing between turns but `state`. The turn ends when it
    returns, and fails if it raises. On `stop` it is cancelled. If the user writes between two
    rounds of tools, it is cancelled and called afresh, with `messages` holding all that was done.

    Each call below starts at once, and any number may be under way together. `within` is the id of
    an open tool call that waits for this one, as a tool does that runs an agent of its own.
    """

    def __init__(self, active: ActiveTurn) -> None:
        self._active = active
        self._chat = active.chat

    @property
    def ctx(self) -> Context:
        return self._chat.ctx

    @property
    def messages(self) -> list[ChatMessage]:
        """What the model should see now: the latest messages, this turn's included."""
        return with_turn_notes(self._chat.state.window)

    @property
    def summary(self) -> str:
        """What was said before `messages`."""
        return self._chat.state.summary

    @property
    def timezone(self) -> str:
        return self._chat.timezone

    @property
    def state(self) -> JsonObject:
        """The loop's own JSON. It outlasts snapshots, and goes back when a message is edited."""
        return self._chat.state.loop_state

    @property
    def client_tools(self) -> list[ToolSchema]:
        """The tools that the user's page has brought. `call_tool` with no function asks the page.

        A loop that has tools of its own must leave out those with the same names.
        """
        chat = self._chat
        return [schema_of(tool) for tool in chat.spec.client_tools(chat.state.client_tools)]

    def call_model(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *args: Any,
        model: str = "",
        aside: bool = False,
        tools: Iterable[str] | None = None,
        within: str | None = None,
    ) -> Awaitable[Reply]:
        """Get the next reply in a step, stream it, count its tokens and add it to `messages`.

        It comes from the agent's model, or from `function(request: ModelRequest, *args)`, whose
        tokens are counted under the name `model`. A reply `aside` is neither shown nor kept.
        Raises StepFailed if the model fails or a cap is reached.

        Once a role has approved a function's call, the next reply is that call, and no model is
        asked. A loop with several models names each one's `tools`, so that the right one gives it.
        """
        callback = Callback.of(function, *args) if function else None
        options = ModelOptions(callback, model, aside, None if tools is None else tuple(tools))
        return self._active.call_model(options, within)

    def call_tool(
        self,
        call: ToolCall,
        function: Callable[..., Any] | None = None,
        /,
        *args: Any,
        confirm: bool = False,
        repeatable: bool | None = None,
        parameters: JsonObject | None = None,
        within: str | None = None,
    ) -> Awaitable[ToolOutput]:
        """Have a call approved if need be, run it as a step, and add its result to `messages`.

        It runs the agent's tool of that name, or `function(arguments, *args)`. For a function,
        `parameters` is the JSON Schema within which an approver may edit the arguments.
        A rejection, a failure and an unknown outcome are results too, with an `error`.
        """
        callback = Callback.of(function, *args) if function else None
        options = CallOptions(callback, confirm, repeatable, parameters)
        return self._active.call_tool(call, options, within)

    def add_result(self, call: ToolCall, value: Json, *, raw: Json = None) -> Awaitable[ToolOutput]:
        """Give a call its result without running anything."""
        output = value if isinstance(value, ToolOutput) else ToolOutput(value, raw=raw)
        return self._active.call_tool(call, CallOptions(output=output))

    def request_approval(
        self,
        title: str,
        arguments: JsonObject,
        *,
        description: str = "",
        parameters: JsonObject | None = None,
    ) -> Awaitable[ApprovalResolved]:
        """Ask the user about something that is no tool call. A new message withdraws it."""
        return self._active.request_approval(title, arguments, description, parameters)

    def say(self, text: str, *, raw: Json = None) -> Awaitable[None]:
        """Add a reply that no model call made."""
        return self.add_reply(Reply(text, raw=raw))

    def add_reply(self, reply: Reply) -> Awaitable[None]:
        """Show and keep a reply that was made `aside`, for instance once it has been checked."""
        return self._active.add_reply(reply)

    def replace_messages(self, messages: Iterable[ChatMessage]) -> None:
        """Change what models see from now on. The transcript stays as it is."""
        self._active.replace_window(list(messages))

    def end_chat(self) -> None:
        """End the chat once this turn is over."""
        self._chat.closing = True
