"""From JSON to the structs of `model`, with an error for every field that does not fit."""

from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo

from highway_engine.agents import AGENT_FIELDS
from highway_engine.core.hints import did_you_mean
from highway_engine.core.values import Json
from highway_engine.definitions import document as model
from highway_engine.definitions.compile.problems import Problems, inside
from highway_engine.definitions.language.operations import kind_of

S = TypeVar("S", bound=model.Shape)

_OTHER_NAMES = {"depends_on": "dependencies", "type": "operator_type", "id": "task_id"}


def read_operator(data: Json, field: str, problems: Problems) -> model.Operator | None:
    fields = dict(data)
    kind = fields.pop("operator_type", None)
    operator = model.OPERATORS.get(kind) if isinstance(kind, str) else None
    if operator is None:
        problems.error(inside(field, "operator_type"), _not_one_of(kind, list(model.OPERATORS)))
        return None
    if operator is not model.Agent:
        return read(operator, fields, field, problems)
    own = {name: fields.pop(name) for name in data if name in AGENT_FIELDS}
    common = read(model.Operator, fields, field, problems, also_known=list(AGENT_FIELDS))
    return common and model.Agent(agent=own, **msgspec.structs.asdict(common))


def read(
    shape: type[S], data: Json, field: str, problems: Problems, also_known: list[str] | None = None
) -> S | None:
    """A null counts as a field left out, since Highway's exporters write either."""
    if not isinstance(data, dict):
        problems.error(field, f"Expected an object, not {kind_of(data)}.")
        return None
    known, before, values = _fields(shape), len(problems.errors), {}
    for name, value in data.items():
        if name not in known:
            hint = did_you_mean(_OTHER_NAMES.get(name) or name, [*known, *(also_known or ())])
            problems.error(inside(field, name), f"There is no such field.{hint}")
        elif value is not None:
            values[known[name].name] = _value(
                known[name].type, value, inside(field, name), problems
            )
    for name, info in known.items():
        if info.required and info.name not in values:
            problems.error(inside(field, name), "This field is required.")
    return shape(**values) if len(problems.errors) == before else None


def _value(kind: Any, value: Json, field: str, problems: Problems) -> Any:
    origin, shape = _holder_of_shape(kind)
    if shape and origin is UnionType:
        return read(shape, value, field, problems)
    if shape and origin is list and isinstance(value, list):
        return [read(shape, item, f"{field}[{i}]", problems) for i, item in enumerate(value)]
    if shape and origin is dict and isinstance(value, dict):
        return {key: read(shape, item, inside(field, key), problems) for key, item in value.items()}
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        is_choice = origin is Literal
        problems.error(field, _not_one_of(value, get_args(kind)) if is_choice else f"{error}.")


def _not_one_of(value: Json, choices: list[str] | tuple[str, ...]) -> str:
    listing = f"Use one of: {', '.join(choices)}."
    if value is None:
        return f"This field is required. {listing}"
    return f"{value!r:.80} is not known.{did_you_mean(str(value), choices) or f' {listing}'}"


@cache
def _fields(shape: type[model.Shape]) -> dict[str, FieldInfo]:
    return {info.encode_name: info for info in msgspec.structs.fields(shape)}


@cache
def _holder_of_shape(kind: Any) -> tuple[Any, type[model.Shape] | None]:
    shapes = [a for a in get_args(kind) if isinstance(a, type) and issubclass(a, model.Shape)]
    return get_origin(kind), shapes[0] if shapes else None
