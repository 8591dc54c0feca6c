"""A function of the application's, with its arguments, for one of the engine's steps to call."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Self

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.parameters import load_keywords, parameters_of
from highway_engine.core.registry import find_by_name, qualified_name
from highway_engine.core.steps import current_step


class Callback(msgspec.Struct, dict=True):
    """It holds the function itself too, but that is no field and so is left out of its JSON.

    On Temporal a step gets only the JSON, and finds the function by its name.
    """

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def of(cls, function: Callable[..., Any], *args: Any) -> Self:
        kwargs: dict[str, Any] = {}
        if isinstance(function, partial) and not function.args:
            kwargs, function = function.keywords, function.func
        is_plain = inspect.isfunction(function)
        name = qualified_name(function) if is_plain else repr(function)
        callback = cls(name, args, kwargs)
        vars(callback)["function"] = function
        return callback

    def __call__(self, first: Any) -> Awaitable[Any]:
        """In a step: call it with `first` ahead of its own arguments."""
        if function := vars(self).get("function"):
            return current_step().invoke(partial(function, first, *self.args, **self.kwargs))
        function = self._find()
        bound = inspect.signature(function).bind(first, *self.args, **self.kwargs)
        own = parameters_of(function, skip=1)
        named = {k: v for k, v in bound.arguments.items() if k in own and not own[k].is_variadic}
        bound.arguments |= load_keywords(own, named)
        return current_step().invoke(partial(function, *bound.args, **bound.kwargs))

    def _find(self) -> Callable[..., Any]:
        try:
            function: Callable[..., Any] = find_by_name(self.name)
        except (AttributeError, ImportError, ValueError):
            raise InvalidInput(
                f"On Temporal any worker may take a step, and this one cannot find {self.name}. "
                "Use a module-level function, and pass it arguments."
            ) from None
        return function
