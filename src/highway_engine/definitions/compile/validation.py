"""From JSON to the structs of `document`, with an error for every field that does not fit."""

from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo

from highway_engine.agents import AGENT_FIELDS
from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import Json
from highway_engine.definitions import document
from highway_engine.definitions.compile.context import CompileContext, Problems
from highway_engine.language.operations import kind_of

S = TypeVar("S", bound=document.StrictStruct)

_OTHER_NAMES = {"depends_on": "dependencies", "type": "operator_type", "id": "task_id"}


def read_operator(data: Json, context: CompileContext) -> document.Operator | None:
    fields, operators = dict(data), context.compilation.operators
    kind = fields.pop("operator_type", None)
    operator = operators.get(kind) if isinstance(kind, str) else None
    if operator is None:
        context.error("operator_type", _not_one_of(kind, operators))
        return None
    if operator is not document.AgentOperator:
        return read_struct(operator, fields, context)
    own = {name: fields.pop(name) for name in data if name in AGENT_FIELDS}
    common = read_struct(document.Operator, fields, context, also_known=AGENT_FIELDS)
    return common and document.AgentOperator(agent=own, **msgspec.structs.asdict(common))


def read_struct(
    struct: type[S], data: Json, problems: Problems, also_known: Iterable[str] = ()
) -> S | None:
    """None if it has errors. A null counts as a field left out, as Highway's exporters mix both."""
    if not isinstance(data, dict):
        problems.error("", f"Expected an object, not {kind_of(data)}.")
        return None
    known, before, values = _fields(struct), len(problems.errors), {}
    for name, value in data.items():
        if name not in known:
            hint = did_you_mean(_OTHER_NAMES.get(name) or name, [*known, *also_known])
            problems.error(name, f"There is no such field.{hint}")
        elif value is not None:
            values[known[name].name] = _read_field(known[name].type, value, name, problems)
    for name, info in known.items():
        if info.required and info.name not in values:
            problems.error(name, "This field is required.")
    return struct(**values) if len(problems.errors) == before else None


def _read_field(kind: Any, value: Json, name: str, problems: Problems) -> Any:
    origin, struct = _container_and_struct(kind)
    if struct and origin is UnionType:
        return read_struct(struct, value, problems.at(name))
    if struct and origin is list and isinstance(value, list):
        return [read_struct(struct, v, problems.at(f"{name}[{i}]")) for i, v in enumerate(value)]
    if struct and origin is dict and isinstance(value, dict):
        return {k: read_struct(struct, v, problems.at(name).at(k)) for k, v in value.items()}
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        if origin is Literal:
            problems.error(name, _not_one_of(value, get_args(kind)))
        elif datetime in get_args(kind):
            example = "2031-03-01T09:00:00Z"
            needs = "needs a date and a time of day with seconds"
            problems.error(name, f"{value!r:.80} {needs}, as in {example}.")
        else:
            problems.error(name, f"{error}.")


def _not_one_of(value: Json, choices: Collection[str]) -> str:
    listing = f"Use one of: {', '.join(choices)}."
    if value is None:
        return f"This field is required. {listing}"
    return f"{value!r:.80} is not known.{did_you_mean(str(value), choices) or f' {listing}'}"


@cache
def _fields(struct: type[document.StrictStruct]) -> dict[str, FieldInfo]:
    return {info.encode_name: info for info in msgspec.structs.fields(struct)}


@cache
def _container_and_struct(kind: Any) -> tuple[Any, type[document.StrictStruct] | None]:
    found = [
        a for a in get_args(kind) if isinstance(a, type) and issubclass(a, document.StrictStruct)
    ]
    return get_origin(kind), found[0] if found else None
