"""Reads tools' results, and writes them out as plain lines."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.llm import ChatMessage
from highway_engine.llm.markers import FINISH_TOOL, HANDED_OVER, NOTICE, NOTICE_PREFIX
from highway_engine.llm.schemas import compact

_MAX_LENGTH = 2400
_MAX_ROWS = 10
_CURRENCY_SIGNS = {"usd": "$", "eur": "€", "gbp": "£"}


class _Action(msgspec.Struct):
    tool: str
    result: str


class SubAgentReport(msgspec.Struct, forbid_unknown_fields=True):
    actions: list[_Action] = []
    response: str = ""
    output: Json = None
    user_said: list[str] = []


class Outcome(NamedTuple):
    tool: str
    value: Json
    failed: bool = False
    report: SubAgentReport | None = None

    @property
    def code(self) -> Json:
        return self.value.get("code") if self.failed and isinstance(self.value, dict) else None

    @property
    def was_dropped(self) -> bool:
        """Whether the call never ran, by the user's own wish."""
        return self.code in ("rejected", "cancelled", "superseded")

    @property
    def handed_back(self) -> bool:
        return bool(self.report and any(each.tool == FINISH_TOOL for each in self.report.actions))

    @property
    def handed_over(self) -> bool:
        return isinstance(self.value, dict) and self.value.keys() == {HANDED_OVER}

    def __str__(self) -> str:
        verb = "failed" if self.failed else "returned"
        return f"{self.tool} {verb}:\n{clipped(outline(self.value))}"


class ParsedMessage(NamedTuple):
    message: ChatMessage
    outcome: Outcome | None
    """Set for a tool's result or a notice."""


def parse_results(messages: Sequence[ChatMessage]) -> list[ParsedMessage]:
    return [ParsedMessage(message, _outcome_of(message)) for message in messages]


def _outcome_of(message: ChatMessage) -> Outcome | None:
    """What a result tells. Of a sub-agent's, that is its answer, or else its last action."""
    if message.role != "tool":
        is_notice = message.role == "user" and message.name == NOTICE
        return Outcome(NOTICE, message.content.removeprefix(NOTICE_PREFIX)) if is_notice else None
    tool, value = message.name or "", _json_or_text(message.content)
    try:
        report = msgspec.convert(value, SubAgentReport)
    except msgspec.ValidationError:
        return Outcome(tool, value, message.is_error or _is_error(value))
    if (whole := Outcome(tool, value, report=report)).handed_back:
        lines = ["It has stopped. The user said:", *report.user_said[-1:]]
        return whole._replace(value="\n".join(lines))
    if report.response:
        value = report.response
    elif report.actions:
        tool, value = report.actions[-1].tool, _json_or_text(report.actions[-1].result)
    return Outcome(tool, value, message.is_error or _is_error(value), report)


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
        lines = [" | ".join(["#", *rows[0]]), *_table(rows, rows_in(value))]
    else:
        texts = (outline(row, for_model=for_model).replace("\n", ", ") for row in rows)
        lines = [f"{number}. {text}" for number, text in enumerate(texts, 1)]
    more = [f"and {len(value) - _MAX_ROWS} more"] if len(value) > _MAX_ROWS else []
    return "\n".join(lines + more) or "none"


def _table(rows: list[JsonObject], whole: list[JsonObject]) -> list[str]:
    """A small model cannot find the lowest of three prices, so the extremes are marked."""
    columns = [[str(number) for number in range(1, len(rows) + 1)]]
    for key in rows[0]:
        cells: list[Json] = [row.get(key) for row in whole]
        texts = [outline(row[key]).replace("\n", ", ") for row in rows]
        if all(type(cell) in (int, float) for cell in cells):
            for mark, extreme in (("lowest", min(cells)), ("highest", max(cells))):
                if cells.count(extreme) == 1 < len(cells) and cells.index(extreme) < len(rows):
                    texts[cells.index(extreme)] += f" ({mark})"
        columns.append(texts)
    return [" | ".join(line) for line in zip(*columns, strict=True)]


def _line(key: str, value: Json, for_model: bool) -> str:
    # Shown `price_usd: 80`, a small model is as likely to write €80.
    name, _, unit = key.rpartition("_")
    sign = _CURRENCY_SIGNS.get(unit, "") if name and isinstance(value, int | float | str) else ""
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
