"""Collects a document's errors and warnings, so that its author sees many at once."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NoReturn, Self

from highway_engine.core.errors import EngineError, LimitExceeded
from highway_engine.definitions.errors import InvalidDefinition, Problem
from highway_engine.definitions.limits import MAX_PROBLEMS


@dataclass(frozen=True, kw_only=True)
class Problems:
    """Each `part` is a path below `field`. The copies that `at` makes share the two lists."""

    field: str = ""
    errors: list[Problem] = dataclasses.field(default_factory=list)
    warnings: list[Problem] = dataclasses.field(default_factory=list)

    def path(self, part: str) -> str:
        return ".".join(filter(None, (self.field, part)))

    def at(self, part: str) -> Self:
        return replace(self, field=self.path(part))

    def warn(self, part: str, message: str) -> None:
        if len(self.warnings) < MAX_PROBLEMS:
            self.warnings.append(Problem(field=self.path(part), message=message))

    def error(self, part: str, message: str) -> None:
        self.errors.append(Problem(field=self.path(part), message=message))
        if len(self.errors) >= MAX_PROBLEMS:
            raise InvalidDefinition(self.errors)

    def abort(self, part: str, message: str) -> NoReturn:
        """Report an error after which checking cannot go on."""
        self.error(part, message)
        raise InvalidDefinition(self.errors)

    @contextmanager
    def checking(self, part: str) -> Iterator[None]:
        """Report an EngineError that is raised inside as an error of this part."""
        try:
            yield
        except InvalidDefinition:
            raise
        except LimitExceeded as error:  # every later field would only repeat it
            self.abort(part, str(error))
        except EngineError as error:
            for detail in error.details or [Problem(field="", message=str(error))]:
                self.at(part).error(detail["field"], detail["message"])
