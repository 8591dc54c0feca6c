"""What is wrong with a definition, and where."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypedDict

from highway_engine.core.errors import EngineError, InvalidInput, LimitExceeded
from highway_engine.definitions.limits import MAX_PROBLEMS


class Problem(TypedDict):
    field: str
    message: str


class TaskError(EngineError):
    """A task failed in the interpreter itself, not in a step."""

    code = "task_failed"

    def __init__(self, message: str, code: str = code) -> None:
        super().__init__(message)
        self.code = code


class InvalidDefinition(InvalidInput):
    def __init__(self, errors: list[Problem]) -> None:
        first = ": ".join(filter(None, (errors[0]["field"], errors[0]["message"])))
        more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        super().__init__(f"The definition is not valid. {first}{more}", details=errors)


class Problems:
    """Collects errors, so that an author sees many at once, and warnings."""

    def __init__(self) -> None:
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []

    def error(self, field: str, message: str) -> None:
        self.errors.append(Problem(field=field, message=message))
        if len(self.errors) >= MAX_PROBLEMS:
            self.raise_errors()

    def warn(self, field: str, message: str) -> None:
        if len(self.warnings) < MAX_PROBLEMS:
            self.warnings.append(Problem(field=field, message=message))

    @contextmanager
    def at(self, field: str) -> Iterator[None]:
        """Note a refusal raised in the block as an error of this field."""
        try:
            yield
        except InvalidDefinition:
            raise
        except LimitExceeded as error:  # every later field would only repeat it
            self.error(field, str(error))
            self.raise_errors()
        except EngineError as error:
            for detail in error.details or [Problem(field="", message=str(error))]:
                self.error(inside(field, detail["field"]), detail["message"])

    def raise_errors(self) -> None:
        if self.errors:
            raise InvalidDefinition(self.errors)


def inside(field: str, part: str) -> str:
    return ".".join(filter(None, (field, part)))
