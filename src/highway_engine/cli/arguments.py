"""JSON given on the command line."""

from pathlib import Path

import click
import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, JsonObject, decode

_DEFINITION_SUFFIXES = (".json", ".yaml", ".yml", ".py")


class _JsonText(click.ParamType[Json]):
    name = "json"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Json:
        try:
            return decode(value)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            self.fail(f"{error}. Text needs its own quotes, as in '\"yes\"'.", param, ctx)


JSON = _JsonText()
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

user_option = click.option("--user", "user_id", metavar="ID", help="The user whom runs are for.")
context_option = click.option(
    "--context", type=JSON, help="What tools know of the user, as a JSON object."
)


def is_definition_file(text: str) -> bool:
    return Path(text).is_file() or Path(text).suffix in _DEFINITION_SUFFIXES


def workflow_named(text: str) -> JsonObject | str:
    """The definition in this file, or else a name for the server to look up."""
    if not is_definition_file(text):
        return text
    from highway_engine.definitions.files import read_definition  # slow to import

    try:
        document = read_definition(Path(text))
    except InvalidInput as error:
        raise InvalidInput(f"{text}: {error}", details=error.details) from None
    if not isinstance(document, dict):
        raise InvalidInput(f"{text}: A definition is an object with a name and tasks.")
    return document
