"""The errors of definitions. A failure is stored with its class's name, so the names are fixed."""

from typing import TypedDict

from highway_engine.core.errors import InvalidInput, RecordedError


class Problem(TypedDict):
    """An error or a warning about one field of a document."""

    field: str
    message: str


class InvalidDefinition(InvalidInput):
    def __init__(self, errors: list[Problem]) -> None:
        first = ": ".join(filter(None, (errors[0]["field"], errors[0]["message"])))
        more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        super().__init__(f"The definition is not valid. {first}{more}", details=errors)


class TaskFailed(RecordedError):
    """A failure whose message already names its task."""
