"""JSON Schemas from type hints and docstrings."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, get_args, get_origin

import docstring_parser

from highway_engine.core.annotations import UnknownType, underlying
from highway_engine.core.codecs import codec_for, refuse_masked
from highway_engine.core.errors import InvalidInput
from highway_engine.core.json_schema import BACKTRACKING, map_subschemas
from highway_engine.core.parameters import (
    Parameter,
    as_call,
    fixed_keywords,
    load_keywords,
    parameters_of,
)
from highway_engine.core.values import JsonObject, encode, jsonable
from highway_engine.llm.schemas import describe_keywords, inline_references
from highway_engine.tools.context import ToolContext


class ToolSignature:
    """A function's parameters, of which the model sees all but a `ToolContext`.

    It does not refer to the function, so that a closure can be freed while this is cached.
    """

    def __init__(self, function: Callable[..., Any], *, skip: int = 0) -> None:
        self._docstring = _docstring_of(function)
        self._all = parameters_of(function, skip=skip)
        self._fixed = fixed_keywords(function)
        self._context = [name for name, each in self._all.items() if _is_context(each.annotation)]
        self.parameters = {k: each for k, each in self._all.items() if k not in self._context}

    def describe(self) -> tuple[str, JsonObject]:
        """What the function does, and the schema of its parameters."""
        docstring = docstring_parser.parse(self._docstring)
        notes = {parameter.arg_name: parameter.description for parameter in docstring.params}
        schema: JsonObject = {"type": "object", "properties": {}, "required": []}
        for name, parameter in self.parameters.items():
            described = _schema_of_parameter(parameter, notes.get(name))
            if definitions := described.pop("$defs", None):
                schema.setdefault("$defs", {}).update(definitions)
            if parameter.kind is parameter.VAR_KEYWORD:
                schema["additionalProperties"] = described or True
            else:
                schema["properties"][name] = described
                schema["required"] += [name] * parameter.is_required
        return (docstring.description or "").strip(), schema

    def name_arguments(self, args: Sequence[Any], kwargs: JsonObject) -> JsonObject:
        """All of a call's arguments, by name."""
        names = [name for name, each in self.parameters.items() if each.kind < each.VAR_POSITIONAL]
        if len(args) > len(names):
            raise InvalidInput("There are too many positional arguments.")
        named = dict(zip(names, args, strict=False))
        if twice := named.keys() & kwargs.keys():
            raise InvalidInput(f"There are multiple values for '{min(twice)}'.")
        return named | kwargs

    def load(self, arguments: JsonObject) -> dict[str, Any]:
        """The arguments in their declared types. An error has each problem in its details."""
        is_open = any(each.is_variadic for each in self.parameters.values())
        closed = {*self._context, *self._fixed}
        for name in arguments:
            if name in closed or not (is_open or name in self.parameters):
                problem = "there is no such argument"
                raise InvalidInput(f"Invalid {name}: {problem}.", details={name: problem})
        return load_keywords(self.parameters, arguments)

    def with_defaults(self, arguments: JsonObject) -> dict[str, Any]:
        """Every argument as the function will get it."""
        optional = [each for each in self.parameters.values() if each.default is not each.empty]
        return {each.name: each.default for each in optional} | self.load(arguments)

    def bind(self, function: Callable[..., Any], arguments: JsonObject) -> Callable[[], Any]:
        context = {name: ToolContext.current() for name in self._context}
        args, kwargs = as_call(self._all, self.load(arguments) | context)
        return partial(function, *args, **kwargs)


def schema_of(python_type: Any) -> JsonObject:
    """The schema of a type. Models read it, so references are inlined unless it is recursive."""
    schema = inline_references(codec_for(python_type).schema(), keep_recursive=True)
    return without_backtracking(map_subschemas(schema, _without_mapping))


def without_backtracking(schema: JsonObject) -> JsonObject:
    """Only describe the patterns that the engine cannot match. The schema's owner checks them."""

    def change(part: JsonObject) -> JsonObject:
        pattern = part.get("pattern")
        is_beyond = isinstance(pattern, str) and BACKTRACKING.search(pattern)
        return describe_keywords(part, ["pattern"]) if is_beyond else part

    changed: JsonObject = map_subschemas(schema, change)
    return changed


def describe_function(function: Callable[..., Any]) -> tuple[str, JsonObject]:
    return ToolSignature(function).describe()


def _without_mapping(schema: JsonObject) -> JsonObject:
    """A discriminator points at definitions, which have been inlined."""
    return {keyword: part for keyword, part in schema.items() if keyword != "discriminator"}


def _schema_of_parameter(parameter: Parameter, note: str | None) -> JsonObject:
    hint = parameter.annotation
    if parameter.kind is parameter.VAR_POSITIONAL:
        raise InvalidInput(f"A tool takes named parameters only; '*{parameter.name}' is not one.")
    if isinstance(hint, UnknownType):
        raise InvalidInput(f"The type of '{parameter.name}' cannot be found: {hint.reason}.")
    try:
        schema = schema_of(hint)
    except InvalidInput as error:
        raise InvalidInput(
            f"A tool cannot take the parameter '{parameter.name}'. {error}"
        ) from None
    extras = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    if note := note or next((extra for extra in extras if isinstance(extra, str)), None):
        schema["description"] = note
    if parameter.default is not parameter.empty and parameter.default is not None:
        with suppress(InvalidInput):  # a sentinel or a secret, which Python fills in
            default = jsonable(parameter.default)
            refuse_masked(parameter.default, encode(default))
            schema["default"] = default
    return schema


def _is_context(annotation: Any) -> bool:
    """`ToolContext`, `ToolContext[Deps]`, or either of them or None."""
    options = (annotation, *get_args(annotation))
    return any((get_origin(each) or each) is ToolContext for each in options)


def _docstring_of(function: Callable[..., Any]) -> str:
    """A partial has its class's docstring, and an object may have its own on `__call__`."""
    while isinstance(function, partial) and "__doc__" not in vars(function):
        function = function.func
    source = underlying(function)
    is_object = getattr(source, "__name__", None) == "__call__"
    return inspect.getdoc(source if is_object and source.__doc__ else function) or ""
