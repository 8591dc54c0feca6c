"""A callable's parameters, as a caller who has only JSON sees them."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, get_args, get_origin

import msgspec

from highway_engine.core.annotations import resolve
from highway_engine.core.codecs import codec_for, refuse_masked, storage_codec
from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, JsonObject, encode


class Parameter(inspect.Parameter):
    """Its annotation is evaluated, and has any `Field(...)` that was written as its default."""

    field: Any = None
    """Its Pydantic field, which may have a default that Python itself does not know of."""

    @property
    def is_variadic(self) -> bool:
        return self.kind in (self.VAR_POSITIONAL, self.VAR_KEYWORD)

    @property
    def is_required(self) -> bool:
        has_default = self.default is not self.empty or (
            self.field and not self.field.is_required()
        )
        return not (has_default or self.is_variadic)


def parameters_of(function: Callable[..., Any], *, skip: int = 0) -> dict[str, Parameter]:
    """Those after the first `skip`, without any that a partial has fixed."""
    try:
        declared = list(inspect.signature(function).parameters.values())[skip:]
    except ValueError:  # some built-ins have no signature
        return {}
    fixed = fixed_keywords(function)
    return {each.name: _evaluated(each, function) for each in declared if each.name not in fixed}


def fixed_keywords(function: Callable[..., Any]) -> set[str]:
    if isinstance(function, partial):
        return {*function.keywords, *fixed_keywords(function.func)}
    return fixed_keywords(function.__wrapped__) if hasattr(function, "__wrapped__") else set()


def by_keyword(parameters: dict[str, Parameter], name: str) -> Parameter | None:
    """The parameter that takes an argument of this name: its own, or else `**kwargs`."""
    if (own := parameters.get(name)) and not own.is_variadic:
        return own
    return next((each for each in parameters.values() if each.kind is each.VAR_KEYWORD), None)


def dump_keywords(parameters: dict[str, Parameter], arguments: dict[str, Any]) -> JsonObject:
    return {
        name: dump_argument(by_keyword(parameters, name), name, value)
        for name, value in arguments.items()
    }


def dump_argument(parameter: Parameter | None, name: str, value: Any) -> Json:
    """The JSON from which the parameter gets this value again, or InvalidInput."""
    codec = storage_codec(parameter.annotation) if parameter else None
    try:
        if codec is None or (parameter and value is parameter.default is None):
            refuse_masked(value, encode(value))
            return value
        return codec.dump(value)
    except InvalidInput as error:
        raise InvalidInput(f"The argument '{name}' would not arrive as it is. {error}") from None


def load_keywords(parameters: dict[str, Parameter], arguments: JsonObject) -> dict[str, Any]:
    """Validate arguments and give them their types. An error has each problem in its details."""
    loaded, problems = {}, {}
    for name, value in arguments.items():
        try:
            loaded[name] = _load(by_keyword(parameters, name), value)
        except InvalidInput as error:
            problems[name] = str(error).rstrip(".")
    if problems:
        text = " ".join(f"Invalid {name}: {why}." for name, why in problems.items())
        raise InvalidInput(text, details=problems)
    return loaded


def is_loaded(parameter: Parameter | None, value: Json) -> bool:
    """Whether JSON is, as it stands, what the parameter takes. This needs no Pydantic."""
    if parameter is None or value is parameter.default is None:
        return True
    if storage_codec(parameter.annotation):
        return False
    try:
        return bool(msgspec.convert(value, parameter.annotation) == value)
    except (msgspec.ValidationError, TypeError):
        return False


def _load(parameter: Parameter | None, value: Json) -> Any:
    if parameter is None or is_loaded(parameter, value):
        return value
    if type(value) is int and parameter.annotation in (str, str | None):
        return str(value)  # an id that a shell or a template has taken for a number
    return codec_for(parameter.annotation).load(value)


def as_call(
    parameters: dict[str, Parameter], arguments: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Positional and keyword arguments for a call whose arguments all came by name."""
    args, kwargs = [], dict(arguments)
    for name, each in parameters.items():
        if each.field is not None and name not in kwargs:
            if each.is_required:
                raise InvalidInput(f"Missing required argument: {name}.")
            kwargs[name] = each.field.get_default(call_default_factory=True, validated_data=kwargs)
        if each.kind is each.POSITIONAL_ONLY and (name in kwargs or not each.is_required):
            args.append(kwargs.pop(name, each.default))
    return args, kwargs


def _evaluated(declared: inspect.Parameter, function: Callable[..., Any]) -> Parameter:
    annotation, default = resolve(declared.annotation, function), declared.default
    if _is_field(default):
        annotation, default = Annotated[annotation, default], declared.empty
    metadata = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    parameter = Parameter(declared.name, declared.kind, default=default, annotation=annotation)
    if default is declared.empty:
        parameter.field = next(filter(_is_field, reversed(metadata)), None)
    return parameter


def _is_field(value: Any) -> bool:
    return any(kind.__name__ == "FieldInfo" for kind in type(value).__mro__)
