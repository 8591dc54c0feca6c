"""The application's pools and clients, which a worker opens once for all its steps."""

import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import Any, NoReturn, TypeVar, overload

from highway_engine.core.errors import InvalidInput
from highway_engine.core.registry import Function, Registry, default_registry

_Function = TypeVar("_Function", bound=Function)


class _NotDeclared:
    def __bool__(self) -> bool:
        return False

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"There is no `deps.{name}`, since this worker has no dependencies. Open them in a "
            "function with @dependencies, in a module that the worker imports."
        )


NO_DEPS: Any = _NotDeclared()


@overload
def dependencies(function: _Function, /, *, registry: Registry = ...) -> _Function: ...


@overload
def dependencies(*, registry: Registry = ...) -> Callable[[_Function], _Function]: ...


def dependencies(
    function: Function | None = None, /, *, registry: Registry = default_registry
) -> Any:
    """Declare the function that gives tools their `ctx.deps`. Each worker calls it as it starts.

    It is plain or async. If it yields the value, the rest of it runs once the worker has stopped.
    """
    if function is None:
        return partial(dependencies, registry=registry)
    if (other := registry.dependencies) and other.__module__ != function.__module__:
        raise InvalidInput(
            f"Both {other.__module__} and {function.__module__} declare @dependencies. A worker "
            "has one such function, which can open everything."
        )
    registry.dependencies = function
    return function


class WorkerDeps:
    """Holds one engine's dependencies. Those that a test gives replace the registry's."""

    def __init__(self, given: Any = None) -> None:
        self.value = NO_DEPS if given is None else given

    @asynccontextmanager
    async def opened(self, registry: Registry) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if self.value is NO_DEPS and registry.dependencies:
                self.value = await _open(registry.dependencies, stack)
                stack.callback(setattr, self, "value", NO_DEPS)
            yield


async def _open(function: Function, stack: AsyncExitStack) -> Any:
    plain = inspect.unwrap(function)  # it may have `@asynccontextmanager` already
    if inspect.isasyncgenfunction(plain):
        return await stack.enter_async_context(asynccontextmanager(plain)())
    if inspect.isgeneratorfunction(plain):
        return stack.enter_context(contextmanager(plain)())
    return await function() if inspect.iscoroutinefunction(function) else function()
