"""Stand-ins for `highway_dsl` that record their calls. This text runs in the sandbox."""

import datetime as _time
import json as _json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:

    def _ask(request: str) -> str: ...


class _Recorded:
    """`playback` writes a subclass for each known class, with a method for each known method."""

    _fields: tuple[str, ...] = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._made = [_encoded(args), _encoded(kwargs)]
        self._calls: list[Any] = []

    def _record(self, method: str, args: Any, kwargs: Any) -> Any:
        self._calls.append([method, _encoded(args), _encoded(kwargs)])
        return self

    def _recording(self) -> Any:
        assigned = {name: getattr(self, name) for name in self._fields if hasattr(self, name)}
        return [type(self).__name__, self._made, self._calls, _encoded(assigned)]

    def _answer(self, question: Any) -> Any:
        return _json.loads(_ask(_json.dumps([_encoded(self), question])))

    def model_dump(self, **options: Any) -> Any:
        dump = self._answer(options)
        if "tasks" in dump:
            _exported.append(dump)
        return dump

    def model_dump_json(self, indent: int | None = None, **options: Any) -> str:
        return _json.dumps(self.model_dump(**options), indent=indent)

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)

    def to_yaml(self) -> Any:
        self.model_dump()
        return self._answer("to_yaml")

    def to_mermaid(self) -> Any:
        return self._answer("to_mermaid")


class _Built(_Recorded):
    """A builder's workflow. Calls on it take their place among the builder's own."""

    def __init__(self, builder: "_Builder") -> None:
        self._builder = builder
        self._made = []
        self._calls = []

    def _record(self, method: str, args: Any, kwargs: Any) -> Any:
        self._builder._record(f"workflow.{method}", args, kwargs)
        return self


class _Builder(_Recorded):
    workflow: _Built

    def build(self) -> _Built:
        self._record("build", [], {})
        return self.workflow

    def _recording(self) -> Any:
        return ["WorkflowBuilder", self._made, self._calls, self.workflow._recording()[3]]


class _Names:
    pass


_dsl: Any = _Names()
_exported: list[Any] = []
"""The workflows that the source has turned into data or text."""


def _encoded(value: Any) -> Any:
    """JSON in which every object is tagged, so that data cannot be mistaken for a recording."""
    if isinstance(value, (list, tuple, set)):
        return [_encoded(item) for item in value]
    if isinstance(value, dict):
        return {"dict": [[key, _encoded(item)] for key, item in value.items()]}
    if isinstance(value, _Built):
        return {"workflow_of": value._builder._recording()}
    if isinstance(value, _Recorded):
        return {"object": value._recording()}
    if isinstance(value, _time.timedelta):
        return {"seconds": value.total_seconds()}
    if isinstance(value, _time.datetime):
        return {"datetime": value.isoformat()}
    if isinstance(value, _time.date):
        return value.isoformat()
    if type(value).__name__ != "function":
        return value
    given = _dsl.WorkflowBuilder()
    returned = value(given)
    if not isinstance(returned, _Builder):
        raise TypeError("a branch or a loop's body must return its builder")
    return {"branch" if returned is given else "other_branch": returned._recording()}


def _definition(result: Any) -> Any:
    if isinstance(result, _Builder):
        result = result.build()
    return result.model_dump() if isinstance(result, _Recorded) else result
