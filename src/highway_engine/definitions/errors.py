"""The errors of definitions. A failure is stored with its class's name, so the names are fixed."""

from typing import TypedDict

from highway_engine.core.errors import EngineError, InvalidInput, RecordedError


class Problem(TypedDict):
    """An error or a warning about one field of a document."""

    field: str
    message: str


class InvalidDefinition(InvalidInput):
    def __init__(self, errors: list[Problem]) -> None:
        first = ": ".join(filter(None, (errors[0]["field"], errors[0]["message"])))
        more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        super().__init__(f"The definition is not valid. {first}{more}", details=errors)


class TaskError(EngineError):
    """A task failed in the interpreter itself, not in a step."""

    code = "task_failed"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class Unresolved(TaskError):
    code = "unresolved_name"


class ExpressionError(TaskError):
    code = "expression_failed"


class TaskFailed(RecordedError):
    """A failure whose message already names its task."""
