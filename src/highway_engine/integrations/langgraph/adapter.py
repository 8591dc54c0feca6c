"""One turn of a graph. The conversation gives it its messages, and keeps its other channels."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from langchain_core import messages as lc
from langchain_core.runnables.config import RunnableConfig, merge_configs
from langchain_core.tools import BaseTool
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER, INTERRUPT
from langgraph._internal._fields import get_cached_annotated_keys
from langgraph.channels import EphemeralValue, UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.constants import END
from langgraph.graph.state import CompiledStateGraph, StateGraph
from langgraph.pregel._checkpoint import empty_checkpoint
from langgraph.types import Command, Interrupt
from pydantic_core import to_jsonable_python

from highway_engine.core.errors import InvalidInput
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, encode
from highway_engine.integrations.bridge.policy import reachable_tools
from highway_engine.integrations.bridge.requests import Ending
from highway_engine.integrations.bridge.turn import FrameworkTurn
from highway_engine.integrations.langgraph import interrupts, messages, models
from highway_engine.integrations.langgraph import nodes as nodes
from highway_engine.integrations.langgraph import tools as tools
from highway_engine.integrations.langgraph.scope import GraphTurn, graph_turn
from highway_engine.llm import ChatMessage, ModelRequest, Reply
from highway_engine.tools.context import ToolContext

MESSAGES = "messages"
STRUCTURED = "structured_response"


class _Unserialized:
    """A turn's checkpoints serve only its own interrupts, and never leave its memory."""

    def dumps_typed(self, value: Any) -> tuple[str, Any]:
        return "object", value

    def loads_typed(self, data: tuple[str, Any]) -> Any:
        return data[1]


