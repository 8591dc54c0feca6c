"""Translates between the conversation's messages and LangChain's, and stores a graph's values."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from langchain_core import messages as lc
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command, Send
from pydantic_core import to_jsonable_python

from highway_engine.core.files import File
from highway_engine.core.fingerprints import fingerprint
from highway_engine.core.values import JsonObject
from highway_engine.llm import ChatMessage, ToolCall
from highway_engine.llm.files import heading

RAW = "langchain"

_ROLES: JsonObject = {"ai": "assistant", "tool": "tool", "system": "system"}
_TYPES = {"assistant": "ai", "tool": "tool", "system": "system", "user": "human"}
# The rest of a reply's metadata is for the caller, and is not read when it is sent back.
_READ_AGAIN = ("model_provider", "output_version")
_GIVEN = "$given"

_serializer = JsonPlusSerializer()


class History:
    """The messages that a graph is given. Wherever it passes one on, its index is stored."""

    def __init__(self, messages: list[ChatMessage], files: Mapping[str, File]) -> None:
        turn = fingerprint([message.id for message in messages])
        self.messages = [to_langchain(m, files, f"{turn}-{n}") for n, m in enumerate(messages)]
        self._index_of = {message.id: index for index, message in enumerate(self.messages)}

    def index_of(self, message: lc.BaseMessage) -> int | None:
        index = self._index_of.get(message.id)
        is_same = index is not None and (
            message is self.messages[index] or message == self.messages[index]
        )
        return index if is_same else None

    def compare(self, messages: Iterable[lc.BaseMessage]) -> list[tuple[int, int] | ChatMessage]:
        """These messages as slices of those given, and the others in between."""
        parts: list[tuple[int, int] | ChatMessage] = []
        for message in messages:
            if (index := self.index_of(message)) is None:
                parts.append(from_langchain(message))
            elif parts and isinstance(last := parts[-1], tuple) and last[1] == index:
                parts[-1] = last[0], index + 1
            else:
                parts.append((index, index + 1))
        return parts

    def dump(self, value: Any) -> str:
        return dump(_mapped(value, self._to_index))

    def load(self, text: str) -> Any:
        return _mapped(load(text), self._from_index)

    def _to_index(self, value: Any) -> Any:
        if not isinstance(value, lc.BaseMessage):
            return value
        return value if (index := self.index_of(value)) is None else {_GIVEN: index}

    def _from_index(self, value: Any) -> Any:
        return self.messages[value[_GIVEN]] if type(value) is dict and _GIVEN in value else value


def dump(value: Any) -> str:
    """As LangGraph's own checkpointers store it."""
    kind, data = _serializer.dumps_typed(value)
    return f"{kind}:{b64encode(data).decode()}"


def load(text: str) -> Any:
    kind, _, data = text.partition(":")
    return _serializer.loads_typed((kind, b64decode(data)))


def dump_state(value: Any) -> str | list[str]:
    """A list is stored item by item, so that only what a turn adds to it is logged."""
    return [*map(dump, value)] if type(value) is list else dump(value)


def load_state(stored: str | list[str]) -> Any:
    return load(stored) if isinstance(stored, str) else [*map(load, stored)]


def _mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    value = convert(value)
    if type(value) in (list, tuple):
        return type(value)(_mapped(item, convert) for item in value)
    if type(value) is dict:
        return {key: _mapped(item, convert) for key, item in value.items()}
    if isinstance(value, Send):
        return Send(value.node, _mapped(value.arg, convert), timeout=value.timeout)
    if isinstance(value, Command):
        return replace(
            value, update=_mapped(value.update, convert), goto=_mapped(value.goto, convert)
        )
    return value


def to_langchain(message: ChatMessage, files: Mapping[str, File], id: str = "") -> lc.BaseMessage:
    fields: JsonObject = {"type": _TYPES[message.role], "content": message.content}
    if id := message.id or id:
        fields["id"] = id
    if message.role == "tool":
        status = "error" if message.is_error else "success"
        fields |= {"tool_call_id": message.tool_call_id, "name": message.name, "status": status}
    elif message.tool_calls:
        fields["tool_calls"] = [
            {"id": call.id, "name": call.name, "args": call.arguments}
            for call in message.tool_calls
        ]
    elif message.attachments:
        fields["content"] = [{"type": "text", "text": message.content}] if message.content else []
        for file in message.attachments:
            block = {
                "base64": b64encode(files[file.file_id].data).decode(),
                "mime_type": file.media_type,
            }
            named = {"type": "file", "filename": file.name or "file.pdf"}
            fields["content"] += [{"type": "text", "text": heading(file)}]
            fields["content"] += [block | ({"type": "image"} if file.is_image else named)]
    fields |= (message.raw or {}).get(RAW, {})
    return lc.messages_from_dict([{"type": fields["type"], "data": fields}])[0]


def from_langchain(message: lc.BaseMessage, *, whole: bool = False) -> ChatMessage:
    """Its `raw` has only what the other fields cannot say."""
    message = lc.message_chunk_to_message(message)
    chat = ChatMessage(_ROLES.get(message.type, "user"), str(message.text))
    said = {"type"} if message.type in _TYPES.values() else set()
    said |= {"content"} if isinstance(message.content, str) else set()
    if isinstance(message, lc.AIMessage):
        chat.tool_calls = [
            ToolCall(c["id"] or "", c["name"], c["args"]) for c in message.tool_calls
        ]
        said |= {"tool_calls"} if whole else {"tool_calls", "usage_metadata"}
    elif isinstance(message, lc.ToolMessage):
        chat.tool_call_id, chat.name = message.tool_call_id, message.name
        chat.is_error = message.status == "error"
        said |= {"tool_call_id", "name", "status"}
    rest = {name: value for name, value in message if value and name not in said}
    if not whole and (metadata := rest.get("response_metadata")):
        rest["response_metadata"] = {key: metadata[key] for key in _READ_AGAIN if key in metadata}
    chat.raw = {RAW: to_jsonable_python(rest, bytes_mode="base64", fallback=str)}
    return chat
