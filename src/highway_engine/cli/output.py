"""What commands print. Text from users and models must never steer the terminal."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import click

from highway_engine.core.errors import EngineError

# Control codes but tab and newline, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def plain(text: str) -> str:
    """The text with anything that a terminal would obey spelled out, as JSON spells it."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def one_line(value: Any, width: int | None = None) -> str:
    if value is None:
        return "-"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = plain(text).replace("\n", "\\n").replace("\t", " ")
    return text if width is None or len(text) <= width else f"{text[: width - 1]}…"


def local_time(timestamp: str | None, pattern: str = "%Y-%m-%d %H:%M:%S") -> str | None:
    return timestamp and datetime.fromisoformat(timestamp).astimezone().strftime(pattern)


def print_json(value: Any, *, indent: int | None = 2) -> None:
    click.echo(plain(json.dumps(value, indent=indent, ensure_ascii=False)))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    cells = [list(headings), *([one_line(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def print_list(
    items: Sequence[Any],
    as_json: bool,
    headings: Sequence[str],
    row: Callable[[Any], Sequence[Any]],
) -> None:
    """The items whole as JSON, or else a table with a row for each."""
    if as_json:
        print_json(items)
    else:
        print_table(headings, map(row, items))


def print_fields(fields: Mapping[str, Any]) -> None:
    width = max(map(len, fields))
    for name, value in fields.items():
        click.echo(f"{name.ljust(width)}  {one_line(value)}")


def explain(error: EngineError) -> str:
    """The error's message, then each faulty field that the message does not already name."""
    lines = [str(error)]
    if isinstance(error.details, list):
        lines += [
            f"  {detail.get('field')}: {detail['message']}"
            for detail in error.details
            if isinstance(detail, dict) and detail.get("message", "") not in lines[0]
        ]
    return plain("\n".join(lines))