class GraphAdapter:
    def __init__(
        self,
        graph: Any,
        to_input: Callable[[str], Any] | None,
        to_reply: Callable[[dict[str, Any]], Any] | None,
        config: Any,
    ) -> None:
        graph = graph.compile() if isinstance(graph, StateGraph) else graph
        if not isinstance(graph, CompiledStateGraph):
            raise InvalidInput(
                f"durable() needs a StateGraph or a compiled one, not {graph!r:.80}."
            )
        self._has_messages = MESSAGES in graph.channels
        if not (self._has_messages or (to_input and to_reply)):
            raise InvalidInput(
                "The graph's state has no `messages`. Pass `input=` to make its input of the "
                "user's text, and `reply=` to take the answer from its state."
            )
        self._graph = graph.copy({"checkpointer": None})
        self._to_input, self._to_reply, self._config = to_input, to_reply, config
        self._kept = [
            name
            for name in graph.stream_channels_list
            if name not in (MESSAGES, STRUCTURED)
            and not isinstance(graph.channels[name], EphemeralValue | UntrackedValue)
        ]
        going_on = {start for start, end in graph.builder.edges if end != END}
        self._last_nodes = graph.builder.nodes.keys() - going_on - graph.builder.branches.keys()

    async def take_turn(self, turn: FrameworkTurn) -> Ending:
        history = messages.History(turn.messages, turn.files)
        graph_turn.set(GraphTurn(turn, history, self._last_nodes))
        config, given = self._config_for(turn), {}
        if self._to_input:
            given = self._to_input(next(m.content for m in turn.messages[::-1] if m.role == "user"))
        if self._has_messages:
            given = {**given, MESSAGES: list(history.messages)}
        state, paused = await self._run(turn, history, given, config)
        while paused is not None:
            if paused:
                answers = await asyncio.gather(
                    *(interrupts.answer(turn, each.value) for each in paused)
                )
                resume: Command[Any] = Command(
                    resume=dict(zip((each.id for each in paused), answers, strict=True))
                )
                state, paused = await self._run(turn, history, resume, config)
            elif await self._may_pass_breakpoint(turn, config):
                state, paused = await self._run(turn, history, None, config)
            else:
                turn.say("That was not approved, so I have stopped here.")
                break
        return self._ending(turn, history, state)

    def _config_for(self, turn: FrameworkTurn) -> RunnableConfig:
        """With a checkpointer that holds the state which the last turn left."""
        saver, checkpoint = InMemorySaver(serde=_Unserialized()), empty_checkpoint()
        own = {"thread_id": turn.run.id, "checkpoint_ns": ""}
        if values := {
            name: messages.load_state(turn.state[name]) for name in self._kept if name in turn.state
        }:
            versions: Any = dict.fromkeys(values, saver.get_next_version(None, None))
            checkpoint["channel_values"], checkpoint["channel_versions"] = values, versions
            saver.put({"configurable": own}, checkpoint, {"step": -2}, versions)
        user = {"user_id": turn.run.user_id} if turn.run.user_id else {}
        return merge_configs(
            self._config, {"configurable": {**own, **user, CONFIG_KEY_CHECKPOINTER: saver}}
        )

    def _context_for(self, turn: FrameworkTurn) -> Any:
        """By default, the fields of the graph's context come from the run's user and context."""
        schema = self._graph.context_schema
        if schema is ToolContext or not isinstance(turn.deps, ToolContext):
            return turn.deps
        if schema is None:
            return None
        known = {**turn.deps.context, "user_id": turn.deps.user_id}
        return {
            name: known[name]
            for name in get_cached_annotated_keys(schema)
            if known.get(name) is not None
        }

    async def _run(
        self, turn: FrameworkTurn, history: messages.History, given: Any, config: RunnableConfig
    ) -> tuple[dict[str, Any], list[Interrupt] | None]:
        """Until the graph ends, or pauses with these interrupts. A breakpoint has none."""
        state: dict[str, Any] = {}
        paused: list[Interrupt] | None = None
        chunk: Any
        async for mode, chunk in self._graph.astream(
            given,
            config,
            context=self._context_for(turn),
            stream_mode=["values", "updates"],
            output_keys=self._graph.stream_channels_list,
            durability="exit",
        ):
            if mode == "values":
                state = chunk
                self._note_progress(turn, history, state)
            elif INTERRUPT in chunk:
                paused = [*(paused or ()), *chunk[INTERRUPT]]
        return state, paused

    def _note_progress(
        self, turn: FrameworkTurn, history: messages.History, state: dict[str, Any]
    ) -> None:
        try:
            turn.keep(
                **{name: messages.dump_state(state[name]) for name in self._kept if name in state}
            )
        except TypeError as error:
            raise InvalidInput(
                f"The graph's state cannot be stored: {error}. Make that channel an UntrackedValue."
            ) from None
        new = [m for m in _messages_in(state) if history.index_of(m) is None]
        turn.add_results(lambda: (messages.from_langchain(m) for m in new if m.type == "tool"))
        if new and new[-1].type == "ai" and not getattr(new[-1], "tool_calls", None):
            turn.say(str(new[-1].text))

    async def _may_pass_breakpoint(self, turn: FrameworkTurn, config: RunnableConfig) -> bool:
        """A breakpoint before tools is there to have their calls approved."""
        snapshot = await self._graph.aget_state(config)
        last = _messages_in(snapshot.values)[-1:]
        calls = [call for message in last for call in getattr(message, "tool_calls", ())]
        if not snapshot.next or (calls and all(turn.will_confirm(call["name"]) for call in calls)):
            return True
        title, asked = ", ".join(snapshot.next), {"calls": [[c["name"], c["args"]] for c in calls]}
        if len(calls) == 1:
            title, asked = calls[0]["name"], calls[0]["args"]
        turn.unrepeatable |= {call["name"] for call in calls}
        return (await turn.request_approval(title, asked)).approved

    def _ending(
        self, turn: FrameworkTurn, history: messages.History, state: dict[str, Any]
    ) -> Ending:
        result = self._to_reply(state) if self._to_reply else state.get(STRUCTURED)
        output = to_jsonable_python(result, fallback=str)
        text = (
            output if isinstance(output, str) else "" if output is None else encode(output).decode()
        )
        final = _messages_in(state)
        last = final[-1] if final and history.index_of(final[-1]) is None else None
        is_said = last and last.type == "ai" and not getattr(last, "tool_calls", None)
        turn.answer(str(last.text) if last and is_said and not self._to_reply else text)
        parts = history.compare(final) or [(0, len(turn.messages)), ChatMessage("assistant", text)]
        return Ending(parts, None if isinstance(output, str) else output)

    async def summarise(self, request: ModelRequest) -> Reply:
        if model := models.latest.get(current_step().run.id):
            prompt = [(message.role, message.content) for message in request.messages]
            reply = models.as_reply(await models.stream(model, prompt, request))
            return Reply(reply.text, usage=reply.usage, model=models.name_of(model))
        # After a restart the graph's model is unknown until it runs, so keep the text unsummarised.
        return Reply(request.messages[-1].content.partition(">")[2].rpartition("</")[0])

    def typed(self, output: Json) -> Any:
        return output

    def tool_names(self) -> Iterator[str]:
        return reachable_tools(self._graph, BaseTool)


def _messages_in(state: Mapping[str, Any]) -> list[lc.BaseMessage]:
    return lc.convert_to_messages(state.get(MESSAGES) or [])
