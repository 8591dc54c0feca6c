"""The codec of users' types. Importing this module imports Pydantic."""

import re
import sys
import typing
from collections import abc
from collections.abc import Iterator
from dataclasses import is_dataclass
from datetime import timedelta
from enum import Enum
from functools import cached_property
from types import GenericAlias, new_class
from typing import Any, NotRequired, Required, get_args, get_origin

import pydantic
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError, SchemaError
from typing_extensions import TypedDict, is_typeddict

from highway_engine.core.annotations import UnknownType, fields_of, with_checkers_imports
from highway_engine.core.codecs.base import Codec
from highway_engine.core.codecs.comparison import SECRET_ADVICE
from highway_engine.core.codecs.unions import ambiguity
from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, JsonObject, decode, encode, is_secret, jsonable

_CONFIG = pydantic.ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
_KEEPING_KEYS = pydantic.ConfigDict(**_CONFIG | {"extra": "allow"})
_LAZY = (abc.Iterable, abc.Iterator, abc.Generator, abc.Collection)
_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
_MAX_PROBLEMS = 5
_BINARY = (
    "It holds data that is not UTF-8. For bytes in a Pydantic model, set `ser_json_bytes` and "
    '`val_json_bytes` to "base64".'
)
_BACKTRACKING = (
    "A pattern that is given as text cannot look ahead, look behind or refer back to a group. "
    "Give it as `pattern=re.compile(...)`, which Python's own engine matches."
)


