"""JSON given on the command line."""

from pathlib import Path

import click
import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, JsonObject, decode


class _JsonText(click.ParamType[Json]):
    name = "json"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Json:
        try:
            return decode(value)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            self.fail(f"{error}. Text needs its own quotes, as in '\"yes\"'.", param, ctx)


JSON = _JsonText()


def read_json_file(path: Path) -> JsonObject:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=JsonObject)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise InvalidInput(f"Cannot read {path} as a JSON object: {error}.") from None


def workflow_named(text: str) -> JsonObject | str:
    """The definition in this file, or else a name for the server to look up."""
    path = Path(text)
    return read_json_file(path) if path.suffix == ".json" or path.is_file() else text
