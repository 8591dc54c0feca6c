"""A codec converts between a declared type and JSON, and stores only what it can give back."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from highway_engine.core.annotations import parts_of
from highway_engine.core.codecs.comparison import difference
from highway_engine.core.codecs.unions import ambiguity
from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, JsonObject, decode, encode


class Codec:
    """By itself it is the codec of a type that is not known, which only plain JSON satisfies."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self.parts = parts_of(annotation)
        self.name = annotation.__name__ if isinstance(annotation, type) else str(annotation)

    def schema(self) -> JsonObject:
        raise InvalidInput(f"{self.name} has no JSON Schema.")

    def load(self, value: Json) -> Any:
        """Validate JSON and build the declared type from it, or raise InvalidInput."""
        return value

    def dump(self, value: Any) -> Json:
        """The JSON from which `load` builds this value again, or InvalidInput."""
        if isinstance(value, Iterator):
            value = list(value)
        problems = []
        for form, is_of_type in self._forms(value):
            try:
                stored = decode(encode(form))
                loaded = self.load(stored)
            except InvalidInput as error:
                problems.append(str(error))
                continue
            changed = difference(
                value, loaded, has_untyped=self._has_untyped, may_convert=not is_of_type
            )
            if not changed:
                return stored
            problems.append(f"{changed}.")
        raise InvalidInput(f"The value cannot be stored as {self.name}: {problems[0]}")

    @cached_property
    def refusal(self) -> str | None:
        """Why values of this type would not come back as they went in, if the type shows that."""
        return ambiguity(self.parts)

    @cached_property
    def masks_secret(self) -> bool:
        """Whether its JSON can have asterisks in place of a secret."""
        return False

    @cached_property
    def _has_untyped(self) -> bool:
        return False

    def _forms(self, value: Any) -> Iterator[tuple[Any, bool]]:
        """The ways to write a value, best first, and whether it has the declared type."""
        yield value, True