class _SchemaForModels(GenerateJsonSchema):
    """Without what only costs tokens, and without a secret's default, which is asterisks."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: Any) -> JsonObject:
        """Pydantic would write a compiled pattern without its flags."""
        described = super().str_schema(schema)
        given = getattr(schema.get("pattern"), "flags", 0)
        if flags := "".join(letter for letter, flag in _FLAGS.items() if given & flag):
            described["pattern"] = f"(?{flags}){described['pattern']}"
        return described

    def default_schema(self, schema: Any) -> JsonObject:
        described = super().default_schema(schema)
        if is_secret(schema.get("default")):
            described.pop("default", None)
        return described


class PydanticCodec(Codec):
    @cached_property
    def _adapter(self) -> pydantic.TypeAdapter[Any]:
        """A TypedDict is a dict, which may well hold more keys than its type names."""
        kinds = [get_origin(part) or part for part in self.parts]
        keeps_keys = any(map(is_typeddict, kinds)) and not any(map(is_dataclass, kinds))
        return self._build(_KEEPING_KEYS if keeps_keys else _CONFIG)

    def _build(self, config: pydantic.ConfigDict) -> pydantic.TypeAdapter[Any]:
        """For a tuple of one, since Pydantic takes no settings for a dataclass at the top."""
        annotation = self.annotation
        if (get_origin(annotation) or annotation) in _LAZY:
            annotation = GenericAlias(list, get_args(annotation)[:1] or (Any,))
        if any(isinstance(part, pydantic.EncodedBytes) for part in self.parts):
            # Such a type encodes its own bytes, which must not be encoded again.
            config = config | {"ser_json_bytes": "utf8", "val_json_bytes": "utf8"}
        wrapped: Any = GenericAlias(tuple, (annotation,))
        try:
            for part in self.parts if sys.version_info < (3, 12) else ():
                _allow_typed_dict(get_origin(part) or part)
            adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(wrapped, config=config)
            with_checkers_imports(
                lambda names: adapter.rebuild(_types_namespace=names),
                [part.__module__ for part in self.parts if isinstance(part, type)],
                {},
            )
        except (NameError, SchemaError, TypeError, pydantic.PydanticUserError) as error:
            raise self._unsupported(error) from None
        return adapter

    def schema(self) -> JsonObject:
        try:
            whole = self._build(_CONFIG).json_schema(schema_generator=_SchemaForModels)
        except pydantic.PydanticUserError as error:
            raise self._unsupported(error) from None
        return {**whole["prefixItems"][0], "$defs": whole.get("$defs", {})}

    def load(self, value: Json) -> Any:
        try:
            return self._adapter.validate_json(encode([value]), by_alias=True, by_name=True)[0]
        except pydantic.ValidationError as error:
            problems = [
                ": ".join(filter(None, [".".join(map(str, each["loc"][1:])), each["msg"]]))
                for each in error.errors()[:_MAX_PROBLEMS]
            ]
            raise InvalidInput(f"{'; '.join(problems).rstrip('.')}.") from None

    @cached_property
    def refusal(self) -> str | None:
        try:
            nodes = list(_nodes(self._adapter.core_schema))
        except InvalidInput as error:
            return str(error).rstrip(".")
        if any(map(_is_masked, nodes)):
            return f"{self.name} holds a secret, {SECRET_ADVICE}"
        for part in filter(_has_no_json_form, self.parts):
            return f"{part} has no JSON form"
        return ambiguity(self.parts)

    @cached_property
    def masks_secret(self) -> bool:
        try:
            return any(map(_is_masked, _nodes(self._adapter.core_schema, with_excluded=False)))
        except InvalidInput:
            return False

    @cached_property
    def _has_untyped(self) -> bool:
        return any(
            node.get("type") == "any" or node.get("extra_fields_behavior") == "allow"
            for node in _nodes(self._adapter.core_schema)
        )

    def _forms(self, value: Any) -> Iterator[tuple[Any, bool]]:
        try:
            usual = self._write(value, by_alias=True)
        except (PydanticSerializationError, UnicodeError, TypeError) as error:
            if "utf-8" in str(error):
                raise InvalidInput(
                    f"The value cannot be stored as {self.name}. {_BINARY}"
                ) from None
            yield jsonable(value), False
            return
        if any(part is bytes or part is timedelta for part in self.parts):
            # Pydantic writes the URL-safe base64 and durations in years, which clients misread.
            yield jsonable(value), True
        yield usual, True
        yield self._write(value, by_alias=True, round_trip=True), True  # no computed fields
        yield self._write(value, by_alias=False, round_trip=True), True  # aliases that differ

    def _write(self, value: Any, **options: Any) -> Json:
        return decode(self._adapter.dump_json((value,), warnings="error", **options))[0]

    def _unsupported(self, error: Exception) -> InvalidInput:
        if isinstance(error, pydantic.PydanticSchemaGenerationError):
            reason = "Use plain types, dataclasses or Pydantic models"
        elif "look-around" in str(error) or "backreferences" in str(error):
            return InvalidInput(_BACKTRACKING)
        else:
            reason = " ".join(str(error).partition("For further information")[0].split())
        return InvalidInput(f"{self.name} has no JSON Schema or JSON form. {reason.rstrip('.')}.")


def _has_no_json_form(part: Any) -> bool:
    """Types that Pydantic validates in Python, but cannot read back from JSON."""
    kind = get_origin(part) or part
    if kind in (dict, abc.Mapping) and get_args(part):
        key = get_origin(get_args(part)[0]) or get_args(part)[0]
        return key in (tuple, frozenset) or bool(fields_of(key))
    if isinstance(kind, type) and issubclass(kind, Enum):
        return any(isinstance(member.value, tuple | frozenset) for member in kind)
    if kind is typing.Literal:
        return any(isinstance(each, Enum) and each != each.value for each in get_args(part))
    return kind in (abc.Callable, type)


def _allow_typed_dict(kind: Any) -> None:
    """On Python 3.11, Pydantic refuses `typing.TypedDict`, so it is pointed to a twin."""
    if not typing.is_typeddict(kind) or hasattr(kind, "__get_pydantic_core_schema__"):
        return
    fields = fields_of(kind)
    if any(isinstance(each, UnknownType) for each in fields.values()):
        raise NameError(f"In {kind.__name__}, {fields[''].reason}")
    members = {
        "__module__": kind.__module__,
        "__doc__": kind.__doc__,
        "__annotations__": {
            name: _with_presence(each, name in kind.__required_keys__)
            for name, each in fields.items()
        },
    }
    generic: Any = typing.Generic
    parameters = getattr(kind, "__parameters__", ())
    bases = (TypedDict, generic[parameters]) if parameters else (TypedDict,)
    twin: Any = new_class(kind.__name__, bases, exec_body=lambda body: body.update(members))
    if hasattr(kind, "__pydantic_config__"):
        twin.__pydantic_config__ = kind.__pydantic_config__

    def schema_of_twin(_: type, source: Any, handler: pydantic.GetCoreSchemaHandler) -> Any:
        return handler.generate_schema(twin[get_args(source)] if get_args(source) else twin)

    kind.__get_pydantic_core_schema__ = classmethod(schema_of_twin)


def _with_presence(annotation: Any, is_required: bool) -> Any:
    """A field's own mark comes first: a class cannot see one that is written as text."""
    is_marked = {Required, NotRequired} & set(map(get_origin, (annotation, *get_args(annotation))))
    return annotation if is_marked or is_required else NotRequired[annotation]


def _nodes(node: Any, *, with_excluded: bool = True) -> Iterator[JsonObject]:
    """The parts of a core schema, but not those beneath one that has a serializer of its own."""
    if isinstance(node, list | tuple):
        for each in node:
            yield from _nodes(each, with_excluded=with_excluded)
    elif isinstance(node, dict) and (with_excluded or not node.get("serialization_exclude")):
        yield node
        serializer = node.get("serialization")
        if not (isinstance(serializer, dict) and serializer.get("type") == "function-plain"):
            inner = [each for key, each in node.items() if key != "metadata"]
            yield from _nodes(inner, with_excluded=with_excluded)


def _is_masked(node: JsonObject) -> bool:
    serializer = node.get("serialization")
    function = serializer.get("function") if isinstance(serializer, dict) else None
    return getattr(function, "__name__", "").startswith("_serialize_secret")
