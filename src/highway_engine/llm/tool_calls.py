"""Keeps stored tool calls in a form that every provider accepts.

A stored call is sent back in every later request, perhaps to a fallback. One that a provider
rejects would make the rest of the conversation fail.
"""

import re
import uuid

import msgspec

from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.llm.errors import BadReply
from highway_engine.llm.messages import ToolCall
from highway_engine.llm.model import ModelRequest

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_MAX_NAME_LENGTH = 64


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:16]}"


def portable_calls(calls: list[ToolCall], request: ModelRequest) -> list[ToolCall]:
    """The calls with ids that are valid and unique, and with valid names."""
    if not calls:
        return calls
    used_ids = {call.id for message in request.messages for call in message.tool_calls}
    offered = {tool.name for tool in request.tools}
    portable = []
    for call in calls:
        if not call.name:
            raise BadReply("The model called a tool without naming it.")
        is_usable = call.id not in used_ids and _PORTABLE_ID.fullmatch(call.id)
        call_id = call.id if is_usable else new_call_id()
        used_ids.add(call_id)
        name = call.name if call.name in offered else _portable_name(call.name)
        portable.append(ToolCall(call_id, name, call.arguments))
    return portable


def parse_arguments(tool: str, arguments: Json) -> JsonObject:
    """A call's arguments, given as an object or as its JSON text."""
    try:
        parsed = decode(arguments) if arguments and isinstance(arguments, str) else arguments or {}
    except msgspec.DecodeError:
        parsed = None
    if not isinstance(parsed, dict):
        name = _portable_name(tool)
        raise BadReply(f"The model called {name} with arguments that are not a JSON object.")
    return parsed


def _portable_name(name: str) -> str:
    return _NOT_IN_A_NAME.sub("_", name)[:_MAX_NAME_LENGTH]
