"""Gives an async method a blocking form with the same signature, without a thread or a loop.

This works because the method awaits nothing but a `BlockingTransport`.
"""

import sys
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

A = TypeVar("A", covariant=True)
T = TypeVar("T")
P = ParamSpec("P")


class Blocking(Generic[A]):
    def __init__(self, wrapped: A) -> None:
        self._async = wrapped


def complete(coroutine: Coroutine[Any, Any, T]) -> T:
    # An event loop in this thread must not adopt our async generators: it would close them at
    # its own end, under an iterator that is still in use.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, None)
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        sys.set_asyncgen_hooks(*hooks)
    coroutine.close()
    raise RuntimeError("A method of the client awaited something other than its transport.")


def blocking(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Blocking[A], P], T]:
    @wraps(method)
    def call(self: Blocking[A], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return complete(method(self._async, *args, **kwargs))

    return call


def blocking_iterator(
    method: Callable[Concatenate[A, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Blocking[A], P], Generator[T, None, None]]:
    @wraps(method)
    def iterate(
        self: Blocking[A], /, *args: P.args, **kwargs: P.kwargs
    ) -> Generator[T, None, None]:
        items = method(self._async, *args, **kwargs)

        async def advance() -> T:  # so that `items` is first touched inside `complete`
            return await anext(items)

        try:
            while True:
                yield complete(advance())
        except StopAsyncIteration:
            return
        finally:
            complete(items.aclose())

    return iterate
