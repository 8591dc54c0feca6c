"""Makes the SDK's model calls and tool calls steps, within a durable turn and nowhere else.

Its public hooks reach only the agents that they are given, and not those of a guardrail, of a
hand-off that is made on demand or of an MCP server. So a few of its functions are wrapped here.
"""

import json
from collections.abc import AsyncIterator
from dataclasses import replace
from inspect import iscoroutine, signature
from typing import Any

from agents import Agent, FunctionTool, ItemHelpers, ModelResponse, RunConfig, Tool, Usage
from agents import tool as sdk_tool
from agents.models.interface import Model
from agents.run_internal import run_loop, tool_execution
from agents.tool import _FunctionToolInvocationResult as ToolResult
from agents.tool_context import ToolContext
from agents.usage import _response_usage_to_usage
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseFunctionToolCall,
    ResponseOutputItem,
)
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from highway_engine import llm
from highway_engine.agents import ToolOutput
from highway_engine.core.errors import Failure
from highway_engine.core.values import JsonObject
from highway_engine.integrations.bridge.turn import (
    FrameworkTurn,
    current_turn,
    is_edited,
    note_handled,
    on_worker,
)
from highway_engine.integrations.openai_agents import messages

_OUTPUT = TypeAdapter(list[ResponseOutputItem])
_CHANNELS: dict[str, llm.Channel] = {
    "response.output_text.delta": "text",
    "response.reasoning_text.delta": "thinking",
    "response.reasoning_summary_text.delta": "thinking",
}
_CANNOT_STREAM = (NotImplementedError, RuntimeError, AssertionError)
"""A model must declare `stream_response`, but one written for `Runner.run` need not mean it."""

_get_model = run_loop.get_model
_get_tools = run_loop.get_all_tools
_describe_error = sdk_tool.maybe_invoke_function_tool_failure_error_function
_describe_timeout = sdk_tool.default_tool_timeout_error_message
_needs_approval = tool_execution.function_needs_approval
_invoke_tool = tool_execution._invoke_function_tool_with_metadata  # type: ignore[attr-defined]


