"""The capability that makes each of a run's model calls and tool calls a step."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, Tool, exceptions
from pydantic_ai import messages as ai
from pydantic_ai._enqueue import unit_bodies_run_here
from pydantic_ai._run_context import set_current_run_context
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.durable_exec import JSON_CODEC, CallToolResult, durable_unit_scope
from pydantic_ai.durable_exec import _toolset as recording
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset
from pydantic_core import to_jsonable_python

from highway_engine.agents import ToolOutput
from highway_engine.core.errors import Failure, StepFailed
from highway_engine.core.values import JsonObject
from highway_engine.integrations.bridge.turn import (
    FrameworkTurn,
    current_turn,
    is_edited,
    note_handled,
    on_worker,
)
from highway_engine.integrations.pydantic_ai import messages
from highway_engine.llm import ModelRequest, Reply, ToolCall
from highway_engine.llm.providers.hosted.messages import write_delta

_RESULT = "result"
_CLIENT = "highway_engine.client"


@dataclass
class Steps(AbstractCapability[Any]):
    aside: bool = False
    held: bool = False

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_model(self, model: Model) -> Model | None:
        return _StepModel(model, turn, self) if (turn := current_turn()) else None

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        return _StepToolset(toolset, turn, self.aside) if (turn := current_turn()) else None

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """The framework lets these calls through, and their steps then wait for the approval."""
        if (turn := current_turn()) is None:
            return None
        turn.needs_approval |= {call.tool_call_id for call in requests.approvals}
        nobody = exceptions.ToolFailed("This tool runs elsewhere, and nothing here can call it.")
        calls: dict[str, Any] = {call.tool_call_id: nobody for call in requests.calls}
        return requests.build_results(approve_all=True, calls=calls)


class _StepModel(WrapperModel):
    def __init__(self, wrapped: Model, turn: FrameworkTurn, steps: Steps) -> None:
        super().__init__(wrapped)
        self._turn, self._steps = turn, steps

    @on_worker
    async def request(
        self,
        history: list[ai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ai.ModelResponse:
        live: ai.ModelResponse | None = None

        async def call(request: ModelRequest) -> Reply:
            nonlocal live
            live = await stream(
                self.wrapped, history, model_settings, model_request_parameters, request
            )
            return messages.from_response(live)

        async def probe(text: str, request: ModelRequest) -> Reply:
            alone: list[ai.ModelMessage] = [ai.ModelRequest.user_text_prompt(text)]
            return messages.from_response(
                await stream(self.wrapped, alone, model_settings, model_request_parameters, request)
            )

        self._turn.add_results(lambda: messages.from_history(history[-1:]))
        try:
            reply = await self._turn.call_model(
                call,
                name_of(self.wrapped),
                probe=probe,
                tools=(tool.name for tool in model_request_parameters.function_tools),
                caller="other " if self._steps.aside else "",
                last_input=str(getattr(history[-1].parts[-1], "content", "")),
                aside=self._steps.aside,
                held=self._steps.held,
            )
        except StepFailed as error:  # the kind that a fallback answers
            raise exceptions.ModelAPIError(self.model_name, str(error)) from error
        return live if live and reply.raw else messages.to_response(reply.message)

    @asynccontextmanager
    async def request_stream(
        self,
        history: list[ai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[CompletedStreamedResponse]:
        """The agent's own event handlers get a reply's events once its step has ended."""
        response = await self.request(history, model_settings, model_request_parameters)
        _, prepared = self.wrapped.prepare_request(model_settings, model_request_parameters)
        yield CompletedStreamedResponse(
            response, model_request_parameters=prepared, replay_events=True
        )


def name_of(model: Model) -> str:
    return f"{model.system}/{model.model_name}"


async def stream(
    model: Model,
    history: list[ai.ModelMessage],
    settings: ModelSettings | None,
    parameters: ModelRequestParameters,
    request: ModelRequest,
) -> ai.ModelResponse:
    async with AsyncExitStack() as stack:
        try:
            events = await stack.enter_async_context(
                model.request_stream(history, settings, parameters)
            )
        except (NotImplementedError, AssertionError):  # how a model says that it cannot stream
            return await model.request(history, settings, parameters)
        async for event in events:
            write_delta(
                event, lambda channel, text: request.on_delta(channel, text) if text else None
            )
    return events.get()


@dataclass
class _StepToolset(WrapperToolset[Any]):
    turn: FrameworkTurn
    aside: bool

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        self.turn.note_tools(tools)
        if self.aside or not (of_page := self.turn.client_tools(tools)):
            return tools
        made = [Tool.from_schema(dict, t.name, t.description, t.parameters) for t in of_page]
        return tools | await FunctionToolset[Any](made, id=_CLIENT).get_tools(ctx)

    @on_worker
    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        asked = ctx._tool_call
        sent = messages.arguments_of(asked) if asked else to_jsonable_python(tool_args)
        if tool.toolset.id == _CLIENT:
            return _as_result(
                await self.turn.call_client(ToolCall(ctx.tool_call_id or "", name, sent))
            )
        live: CallToolResult | None = None

        async def call(arguments: JsonObject, unit: RunContext[Any]) -> Any:
            valid = (
                tool_args if arguments == sent else tool.args_validator.validate_python(arguments)
            )
            try:
                return await self.wrapped.call_tool(name, valid, unit, tool)
            except (exceptions.ModelRetry, exceptions.ToolFailed) as error:
                note_handled(error)
                raise

        async def run(arguments: JsonObject) -> ToolOutput:
            nonlocal live
            live = await _recorded(ctx, lambda unit: call(arguments, unit))
            return _as_output(live)

        with unit_bodies_run_here() as run_here:
            output = await self.turn.call_tool(
                ToolCall(ctx.tool_call_id or "", name, sent),
                run,
                lambda: tool.tool_def.parameters_json_schema,
            )
        if not output.raw or is_edited(output):
            return _as_result(output)
        result = live or JSON_CODEC.load(CallToolResult, output.raw[_RESULT])
        effects = recording.tool_call_side_effects(result)
        await recording.apply_unit_side_effects(ctx, effects, run_here=run_here)
        return recording.unwrap_tool_call_result(result)


def _as_result(output: ToolOutput) -> str:
    if output.error:
        raise exceptions.ToolFailed(output.for_model)
    return output.for_model


async def _recorded(
    ctx: RunContext[Any], call: Callable[[RunContext[Any]], Awaitable[Any]]
) -> CallToolResult:
    """The tool's result, or its request to retry, along with what it emitted and enqueued."""
    unit = recording.guard_run_context(ctx, unit_noun="step", container_noun="workflow")
    with durable_unit_scope(), set_current_run_context(unit):
        return await recording.record_tool_call_result(call(unit))


def _as_output(result: CallToolResult) -> ToolOutput:
    try:
        stored = JSON_CODEC.dump(CallToolResult, result)
    except ValueError:  # it ran, so it must not seem to have failed
        return ToolOutput(repr(recording.unwrap_tool_call_result(result)))
    raw = {_RESULT: stored}
    try:
        value = recording.unwrap_tool_call_result(result)
    except (exceptions.ApprovalRequired, exceptions.CallDeferred):
        return ToolOutput(raw=raw, deferred=True)
    except Exception as error:
        failure = Failure(code="tool_error", type=type(error).__name__, message=str(error))
        return ToolOutput(ToolOutput.failed(failure).value, failure, raw=raw)
    shown = value.return_value if isinstance(value, ai.ToolReturn) else value
    return ToolOutput(to_jsonable_python(shown, bytes_mode="base64"), raw=raw)
