"""Parses the messages and tools that a workflow gives as JSON, in our form or in OpenAI's."""

from typing import TypeVar

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, JsonObject
from highway_engine.llm.errors import BadReply
from highway_engine.llm.messages import ChatMessage, ToolSchema
from highway_engine.llm.schemas import compact, without_none
from highway_engine.llm.tool_calls import new_call_id, parse_arguments

T = TypeVar("T")


def parse_messages(messages: Json) -> list[ChatMessage]:
    if _are_all(messages, ChatMessage):
        return list(messages)
    listed = _objects("messages", messages)
    parsed = _convert("messages", [_message(each) for each in listed], list[ChatMessage])
    _pair_results(parsed)
    return parsed


def parse_tools(tools: Json) -> list[ToolSchema]:
    if _are_all(tools, ToolSchema):
        return list(tools)
    listed = _objects("tools", tools)
    return _convert("tools", [_tool(tool) for tool in listed], list[ToolSchema])


def parse_tool_choice(choice: Json) -> str:
    match choice:
        case None:
            return "auto"
        case "any" | {"type": "any"}:
            return "required"
        case {"type": "auto" | "none" as mode}:
            return str(mode)
        case str(name) | {"function": {"name": str(name)}} | {"name": str(name)}:
            return name
    raise InvalidInput("tool_choice must be auto, none, required or the name of a tool.")


def _are_all(items: Json, kind: type) -> bool:
    return isinstance(items, list | tuple) and all(isinstance(item, kind) for item in items)


def _objects(field: str, items: Json) -> list[JsonObject]:
    """A list may mix dicts with our own structs, such as a `reply.message` appended to it."""
    if isinstance(items, list | tuple):
        items = [msgspec.to_builtins(i) if isinstance(i, msgspec.Struct) else i for i in items]
    return _convert(field, items, list[dict[str, Json]])


def _tool(tool: dict[str, Json]) -> Json:
    function = _convert("tools", tool.get("function", tool), dict[str, Json])
    return without_none({"parameters": function.get("input_schema"), **function})


def _message(message: dict[str, Json]) -> Json:
    message = without_none({"name": message.get("tool_name"), **message})
    if message.get("role") == "developer":
        message["role"] = "system"
    if isinstance(parts := message.get("content"), list) and parts and all(map(_is_text, parts)):
        message["content"] = "\n".join(part["text"] for part in parts)
    if message.get("role") == "tool" and not isinstance(message.get("content", ""), str):
        message["content"] = compact(message["content"])
    calls = _convert("tool_calls", message.get("tool_calls", []), list[dict[str, Json]])
    return {**message, "tool_calls": [_call(call) for call in calls]}


def _is_text(part: Json) -> bool:
    match part:
        case {"type": "text", "text": str(), **others}:
            return not others
    return False


def _call(call: dict[str, Json]) -> Json:
    function = _convert("tool_calls", call.get("function", call), dict[str, Json])
    try:
        arguments = parse_arguments("a tool", function.get("arguments"))
    except BadReply:
        raise InvalidInput("The arguments in tool_calls must be a JSON object.") from None
    call_id = call.get("id") or new_call_id()
    return {"id": call_id, "name": function.get("name"), "arguments": arguments}


def _pair_results(messages: list[ChatMessage]) -> None:
    """Some providers match a result by id and others by name, so each result gets both."""
    unanswered: dict[str, str] = {}
    for message in messages:
        unanswered |= {call.id: call.name for call in message.tool_calls}
        if message.role == "tool":
            by_name = (key for key, name in unanswered.items() if message.name in (None, name))
            message.tool_call_id = message.tool_call_id or next(by_name, None)
            message.name = unanswered.pop(message.tool_call_id or "", message.name)


def _convert(field: str, value: Json, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"`{field}` is not valid: {error}.") from None