class _StepModel:
    """Stands in for a `Model`, and passes on whatever is not a request."""

    def __init__(
        self, model: Model, turn: FrameworkTurn, agent: Agent[Any], config: RunConfig
    ) -> None:
        self._model, self._turn = model, turn
        self._aside = config.group_id != turn.run.id
        # Nobody may see an answer that a guardrail has yet to pass.
        self._held = bool(agent.output_guardrails or config.output_guardrails)
        self._agent = agent

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    @on_worker
    async def get_response(self, **options: Any) -> ModelResponse:
        live: ModelResponse | None = None
        given, settings = options["input"], options["model_settings"]
        if settings.include_usage is None:  # the SDK asks only OpenAI's own streams for it
            options["model_settings"] = replace(settings, include_usage=True)
        items = ItemHelpers.input_to_new_input_list(given) if isinstance(given, str) else given

        async def call(request: llm.ModelRequest) -> llm.Reply:
            nonlocal live
            live = await stream(self._model, request, **options)
            return as_reply(live)

        async def probe(text: str, request: llm.ModelRequest) -> llm.Reply:
            alone = ItemHelpers.input_to_new_input_list(text)
            return as_reply(await stream(self._model, request, **options | {"input": alone}))

        self._turn.add_results(lambda: messages.from_items(items))
        is_new = self._turn.state.get("agent") != self._agent.name
        if is_new and not (self._aside or self._turn.is_in_tool):
            self._turn.keep(agent=self._agent.name)
            self._turn.note_handoff(self._agent.name)
        reply = await self._turn.call_model(
            call,
            name_of(self._model),
            probe=probe,
            tools=(tool.name for tool in options["tools"]),
            caller=f"{self._agent.name} " if self._aside else "",
            last_input=str(items[-1:]),
            aside=self._aside,
            held=self._held,
        )
        if live and reply.raw:
            return live
        used = reply.usage.input_tokens, reply.usage.output_tokens
        usage = Usage(1, input_tokens=used[0], output_tokens=used[1], total_tokens=sum(used))
        return ModelResponse(_OUTPUT.validate_python(_output_of(reply)), usage, None)

    async def stream_response(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        """For a nested run that streams. It gets the reply whole, once its step has ended."""
        options = signature(Model.get_response).bind(self, *args, **options).arguments
        del options["self"]
        output = (await self.get_response(**options)).output
        response = Response.model_construct(id="", output=output, usage=None, status="completed")
        yield ResponseCompletedEvent.model_construct(type="response.completed", response=response)


def name_of(model: Model) -> str:
    name = str(getattr(model, "model", type(model).__name__))
    names_its_provider = "/" in name and not type(model).__name__.startswith("OpenAI")
    return name if names_its_provider else f"openai/{name}"


async def stream(model: Model, request: llm.ModelRequest, **options: Any) -> ModelResponse:
    done, response = [], None
    event: Any = None
    try:
        events: Any = model.stream_response(**options)
        async for event in (await events if iscoroutine(events) else events) or _no_events():
            if channel := _CHANNELS.get(event.type):
                request.on_delta(channel, event.delta)
            elif event.type == "response.output_item.done":
                done.append(event.item)
            elif event.type in ("response.completed", "response.incomplete", "response.failed"):
                response = event.response
    except Exception as error:
        if event or type(error) not in _CANNOT_STREAM:
            raise
    if event is None:
        return await model.get_response(**options)
    if response is None:
        raise llm.ModelUnavailable(f"The reply of {name_of(model)} broke off.")
    if response.error or response.status == "incomplete":
        why = response.error or response.incomplete_details
        raise llm.ModelError(f"{name_of(model)} did not finish its reply: {why}")
    usage = _response_usage_to_usage(response.usage) if response.usage else Usage(1)
    return ModelResponse(response.output or done, usage, response.id)


async def _no_events() -> AsyncIterator[Any]:
    return
    yield


def as_reply(response: ModelResponse) -> llm.Reply:
    items = [item.model_dump(mode="json", exclude_unset=True) for item in response.output]
    message, used = messages.from_reply(items), response.usage
    cached = used.input_tokens_details.cached_tokens or 0
    usage = llm.Usage(used.input_tokens, used.output_tokens, cached)
    return llm.Reply(
        message.content, tool_calls=message.tool_calls, usage=usage, raw={messages.RAW: items}
    )


def _output_of(reply: llm.Reply) -> list[JsonObject]:
    if reply.raw:
        return list(reply.raw[messages.RAW])
    text = {"type": "output_text", "text": reply.text, "annotations": []}  # a hook has rewritten it
    said = {
        "type": "message",
        "id": "",
        "role": "assistant",
        "status": "completed",
        "content": [text],
    }
    return [said, *(item for item in messages.to_items([reply.message], {}) if "call_id" in item)]


def _model_for(agent: Agent[Any], config: RunConfig) -> Any:
    model = _get_model(agent, config)
    return _StepModel(model, turn, agent, config) if (turn := current_turn()) else model


async def _with_client_tools(agent: Agent[Any], context: Any) -> list[Tool]:
    tools: list[Tool] = await _get_tools(agent, context)
    if (turn := current_turn()) is None:
        return tools
    turn.note_tools(names := [tool.name for tool in tools])
    if turn.is_in_tool:
        return tools
    return tools + [
        FunctionTool(tool.name, tool.description, tool.parameters, _ask_client, False)
        for tool in turn.client_tools(names)
    ]


async def _ask_client(context: ToolContext[Any], arguments: str) -> str:
    turn = current_turn()
    assert turn
    call = llm.ToolCall(context.tool_call_id, context.tool_name, messages.parse(arguments))
    return (await turn.call_client(call)).for_model


async def _approve_in_step(tool: FunctionTool, context: Any, call: ResponseFunctionToolCall) -> Any:
    """The SDK lets the call through, and its step then waits for the approval."""
    evaluation = await _needs_approval(tool, context, call)
    if (turn := current_turn()) and evaluation.outcome == "require_approval":
        turn.needs_approval.add(call.call_id)
        evaluation.outcome = "invoke"
    return evaluation


@on_worker
async def _invoke_in_step(
    *, function_tool: FunctionTool, context: ToolContext[Any], arguments: str, **options: Any
) -> ToolResult:
    if (turn := current_turn()) is None or function_tool.on_invoke_tool is _ask_client:
        return await _invoke_tool(
            function_tool=function_tool, context=context, arguments=arguments, **options
        )
    call = llm.ToolCall(context.tool_call_id, function_tool.name, messages.parse(arguments))
    live: ToolResult | None = None

    async def run(approved: JsonObject) -> ToolOutput:
        nonlocal live
        text = arguments
        if approved != call.arguments:
            text = context.tool_arguments = json.dumps(approved)
            context._function_tool_arguments = None
        live = await _invoke_tool(
            function_tool=function_tool, context=context, arguments=text, **options
        )
        return _as_output(live)

    output = await turn.call_tool(call, run, lambda: function_tool.params_json_schema)
    if not output.raw or is_edited(output):
        return ToolResult(output.for_model, is_sdk_generated_error=True)
    return live or ToolResult(output.raw["result"], is_sdk_generated_error=bool(output.error))


async def _note_error(*, error: BaseException, **options: Any) -> str | None:
    note_handled(error)
    return await _describe_error(error=error, **options)


def _note_timeout(**options: Any) -> str:
    note_handled(TimeoutError(message := _describe_timeout(**options)))
    return message


def _as_output(result: ToolResult) -> ToolOutput:
    value = to_jsonable_python(result.output, bytes_mode="base64", fallback=str)
    if result.is_sdk_generated_error:
        failure = Failure(code="tool_error", type="ToolError", message=str(value))
        return ToolOutput(ToolOutput.failed(failure).value, failure, raw={"result": value})
    # The model is sent `str` of any other value, which JSON would not always give again.
    is_content = ItemHelpers._convert_tool_output_as_structured(result.output) is not None
    is_same = is_content or value == result.output
    return ToolOutput(value, raw={"result": value if is_same else str(result.output)})


sdk_tool.maybe_invoke_function_tool_failure_error_function = _note_error
sdk_tool.default_tool_timeout_error_message = _note_timeout
run_loop.get_model = _model_for  # type: ignore[assignment]
run_loop.get_all_tools = _with_client_tools  # type: ignore[assignment]
tool_execution.function_needs_approval = _approve_in_step  # type: ignore[assignment]
tool_execution._invoke_function_tool_with_metadata = _invoke_in_step  # type: ignore[attr-defined]
