"""Turns a structured output from the log's JSON back into the type that its agent declares."""

from collections.abc import Iterable
from contextlib import suppress
from inspect import isroutine
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from highway_engine.core.values import Json, encode


def typed(output: Json, kinds: Iterable[Any]) -> Any:
    """The first of these types that gives the same JSON again, or else the JSON itself."""
    for kind in kinds:
        if kind is not None and not isroutine(kind):  # validating against a function calls it
            with suppress(ValidationError, PydanticUserError):
                adapter = TypeAdapter(kind)
                value = adapter.validate_json(encode(output))
                if adapter.dump_python(value, mode="json", by_alias=True) == output:
                    return value
    return output
