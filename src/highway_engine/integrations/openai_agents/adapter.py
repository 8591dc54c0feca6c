"""One turn of an agent of the OpenAI Agents SDK."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from agents import (
    Agent,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    InputGuardrailTripwireTriggered,
    ItemHelpers,
    LocalShellTool,
    ModelSettings,
    ModelTracing,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    Runner,
    RunResult,
    ShellTool,
    Tool,
    ToolApprovalItem,
)
from agents.run_internal.turn_preparation import get_model
from pydantic_core import to_jsonable_python

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, encode
from highway_engine.integrations.bridge.outputs import typed
from highway_engine.integrations.bridge.policy import reachable_tools
from highway_engine.integrations.bridge.requests import Ending
from highway_engine.integrations.bridge.turn import FrameworkTurn
from highway_engine.integrations.openai_agents import messages, servers, steps
from highway_engine.llm import ModelRefused, ModelRequest, Reply

_OWN_HISTORY = ("session", "conversation_id", "previous_response_id", "auto_previous_response_id")


class OpenAIAdapter:
    def __init__(self, agent: Agent[Any], run_options: Mapping[str, Any]) -> None:
        if not isinstance(agent, Agent):
            raise InvalidInput(f"durable() needs an Agent of the OpenAI SDK, not {agent!r:.80}.")
        for option in run_options.keys() & _OWN_HISTORY:
            raise InvalidInput(f"Leave out `{option}`: the engine keeps the conversation.")
        self._agent = agent
        for tool in (tool for each in self._team(with_tools=True) for tool in each.tools):
            if _runs_here_unseen(tool):
                raise InvalidInput(
                    f"A {type(tool).__name__} cannot be made a step, so a crash could repeat it. "
                    "Offer the same work as a function tool."
                )
        self._options = dict(run_options)
        # A deploy may remove a tool that the history still shows.
        forgiving = RunConfig(tool_not_found_behavior="return_error_to_model")
        self._config: RunConfig = self._options.pop("run_config", forgiving)

    async def take_turn(self, turn: FrameworkTurn) -> Ending:
        team = list(self._team(with_tools=True))
        mcp_servers = {server for agent in team for server in agent.mcp_servers}
        for server in mcp_servers:
            await servers.connect(server)
        try:
            result = await self._run(turn)
        except (InputGuardrailTripwireTriggered, OutputGuardrailTripwireTriggered) as error:
            # That takes the message out of the history, where it would trip every later turn.
            name = error.guardrail_result.guardrail.get_name()
            raise ModelRefused(f"The guardrail '{name}' refused this turn.") from None
        except Exception:
            for server in mcp_servers:
                await servers.drop_if_broken(server)
            raise
        turn.keep(agent=result.last_agent.name)
        items = (item for item in result.new_items if not isinstance(item, ToolApprovalItem))
        new = list(messages.from_items(item.to_input_item() for item in items))
        turn.add_results(lambda: new)
        output = to_jsonable_python(result.final_output, fallback=str)
        if isinstance(output, str):
            turn.answer(output)
            return Ending([(0, len(turn.messages)), *new])
        turn.answer(new[-1].content if new[-1].role == "assistant" else encode(output).decode())
        return Ending([(0, len(turn.messages)), *new], output)

    async def _run(self, turn: FrameworkTurn) -> RunResult:
        """The agent that had the conversation last goes on with it."""
        agent = next((a for a in self._team() if a.name == turn.state.get("agent")), self._agent)
        if agent.input_guardrails:
            agent = agent.clone(input_guardrails=_before_the_model(agent.input_guardrails))
        guardrails = _before_the_model(self._config.input_guardrails or [])
        config = replace(self._config, group_id=turn.run.id, input_guardrails=guardrails)
        options = {"context": turn.deps, **self._options, "run_config": config}
        result = await Runner.run(agent, messages.to_items(turn.messages, turn.files), **options)
        while asked := result.interruptions:  # of tools that are no functions, such as hosted ones
            state = result.to_state()
            decisions = await asyncio.gather(
                *(
                    turn.request_approval(a.name or "tool", messages.parse(a.arguments or ""))
                    for a in asked
                )
            )
            for item, decision in zip(asked, decisions, strict=True):
                (state.approve if decision.approved else state.reject)(item)
            result = await Runner.run(agent, state, **options)
        return result

    async def summarise(self, request: ModelRequest) -> Reply:
        model = get_model(self._agent, self._config)
        system, prompt = (message.content for message in request.messages)
        response = await steps.stream(
            model,
            request,
            system_instructions=system,
            input=ItemHelpers.input_to_new_input_list(prompt),
            model_settings=ModelSettings(),
            tools=[],
            handoffs=[],
            tracing=ModelTracing.DISABLED,
            **dict.fromkeys(["output_schema", "previous_response_id", "conversation_id", "prompt"]),
        )
        reply = steps.as_reply(response)
        return Reply(reply.text, usage=reply.usage, model=steps.name_of(model))

    def typed(self, output: Json) -> Any:
        kinds = (agent.output_type for agent in self._team())
        return typed(output, (getattr(kind, "output_type", kind) for kind in kinds))

    def tool_names(self) -> Iterator[str] | None:
        team = list(self._team(with_tools=True))
        if any(agent.mcp_servers or None in map(_target, agent.handoffs) for agent in team):
            return None
        return reachable_tools(self._agent, FunctionTool)

    def _team(self, *, with_tools: bool = False) -> Iterator[Agent[Any]]:
        """The agents that hand-offs lead to, and perhaps those that are tools."""
        found = [self._agent]
        for agent in found:
            yield agent
            others = [*map(_target, agent.handoffs)]
            others += [getattr(tool, "_agent_instance", None) for tool in agent.tools if with_tools]
            found += [a for a in others if a and not any(a is each for each in found)]


def _runs_here_unseen(tool: Tool) -> bool:
    if isinstance(tool, ShellTool):
        return tool.executor is not None  # without one, the provider runs the shell
    return isinstance(tool, ApplyPatchTool | ComputerTool | CustomTool | LocalShellTool)


def _target(handoff: Any) -> Agent[Any] | None:
    if isinstance(handoff, Agent):
        return handoff
    target: Agent[Any] | None = handoff._agent_ref and handoff._agent_ref()
    return target


def _before_the_model(guardrails: list[Any]) -> list[Any]:
    """Beside the model, a guardrail would trip after the user had seen the reply."""
    return [replace(guardrail, run_in_parallel=False) for guardrail in guardrails]
