"""Applies a recording from the sandbox to the real `highway_dsl`. Nothing in it is trusted."""

import inspect
from datetime import datetime, timedelta
from enum import Enum
from typing import Any

import highway_dsl  # type: ignore[import-untyped]
from highway_dsl import Workflow, WorkflowBuilder
from pydantic import BaseModel, ValidationError

from highway_engine.core.values import Json, decode, encode

MAX_CALLS = 3000
"""The builder's own time grows with the square of this."""
MAX_RECORDED_BYTES = 16 * 2**20
MAX_DEPTH = 20

_EXPORTS = {name: getattr(highway_dsl, name) for name in highway_dsl.__all__}
_CLASSES = {name: value for name, value in _EXPORTS.items() if inspect.isclass(value)}
_MODELS = {name: cls for name, cls in _CLASSES.items() if issubclass(cls, BaseModel)}
_ENUMS = {name: cls for name, cls in _CLASSES.items() if issubclass(cls, Enum)}
_METHODS: dict[type, list[str]] = {
    WorkflowBuilder: [name for name in vars(WorkflowBuilder) if not name.startswith("_")],
    Workflow: [name for name in vars(Workflow) if name.startswith(("add_", "set_"))],
}
_DUMP_OPTIONS = ("by_alias", "exclude_defaults", "exclude_none", "exclude_unset")
_TEXT_FORMS = ("to_mermaid", "to_yaml")


def _stand_in(name: str, base: str, real: type) -> str:
    fields = tuple(real.model_fields) if issubclass(real, BaseModel) else ()
    return f"class {name}({base}):\n _fields = {fields}\n" + "".join(
        f" def {method}(self, *a, **k): return self._record({method!r}, a, k)\n"
        for method in _METHODS.get(real, [])
        if method != "build"
    )


def _stand_ins() -> str:
    """The source that completes `recorder`. An enum's member stands in as its value."""
    parts = [_stand_in("_Workflow", "_Built", Workflow)]
    parts += [_stand_in(name, "_Recorded", model) for name, model in _MODELS.items()]
    parts += [
        _stand_in("WorkflowBuilder", "_Builder", WorkflowBuilder),
        " def __init__(self, *a, **k):",
        "  _Recorded.__init__(self, *a, **k); self.workflow = _Workflow(self)",
        "Duration = _Names()",
    ]
    units = ("seconds", "minutes", "hours", "days", "weeks")
    parts += [f"Duration.{unit} = lambda n: _time.timedelta({unit}=n)" for unit in units]
    for name, enum in _ENUMS.items():
        parts += [f"{name} = _Names()", *(f"{name}.{m.name} = {m.value!r}" for m in enum)]
    return "\n".join(parts + [f"_dsl.{name} = {name}" for name in NAMES])


NAMES = [*_MODELS, *_ENUMS, "Duration", "WorkflowBuilder"]
STAND_INS = _stand_ins()


class Playback:
    """Serves the calls of one run of the sandbox, and counts them against the limits."""

    def __init__(self) -> None:
        self._calls = self._bytes = self._depth = 0

    def answer(self, request: str) -> str:
        """A recorded object as JSON or as text. An error reaches the sandbox as a ValueError."""
        try:
            self._bytes += len(request)
            if self._bytes > MAX_RECORDED_BYTES:
                raise ValueError(f"the workflow is over {MAX_RECORDED_BYTES:,} bytes")
            recording, options = decode(request)
            if options in _TEXT_FORMS:
                return encode(getattr(self._value(recording), options)()).decode()
            if unknown := options.keys() - {"mode", *_DUMP_OPTIONS}:
                raise ValueError(f"model_dump takes no '{min(unknown)}' here")
            dump = self._value(recording).model_dump(**options | {"mode": "json"}, warnings=False)
            return encode(dump).decode()
        except Exception as error:
            raise ValueError(_reason(error)) from None

    def _value(self, node: Json) -> Any:
        match node:
            case list():
                return [self._value(item) for item in node]
            case {"dict": pairs}:
                return {key: self._value(item) for key, item in pairs}
            case {"seconds": seconds}:
                return timedelta(seconds=seconds)
            case {"datetime": text}:
                return datetime.fromisoformat(text)
            case {"object": recording}:
                return self._object(recording)
            case {"workflow_of": recording}:
                return self._object(recording).workflow
            case {"branch": recording}:
                return lambda builder: self._object(recording, builder)
            case {"other_branch": recording}:
                return lambda _: self._object(recording)
        return node

    def _object(self, recording: Json, target: Any = None) -> Any:
        name, (args, kwargs), calls, assigned = recording
        self._calls += 1 + len(calls)
        self._depth += 1
        if self._calls > MAX_CALLS or self._depth > MAX_DEPTH:
            raise ValueError(
                f"the limit is {MAX_CALLS:,} builder calls, nested {MAX_DEPTH} deep. "
                "Submit a larger workflow as JSON"
            )
        if target is None:
            made = WorkflowBuilder if name == "WorkflowBuilder" else _MODELS[name]
            target = made(*self._value(args), **self._value(kwargs))
        for method, args, kwargs in calls:
            self._call(target, method, self._value(args), self._value(kwargs))
        model = target.workflow if isinstance(target, WorkflowBuilder) else target
        for field, value in self._value(assigned).items():
            if field not in type(model).model_fields:
                raise ValueError(f"'{field}' cannot be assigned")
            setattr(model, field, value)
        self._depth -= 1
        return target

    def _call(self, target: Any, path: str, args: list[Any], kwargs: dict[str, Any]) -> None:
        method = path.removeprefix("workflow.")
        target = target if method == path else target.workflow
        if method not in _METHODS.get(type(target), []):
            raise ValueError(f"'{method}' is not a known call")
        try:
            getattr(target, method)(*args, **kwargs)
        except (TypeError, ValueError) as error:
            first = f"{args[0]!r:.60}" if args else ""
            raise ValueError(f"in {method}({first}): {_reason(error)}") from None


def _reason(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
