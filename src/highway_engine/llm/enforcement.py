"""Holds a model to `tool_choice` and to an output schema, since servers often do not."""

import re
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from highway_engine.core.schemas import summarize, violations
from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.llm.errors import BadReply
from highway_engine.llm.messages import ChatMessage, Reply, ToolCall, ToolSchema
from highway_engine.llm.model import ModelRequest, ignore
from highway_engine.llm.request import Ask, new_call_id, parse_arguments
from highway_engine.llm.schemas import compact, inline_references, object_of

_FENCE = re.compile(r"\A```(?:json)?|```\Z")
_CALL_MARKUP = re.compile(r"</?tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>")


def json_in(text: str) -> Json:
    return decode(_FENCE.sub("", text.strip()))


def calls_in_text(text: str, tools: Sequence[ToolSchema]) -> list[ToolCall]:
    """The calls of a reply that is nothing but calls. JSON quoted within prose is not one."""
    try:
        values = [json_in(part) for part in _CALL_MARKUP.split(text) if part.strip()]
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


async def forced_call(ask: Ask, request: ModelRequest) -> Reply:
    """Get a call from a model that ignored `required`, by leaving it no other output."""
    options = [
        object_of({"name": {"const": tool.name}, "arguments": inline_references(tool.parameters)})
        for tool in request.tools
    ]
    listing = "\n".join(f"{tool.name}: {tool.description}" for tool in request.tools)
    messages = with_instruction(request.messages, f"Call one of these tools.\n{listing}")
    schema = options[0] if len(options) == 1 else {"anyOf": options}
    reply = await structured(ask, replace(request, messages=messages, on_delta=ignore), schema)
    call = ToolCall(new_call_id(), reply.output["name"], reply.output["arguments"])
    return Reply(tool_calls=[call])


async def structured(ask: Ask, request: ModelRequest, schema: JsonObject) -> Reply:
    """A reply whose `output` fits the schema."""
    instruction = f"Answer with nothing but JSON that fits this schema: {compact(schema)}"
    messages = with_instruction(request.messages, instruction)
    reply = await ask(replace(request, messages=messages, tool_choice="none", output_schema=schema))
    return with_output(reply, schema)


def with_output(reply: Reply, schema: JsonObject) -> Reply:
    try:
        output = json_in(reply.text)
    except msgspec.DecodeError:
        cause = "ran out of tokens" if reply.truncated else "wrote something else"
        raise BadReply(f"The model was asked for JSON and {cause}.") from None
    if found := violations(schema, output):
        raise BadReply(f"The model's answer does not fit the schema. {summarize(found)}")
    return replace(reply, output=output)


def with_instruction(messages: Sequence[ChatMessage], text: str) -> list[ChatMessage]:
    if messages[0].role == "system":
        return [ChatMessage("system", f"{messages[0].content}\n\n{text}"), *messages[1:]]
    return [ChatMessage("system", text), *messages]
