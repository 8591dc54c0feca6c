"""Carries a workflow's context variables to a step, which may run on another worker.

A variable travels if a module holds it under some name, and its value is JSON or an instance of a
class that JSON can restore. The others, such as a tracing library's, stay behind.
"""

import sys
from contextlib import suppress
from contextvars import Context, ContextVar
from functools import lru_cache
from typing import Any

from highway_engine.core.codecs import codec_for
from highway_engine.core.driver import current_task
from highway_engine.core.registry import find_by_name, qualified_name
from highway_engine.core.values import Json, decode, encode
from highway_engine.core.workflows import running_workflow


def pack(context: Context | None) -> dict[str, Json]:
    packed = {}
    for variable, value in (context or {}).items():
        if variable not in (running_workflow, current_task) and (name := _name_of(variable)):
            with suppress(Exception):  # a class may refuse in any way
                kind = qualified_name(type(value))
                entry = [None if value is None else kind, decode(encode(value))]
                if _value_of(*entry) == value:
                    packed[name] = entry
    return packed


def unpack(packed: dict[str, Json]) -> Context:
    context = Context()
    for name, entry in packed.items():
        context.run(find_by_name(name).set, _value_of(*entry))
    return context


def _value_of(kind: str | None, value: Json) -> Any:
    return kind and codec_for(find_by_name(kind)).load(value)


@lru_cache(maxsize=1024)
def _name_of(variable: ContextVar[Any]) -> str | None:
    for module_name, module in sys.modules.copy().items():
        for name, value in getattr(module, "__dict__", {}).copy().items():
            if value is variable:
                return f"{module_name}:{name}"
    return None
