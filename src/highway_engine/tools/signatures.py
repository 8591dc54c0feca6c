"""JSON Schemas from type hints and docstrings."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import docstring_parser
import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import JsonObject, decode, encode
from highway_engine.llm.schemas import inline_references
from highway_engine.tools.context import context_parameter


def schema_of(python_type: Any) -> JsonObject:
    """The schema of a type. Models read it, so references are inlined unless it is recursive."""
    definitions: JsonObject = {}

    def of_pydantic_model(model: Any) -> JsonObject:
        if not hasattr(model, "model_json_schema"):
            raise NotImplementedError
        schema: JsonObject = model.model_json_schema()
        definitions.update(schema.pop("$defs", {}))
        return schema

    try:
        schema = msgspec.json.schema(python_type, schema_hook=of_pydantic_model)
    except TypeError:
        raise InvalidInput(
            f"{python_type!r} has no JSON Schema. Use plain types, dataclasses or Pydantic models."
        ) from None
    definitions.update(schema.pop("$defs", {}))
    return inline_references(schema | {"$defs": definitions}, keep_recursive=True)


def model_signature(function: Callable[..., Any]) -> inspect.Signature:
    """The function's signature without its `ToolContext`, which the engine supplies."""
    signature, hidden = inspect.signature(function), context_parameter(function)
    return signature.replace(
        parameters=[p for p in signature.parameters.values() if p.name != hidden]
    )


def describe_function(function: Callable[..., Any]) -> tuple[str, JsonObject]:
    """What a function does, and the schema of its parameters."""
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    notes = {parameter.arg_name: parameter.description for parameter in docstring.params}
    hints = get_type_hints(function, include_extras=True)
    schema: JsonObject = {"type": "object", "properties": {}, "required": []}
    for name, parameter in model_signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InvalidInput(f"A tool takes named parameters only; '{parameter}' is not one.")
        hint = hints.get(name, Any)
        described = schema["properties"][name] = schema_of(hint)
        if definitions := described.pop("$defs", None):
            schema.setdefault("$defs", {}).update(definitions)
        if note := notes.get(name) or _annotated_note(hint):
            described["description"] = note
        if parameter.default is parameter.empty:
            schema["required"].append(name)
        elif parameter.default is not None:
            described["default"] = decode(encode(parameter.default))
    return (docstring.description or "").strip(), schema


def _annotated_note(hint: Any) -> str | None:
    extras = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    return next((extra for extra in extras if isinstance(extra, str)), None)
