"""`DurableAgent`: an `Agent` whose turns another framework takes."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeAlias

from highway_engine.agents import Agent, Turn
from highway_engine.core.context import Context
from highway_engine.core.errors import InvalidInput
from highway_engine.core.files import Attachment, File
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, decode, encode
from highway_engine.integrations.bridge.channel import Channel
from highway_engine.integrations.bridge.deps import DepsChanges
from highway_engine.integrations.bridge.loop import SUMMARY, FrameworkLoop
from highway_engine.integrations.bridge.policy import ToolPolicy, check_names
from highway_engine.integrations.bridge.requests import Ending
from highway_engine.integrations.bridge.turn import FrameworkTurn, Scope, current_scope
from highway_engine.llm import ChatMessage, ModelRequest, Reply
from highway_engine.llm.files import with_sendable_files, with_texts_inlined
from highway_engine.tools.context import ToolContext

Confirm: TypeAlias = Sequence[str] | Mapping[str, Any]
"""Tools' names, or a rule for each, as `Agent` takes them."""

# The framework's own agent has these, so they would be ignored.
_OWN_SETTINGS = (
    *("instructions", "tools", "handoffs", "output", "loop", "talks_to_user", "grounding"),
    *("provider", "model", "fallback_models", "guided", "temperature", "max_tokens"),
    *("thinking", "effort", "headers", "extra_body"),
)


class Adapter(Protocol):
    """All that differs between frameworks."""

    async def take_turn(self, turn: FrameworkTurn) -> Ending: ...

    async def summarise(self, request: ModelRequest) -> Reply:
        """Ask the agent's model, without its tools."""

    def typed(self, output: Json) -> Any:
        """An `Ending.output` in the type that the agent declares."""

    def tool_names(self) -> Iterable[str] | None:
        """None if the agent may have tools that show only once it runs."""


class DurableAgent(Agent):
    def __init__(
        self,
        adapter: Adapter,
        name: str,
        confirm: Confirm,
        *,
        unrepeatable: Sequence[str] = (),
        other_tools: Sequence[str] = (),
        deps: Any = None,
        **settings: Any,
    ) -> None:
        for setting in settings.keys() & _OWN_SETTINGS:
            raise InvalidInput(f"durable() takes no `{setting}`. Set that on the agent itself.")
        guarded = {"confirm": confirm, "unrepeatable": unrepeatable}
        unchecked = check_names(guarded, adapter.tool_names(), other_tools)
        rules = dict(confirm) if isinstance(confirm, Mapping) else dict.fromkeys(confirm, True)
        self._adapter = adapter
        self._policy = ToolPolicy(rules, unrepeatable, unchecked)
        self._deps = deps
        settings = {"summarise": adapter.summarise, "confirm": rules, **settings}
        super().__init__(name, loop=self._take_turn, **settings)

    def _check_runtime(self, ctx: Context) -> None:
        if not ctx.runs_steps_itself:
            raise InvalidInput(
                f"'{self.name}' is another framework's agent, which cannot run on Temporal: its "
                "turn must stay in one process, and Temporal spreads a run's steps over workers. "
                "Run it on an engine without HWE_TEMPORAL_ADDRESS."
            )

    def _typed_output(self, output: Json) -> Any:
        return self._adapter.typed(output)

    async def _take_turn(self, turn: Turn) -> Json:
        given, state = turn.messages, encode(turn.state)
        policy = self._policy._replace(client_tools=turn.client_tools)
        if turn.summary:
            text = f"[Earlier in this conversation: {turn.summary}]"
            given.insert(0, ChatMessage("user", text, name=SUMMARY))

        async def run(channel: Channel) -> Ending:
            messages, files = await _with_files(given, self.name)
            deps, changes = await self._make_deps()
            own = FrameworkTurn(channel, policy, messages, files, decode(state), deps, changes)
            current_scope.set(Scope(own))
            try:
                ending = await self._adapter.take_turn(own)
            finally:
                own.keep_deps()
            own.close_calls()
            return ending

        return await FrameworkLoop(turn, Channel(run, turn.state)).run(given)

    async def _make_deps(self) -> tuple[Any, DepsChanges]:
        """Changes are kept only of an object made for this turn, which no other chat shares."""
        context = replace(ToolContext[Any].current(), idempotency_key="")
        if not callable(self._deps):
            return context if self._deps is None else self._deps, DepsChanges(None)
        deps = self._deps(context)
        deps = await deps if inspect.isawaitable(deps) else deps
        return deps, DepsChanges(None if deps is context.deps or deps is context else deps)


async def _with_files(
    messages: list[ChatMessage], agent: str
) -> tuple[list[ChatMessage], dict[str, File]]:
    """Text files become text. Images and PDFs are read, for the framework to send."""
    if not any(message.attachments for message in messages):
        return messages, {}
    messages = with_sendable_files(await with_texts_inlined(messages), agent, _is_sendable)
    read = current_step().services.files.read
    return messages, {f.file_id: await read(f.file_id) for m in messages for f in m.attachments}


def _is_sendable(file: Attachment) -> bool:
    return file.is_image or file.media_type == "application/pdf"
