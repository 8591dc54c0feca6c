"""Enforces `tool_choice` and an output schema, since many model servers ignore them."""

import re
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from highway_engine.core.json_schema import summarize, violations
from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.llm.errors import BadReply, OutOfTokens
from highway_engine.llm.markers import NUDGE
from highway_engine.llm.messages import ChatMessage, Reply, ToolCall, ToolSchema
from highway_engine.llm.model import Model, ModelRequest, WrapperModel, ignore
from highway_engine.llm.schemas import compact, inline_references, object_of
from highway_engine.llm.tool_calls import new_call_id, parse_arguments, portable_calls

_GO_ON = "[Go on: tell the user the outcome, or make the next call.]"

_CALL_MARKUP = re.compile(r"</?tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>")


class NativeToolsModel(WrapperModel):
    """A model that calls tools itself, made to obey `tool_choice`."""

    async def generate(self, request: ModelRequest) -> Reply:
        reply = await self.wrapped.generate(request)
        if not request.callable_tools:
            return replace(reply, tool_calls=[])
        calls = portable_calls(reply.tool_calls, request)
        if not (calls or reply.truncated) and (calls := _calls_in_text(reply.text, request.tools)):
            request.on_discard()
            reply = replace(reply, text="")
        if request.tool_choice == "required":
            offered = {tool.name for tool in request.tools}
            if not (calls := [call for call in calls if call.name in offered]):
                request.on_discard()
                return await force_tool_call(self, request)
        return replace(reply, tool_calls=calls)


async def checked_reply(model: Model, request: ModelRequest, schema: JsonObject | None) -> Reply:
    """A reply that is not empty, and that either calls tools or fits the schema."""
    try:
        return await _usable_reply(model, request, schema)
    except BadReply as error:
        if not error.retryable or request.temperature != 0:
            raise
        correction = f"[Your reply could not be used, so answer again. {error}]"
    # At temperature 0 the same request would get the same reply, so it is changed, and only once.
    try:
        return await _usable_reply(model, _followed_by(request, correction), schema)
    except BadReply as error:
        error.retryable = False
        raise


async def _usable_reply(model: Model, request: ModelRequest, schema: JsonObject | None) -> Reply:
    request.on_discard()  # a preempted call starts again here
    if schema is None:
        reply = await model.generate(request)
    else:
        reply = await _calls_or_output(model, request, schema)
    if reply.text.strip() or reply.tool_calls:
        return reply
    if reply.truncated:
        raise OutOfTokens(
            f"{model.name} gave an empty reply. It ran out of tokens: raise max_tokens."
        )
    if request.messages[-1].role != "tool":
        raise BadReply(f"{model.name} gave an empty reply.")
    # A model may say nothing after a tool's result. It is asked once, and may then stay silent.
    request.on_discard()
    return await model.generate(_followed_by(request, _GO_ON))


def _followed_by(request: ModelRequest, text: str) -> ModelRequest:
    return replace(request, messages=[*request.messages, ChatMessage("user", text, name=NUDGE)])


async def force_tool_call(model: Model, request: ModelRequest) -> Reply:
    """Get a tool call from any model, by asking for JSON whose schema allows only a call."""
    options = [
        object_of({"name": {"const": tool.name}, "arguments": inline_references(tool.parameters)})
        for tool in request.tools
    ]
    listing = "\n".join(f"{tool.name}: {tool.description}" for tool in request.tools)
    messages = _with_instruction(request.messages, f"Call one of these tools.\n{listing}")
    schema = options[0] if len(options) == 1 else {"anyOf": options}
    reply = await _ask_for_json(model, replace(request, messages=messages, on_delta=ignore), schema)
    call = ToolCall(new_call_id(), reply.output["name"], reply.output["arguments"])
    return Reply(tool_calls=[call])


def with_output(reply: Reply, schema: JsonObject) -> Reply:
    """The reply with its text parsed into `output`. Raises BadReply if it does not fit."""
    try:
        output = _parse_json(reply.text)
    except msgspec.DecodeError:
        if reply.truncated:
            raise OutOfTokens("The model was asked for JSON and ran out of tokens.") from None
        raise BadReply("The model was asked for JSON and wrote something else.") from None
    if found := violations(schema, output):
        raise BadReply(f"The model's answer does not fit the schema. {summarize(found)}")
    return replace(reply, output=output)


async def _calls_or_output(model: Model, request: ModelRequest, schema: JsonObject) -> Reply:
    """The schema applies only to a final answer, so a model with tools is first asked without."""
    if request.callable_tools:
        reply = await model.generate(request)
        with suppress(BadReply):
            return reply if reply.tool_calls else with_output(reply, schema)
        request.on_discard()
    return await _ask_for_json(model, request, schema)


async def _ask_for_json(model: Model, request: ModelRequest, schema: JsonObject) -> Reply:
    instruction = f"Answer with nothing but JSON that fits this schema: {compact(schema)}"
    messages = _with_instruction(request.messages, instruction)
    request = replace(request, messages=messages, tool_choice="none", output_schema=schema)
    return with_output(await model.generate(request), schema)


def _with_instruction(messages: Sequence[ChatMessage], text: str) -> list[ChatMessage]:
    if messages[0].role == "system":
        return [ChatMessage("system", f"{messages[0].content}\n\n{text}"), *messages[1:]]
    return [ChatMessage("system", text), *messages]


def _calls_in_text(text: str, tools: Sequence[ToolSchema]) -> list[ToolCall]:
    """The calls in a text that is nothing but calls written as JSON. Prose gives none."""
    try:
        values = [_parse_json(part) for part in _CALL_MARKUP.split(text) if part.strip()]
    except msgspec.DecodeError:
        if "<tool_call>" in text:
            raise BadReply("The model wrote a tool call that cannot be read.") from None
        return []
    calls = []
    for item in (item for value in values for item in (value if type(value) is list else [value])):
        match item.get("function", item) if isinstance(item, dict) else None:
            case {"name": name, "arguments": given} | {"name": name, "parameters": given} if any(
                tool.name == name for tool in tools
            ):
                calls.append(ToolCall(new_call_id(), name, parse_arguments(name, given)))
            case _:
                return []
    return calls


def _parse_json(text: str) -> Json:
    text = text.strip()
    if text.startswith("```"):
        text = text.removeprefix("```").removeprefix("json")
    return decode(text.removesuffix("```"))
