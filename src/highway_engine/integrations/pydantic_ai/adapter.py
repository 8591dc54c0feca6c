"""One turn of a Pydantic AI agent."""

from collections.abc import Iterator, Mapping
from functools import wraps
from itertools import dropwhile
from typing import Any

from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset, Tool
from pydantic_ai import messages as ai
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ModelFallback, ReinjectSystemPrompt
from pydantic_ai.durable_exec import BaseDurabilityCapability
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_core import to_jsonable_python

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, encode
from highway_engine.integrations.bridge.outputs import typed
from highway_engine.integrations.bridge.policy import reachable_tools
from highway_engine.integrations.bridge.requests import Ending
from highway_engine.integrations.bridge.turn import FrameworkTurn, current_turn
from highway_engine.integrations.pydantic_ai import messages
from highway_engine.integrations.pydantic_ai.durability import Durability
from highway_engine.integrations.pydantic_ai.steps import Steps, name_of, stream
from highway_engine.llm import ModelRequest, Reply


class PydanticAdapter:
    def __init__(self, agent: AbstractAgent[Any, Any], run_options: Mapping[str, Any]) -> None:
        if not isinstance(agent, AbstractAgent):
            raise InvalidInput(f"durable() needs a Pydantic AI Agent, not {agent!r:.80}.")
        engine = BaseDurabilityCapability.from_agent(agent)
        if engine and not isinstance(engine, Durability):
            raise InvalidInput(f"Remove the agent's {type(engine).__name__}: one engine is enough.")
        self._agent = agent
        self._is_durable = engine is not None
        self._options = dict(run_options)
        capabilities: list[object] = []
        agent.root_capability.apply(capabilities.append)
        self.has_fallback = any(isinstance(each, ModelFallback) for each in capabilities)

    async def take_turn(self, turn: FrameworkTurn) -> Ending:
        *earlier, last = turn.messages
        part = messages.to_part(last, turn.files)
        prompt = part.content if isinstance(part, ai.UserPromptPart) else None
        options = {"deps": turn.deps, "user_id": turn.run.user_id, **self._options}
        # A validator may refuse or rewrite the answer, so nobody may see that before it has.
        durability = Durability(held=bool(getattr(self._agent, "_output_validators", ())))
        options["capabilities"] = [
            *options.get("capabilities", ()),
            ReinjectSystemPrompt(),
            *([] if self._is_durable else [durability]),
        ]
        result = await self._agent.run(
            prompt,
            message_history=messages.to_history(earlier if prompt else turn.messages, turn.files),
            conversation_id=turn.run.id,
            infer_name=False,
            **options,
        )
        added = dropwhile(lambda each: isinstance(each, ai.ModelRequest), result.new_messages())
        new = list(messages.from_history(added))
        turn.add_results(lambda: new)
        if isinstance(result.output, str):
            turn.answer(result.output)
            return Ending([(0, len(turn.messages)), *new])
        output = to_jsonable_python(result.output, bytes_mode="base64", fallback=repr)
        is_text = new[-1].role == "assistant" and not durability.held
        turn.answer(new[-1].content if is_text else encode(output).decode())
        return Ending([(0, len(turn.messages)), *new], output)

    async def summarise(self, request: ModelRequest) -> Reply:
        named: Any = self._options.get("model", self._agent.model)
        model = infer_model(named)
        system, prompt = request.messages
        parts = ai.SystemPromptPart(system.content), ai.UserPromptPart(prompt.content)
        response = await stream(
            model, [ai.ModelRequest(parts)], None, ModelRequestParameters(), request
        )
        reply = messages.from_response(response)
        return Reply(reply.text, usage=reply.usage, model=name_of(model))

    def typed(self, output: Json) -> Any:
        return typed(output, _types_in(self._agent.output_type))

    def tool_names(self) -> Iterator[str] | None:
        if self._options or not all(isinstance(t, FunctionToolset) for t in self._agent.toolsets):
            return None
        return reachable_tools(self._agent, Tool)


def _types_in(spec: Any) -> list[Any]:
    """An output's specification is a type, a marker such as `ToolOutput`, or a list of those."""
    if isinstance(spec, list | tuple):
        return [kind for each in spec for kind in _types_in(each)]
    inner = getattr(spec, "outputs", None) or getattr(spec, "output", None)
    if inner and type(spec).__module__.startswith("pydantic_ai"):
        return _types_in(inner)
    return [] if spec in (str, DeferredToolRequests) else [spec]


_iter = Agent.iter


@wraps(_iter)
def _iter_with_steps(agent: Agent[Any, Any], *args: Any, **options: Any) -> Any:
    """An agent that a tool or a callback delegates to gets steps too, unasked."""
    if current_turn():
        given = options.get("capabilities") or ()
        if not any(isinstance(each, Steps) for each in given) and not Durability.from_agent(agent):
            options["capabilities"] = [*given, Steps(aside=True)]
    return _iter(agent, *args, **options)


Agent.iter = _iter_with_steps  # type: ignore[method-assign,assignment]
