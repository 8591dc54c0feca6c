"""Reads tools' results, and writes them out as plain lines."""

from typing import NamedTuple

import msgspec

from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.llm import ChatMessage
from highway_engine.llm.schemas import compact

_MAX_LENGTH = 2400
_MAX_ROWS = 10
_CURRENCY_SIGNS = {"usd": "$", "eur": "€", "gbp": "£"}


class Outcome(NamedTuple):
    tool: str
    value: Json
    failed: bool = False

    @property
    def code(self) -> Json:
        return self.value.get("code") if self.failed and isinstance(self.value, dict) else None

    @property
    def was_dropped(self) -> bool:
        """Whether the call never ran, by the user's own wish."""
        return self.code in ("rejected", "cancelled", "superseded")

    def __str__(self) -> str:
        verb = "failed" if self.failed else "returned"
        return f"{self.tool} {verb}:\n{clipped(outline(self.value))}"


class _Action(msgspec.Struct):
    tool: str
    result: str


class SubAgentReport(msgspec.Struct, forbid_unknown_fields=True):
    actions: list[_Action] = []
    response: str = ""
    output: Json = None
    user_said: list[str] = []

    @property
    def handed_back(self) -> bool:
        return any(action.tool == "finish" for action in self.actions)


def sub_agent_report(message: ChatMessage) -> SubAgentReport | None:
    try:
        return msgspec.json.decode(message.content, type=SubAgentReport)
    except msgspec.DecodeError:
        return None


def outcome_of(message: ChatMessage) -> Outcome:
    """What a result tells. Of a sub-agent's, that is its answer, or else its last action."""
    tool, value = message.name or "", _json_or_text(message.content)
    if report := sub_agent_report(message):
        if report.handed_back:
            return Outcome(
                tool, "\n".join(["It has stopped. The user said:", *report.user_said[-1:]])
            )
        if report.response:
            value = report.response
        elif report.actions:
            tool, value = report.actions[-1].tool, _json_or_text(report.actions[-1].result)
    return Outcome(tool, value, message.is_error or _is_error(value))


def clipped(text: str) -> str:
    return text if len(text) <= _MAX_LENGTH else f"{text[:_MAX_LENGTH]}…"


def rows_in(result: Json) -> list[JsonObject]:
    """The first list of objects in a result."""
    if isinstance(result, list):
        return [row for row in result if isinstance(row, dict)]
    nested = map(rows_in, result.values() if isinstance(result, dict) else ())
    return next(filter(None, nested), [])


def outline(value: Json, *, for_model: bool = True) -> str:
    """Data as plain lines, which take about half the tokens of JSON."""
    if isinstance(value, dict):
        return "\n".join(_line(key, item, for_model) for key, item in value.items())
    if not isinstance(value, list):
        return value if isinstance(value, str) else compact(value)
    rows = value[:_MAX_ROWS]
    if for_model and rows and all(isinstance(r, dict) and r.keys() == rows[0].keys() for r in rows):
        lines = [" | ".join(["#", *rows[0]]), *_table(rows)]
    else:
        texts = (outline(row, for_model=for_model).replace("\n", ", ") for row in rows)
        lines = [f"{number}. {text}" for number, text in enumerate(texts, 1)]
    more = [f"and {len(value) - _MAX_ROWS} more"] if len(value) > _MAX_ROWS else []
    return "\n".join(lines + more) or "none"


def _table(rows: list[JsonObject]) -> list[str]:
    """A small model cannot find the lowest of three prices, so the extremes are marked."""
    columns = [[str(number) for number in range(1, len(rows) + 1)]]
    for key in rows[0]:
        cells = [row[key] for row in rows]
        texts = [outline(cell).replace("\n", ", ") for cell in cells]
        if all(type(cell) in (int, float) for cell in cells):
            for mark, extreme in (("lowest", min(cells)), ("highest", max(cells))):
                if cells.count(extreme) == 1 < len(cells):
                    texts[cells.index(extreme)] += f" ({mark})"
        columns.append(texts)
    return [" | ".join(line) for line in zip(*columns, strict=True)]


def _line(key: str, value: Json, for_model: bool) -> str:
    # Shown `price_usd: 80`, a small model is as likely to write €80.
    name, _, unit = key.rpartition("_")
    sign = _CURRENCY_SIGNS.get(unit, "") if name else ""
    label = name if sign else key
    gap = "\n" if value and isinstance(value, list) else " "
    text = outline(value, for_model=for_model)
    return f"{label if for_model else label.replace('_', ' ')}:{gap}{sign}{text}"


def _json_or_text(content: str) -> Json:
    try:
        return decode(content)
    except msgspec.DecodeError:
        return content


def _is_error(value: Json) -> bool:
    """Only its shape shows that a sub-agent's action failed."""
    return isinstance(value, dict) and "code" in value and bool(value.get("error"))
