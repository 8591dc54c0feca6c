"""The step around each call to a model, whether that is the agent's own or a function's.

Anything that depends on the agent's settings, the server's settings or the date is decided here,
inside a step, so that replay does not depend on it.
"""

import msgspec
from msgspec.structs import replace

from highway_engine.agents import hooks, model
from highway_engine.agents.callback import Callback
from highway_engine.agents.hooks import Rewritten
from highway_engine.agents.model import Prompt, WindowFull
from highway_engine.agents.outages import waiting_out_outages
from highway_engine.agents.plans import CallPlan, plan_call, plan_client_call, plan_undeclared
from highway_engine.agents.spec import AgentSpec, check_tool_names, with_mcp_tools
from highway_engine.chat.writer import Delta, MessageRef, ReplyStream
from highway_engine.core.errors import LimitExceeded
from highway_engine.core.values import Json
from highway_engine.llm import ChatMessage, Reply, Usage
from highway_engine.tools import usable_tools
from highway_engine.tools.mcp import ListedTool, list_servers


class TurnProgress(msgspec.Struct):
    rounds: int
    turn_tokens: int
    chat_tokens: int
    stuck_on: str | None = None
    """The error of a call that the model keeps making."""


class ModelOptions(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a loop asked of `Turn.call_model`."""

    function: Callback | None = None
    name: str = ""
    """The function's model, for calls that end without a reply that names it."""
    aside: bool = False
    tools: tuple[str, ...] | None = None
    """The names of the tools that the function offers its model, if the loop has said."""

    def may_call(self, tool: str) -> bool:
        return not self.aside if self.tools is None else tool in self.tools


class ModelResponse(msgspec.Struct, tag="Move", omit_defaults=True):
    """What the model said, with a plan for each of its calls."""

    message: ChatMessage
    usage: Usage
    plans: list[CallPlan] = []
    unsent: list[Delta | None] = []
    truncated: bool = False
    clipped: int = 0
    """How many messages the model saw only in part."""
    output: Json = None
    mcp_tools: dict[str, list[ListedTool]] = {}
    """The tools of the MCP servers that this step had to ask."""

    def as_reply(self) -> Reply:
        message = self.message
        return Reply(
            message.content,
            tool_calls=message.tool_calls,
            usage=self.usage,
            truncated=self.truncated,
            output=self.output,
            raw=message.raw,
        )


async def respond(
    spec: AgentSpec, prompt: Prompt, progress: TurnProgress, ref: MessageRef, options: ModelOptions
) -> ModelResponse | WindowFull | Rewritten:
    """Ask the model for its next reply, and stream that to the conversation."""
    _check_caps(spec, progress)
    if rewritten := await hooks.check_window(spec.check_input, spec.on_tool_error, prompt.messages):
        return rewritten
    client_tools = {tool.name: tool for tool in prompt.client_tools}
    if listed := await list_servers(spec.tools):
        spec = with_mcp_tools(spec, listed)
        if not options.function:
            check_tool_names(spec)
    spec = replace(spec, tools=await usable_tools(spec.tools))
    async with waiting_out_outages(spec.outage_seconds, ref):
        if options.aside or spec.check_output:
            answer = await model.answer(spec, prompt, None, options.function, options.name)
            unsent = []
        else:
            async with ReplyStream(ref) as stream:
                answer = await model.answer(spec, prompt, stream, options.function, options.name)
            unsent = stream.unsent
    if isinstance(answer, WindowFull):
        return answer

    reply = answer.reply
    if reply.tool_calls and progress.rounds >= spec.max_tool_rounds:
        raise _used_up("max_tool_rounds", spec.max_tool_rounds, "rounds of tools for this turn")
    # Workflow code gets only the text, and could not tell that it is incomplete.
    goes_to_code = ref.background and not (reply.tool_calls or spec.output or options.function)
    if goes_to_code and reply.truncated and spec.max_tokens is None:
        raise LimitExceeded(
            "The answer was cut short at the model's limit on its length. Ask for less, or set "
            "the agent's `max_tokens`, which also accepts an answer that it cuts."
        )
    if spec.check_output and not options.aside:
        reply = await hooks.check_reply(spec.check_output, reply)
        unsent = [Delta("text", reply.text)] if reply.text else []
    plans = [
        plan_client_call(client_tools[call.name], call)
        if call.name in client_tools
        else plan_undeclared(spec, call)
        if options.function and not spec.tool(call.name)
        else plan_call(spec, call)
        for call in reply.tool_calls
    ]
    return ModelResponse(
        reply.message,
        reply.usage,
        plans,
        unsent,
        reply.truncated,
        answer.clipped,
        reply.output,
        mcp_tools=listed,
    )


async def check_reply(spec: AgentSpec, reply: Reply) -> Reply:
    """The step for a reply that a loop adds itself."""
    return await hooks.check_reply(spec.check_output, reply)


def _check_caps(spec: AgentSpec, progress: TurnProgress) -> None:
    if progress.stuck_on:
        raise LimitExceeded(
            f"The model kept making a call that fails, so the turn was ended. {progress.stuck_on}"
        )
    if spec.max_chat_tokens and progress.chat_tokens >= spec.max_chat_tokens:
        raise _used_up("max_chat_tokens", spec.max_chat_tokens, "tokens for this chat")
    if spec.max_turn_tokens and progress.turn_tokens >= spec.max_turn_tokens:
        raise _used_up("max_turn_tokens", spec.max_turn_tokens, "tokens for this turn")


def _used_up(setting: str, cap: int, what: str) -> LimitExceeded:
    return LimitExceeded(f"The agent has used up its {cap:,} {what} (`{setting}`).")
