"""The file that `hwe eval` reads."""

import calendar
import re
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from highway_engine.agents.spec import FINISH, HAND_BACK, TRANSFER
from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.files import read_definition

_NotEmpty = msgspec.Meta(min_length=1)
_WEEKDAYS = [name.lower() for name in calendar.day_name]


class Row(msgspec.Struct, forbid_unknown_fields=True):
    """One row of a list that a tool returned."""

    list_number: Annotated[int, msgspec.Meta(ge=1)] | None = msgspec.field(
        default=None, name="list"
    )
    """Counted from the conversation's start. None means the latest."""
    position: Annotated[int, msgspec.Meta(ge=1)] = 1
    lowest: str | None = None
    highest: str | None = None

    def among(self, lists: list[list[JsonObject]]) -> JsonObject | None:
        number = self.list_number or len(lists)
        rows = lists[number - 1] if 0 < number <= len(lists) else []
        if column := self.lowest or self.highest:
            rows = [row for row in rows if column in row]
            rows.sort(key=lambda row: row[column], reverse=bool(self.highest))
        return rows[self.position - 1] if self.position <= len(rows) else None


class ScriptedCall(msgspec.Struct, forbid_unknown_fields=True):
    call: str
    arguments: JsonObject = {}
    row: Row | None = None


class ScriptedTurn(msgspec.Struct, forbid_unknown_fields=True):
    user: Annotated[str, _NotEmpty] | int
    call: str | None = None
    arguments: JsonObject = {}
    row: Row | None = None
    calls: list[ScriptedCall] = []
    then: Literal["approve", "reject"] | None = None

    def __post_init__(self) -> None:
        if self.call and self.calls:
            raise ValueError("A turn has `call` or `calls`, not both")
        if not self.call and (self.arguments or self.row or (self.then and not self.calls)):
            raise ValueError("`arguments`, `row` and `then` need a `call`")

    @property
    def expected(self) -> list[ScriptedCall]:
        return [ScriptedCall(self.call, self.arguments, self.row)] if self.call else self.calls


class ScriptedConversation(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    turns: Annotated[list[ScriptedTurn], _NotEmpty]


class Script(msgspec.Struct, forbid_unknown_fields=True):
    agent: str | JsonObject
    """A definition, a file that holds one, or the name of a workflow."""
    conversations: Annotated[list[ScriptedConversation], _NotEmpty]
    stubs: dict[str, JsonObject] = {}
    """Definitions that take the place of the agent's tools of these names."""

    @property
    def tools(self) -> dict[str, JsonObject]:
        """The definition's tools by name, sub-agents' too."""
        return {tool["name"]: tool for tool in _tools_in(self.agent)}


def read_script(path: Path) -> Script:
    script = _read(path)
    try:
        script = msgspec.convert(script, Script)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{path}: {error}. docs/guides/evaluation.md has the format.") from None
    if isinstance(script.agent, str) and script.agent.endswith((".json", ".yaml", ".yml", ".py")):
        script.agent = _read(path.parent / script.agent)
    for tool in list(_tools_in(script.agent)):
        if (name := tool["name"]) in script.stubs:
            tool.clear()
            tool.update(script.stubs[name], name=name)
    tools = script.tools
    for name in script.stubs.keys() - tools.keys():  # the real tool would run unnoticed
        raise InvalidInput(f"{path}: `stubs` has '{name}', but no definition has that tool.")
    for turn in (turn for conversation in script.conversations for turn in conversation.turns):
        for name in (each.call for each in turn.expected):
            if tools and name not in tools and not is_handover(name):
                raise InvalidInput(f"{path}: the agent has no tool '{name}': {', '.join(tools)}.")
    checked: Script = script
    return checked


def is_handover(tool: str) -> bool:
    """Whether it is one of the tools that the engine adds, to pass a chat between agents."""
    return tool in (FINISH.name, HAND_BACK.name) or tool.startswith(TRANSFER)


def expected_date(text: str, today: date) -> str:
    """The day that `$today+2`, `$friday` or `$03-14` means. Other text stays as it is.

    This shares no code with the engine's reading of dates, which it is there to check.
    """
    coming = [today + timedelta(ahead) for ahead in range(4 * 366)]
    if found := re.fullmatch(r"\$today([+-]\d{1,4})?", text):
        return str(today + timedelta(int(found[1] or 0)))
    if text[:1] == "$" and text[1:] in _WEEKDAYS:
        return str(next(day for day in coming[1:] if _WEEKDAYS[day.weekday()] == text[1:]))
    if re.fullmatch(r"\$\d\d-\d\d", text):
        return str(next((day for day in coming if str(day).endswith(text[1:])), text))
    return text


def _read(path: Path) -> Json:
    try:
        return read_definition(path)
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


def _tools_in(node: Json) -> Iterator[JsonObject]:
    if isinstance(node, dict):
        tools = node["tools"] if isinstance(node.get("tools"), list) else []
        yield from (tool for tool in tools if isinstance(tool, dict) and "name" in tool)
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _tools_in(child)
