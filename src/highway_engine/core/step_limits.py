"""Limits on the concurrency and rate of a step, and which steps count against the same one."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID, uuid5

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.flow import Limit, check_limits
from highway_engine.core.runs import RunInfo

_BUCKETS = UUID("5f3b8c1e-27d4-4a69-b0c3-9e8d7a6f5026")


class Bucket(msgspec.Struct, frozen=True):
    """A limit as it applies to one call. The calls that count against it have the same `id`."""

    limit: Limit
    id: UUID


class StepLimits(msgspec.Struct, frozen=True):
    concurrency: Bucket | None
    rate: Bucket | None


def bucket_of(
    limit: Limit | None, inputs: dict[str, Any], run: RunInfo, *subject: str, is_shared: bool
) -> Bucket | None:
    """`subject` names what is limited.

    The operator's code has limits that all tenants share. But a key's values are one tenant's.
    """
    if limit is None:
        return None
    owner = None if is_shared and limit.key is None else run.tenant_id
    value = run.key_value(limit.key, inputs)
    name = owner, subject, limit.count, float(limit.per or 0), limit.key, value
    return Bucket(limit, uuid5(_BUCKETS, ascii(name)))


def limits_of_step(
    name: str,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    run: RunInfo,
    concurrency: Limit | Bucket | None,
    rate: Limit | Bucket | None,
) -> StepLimits:
    """A `Limit` holds for all steps that call the function, whatever their names."""
    if isinstance(concurrency, Bucket | None) and isinstance(rate, Bucket | None):
        return StepLimits(concurrency, rate)
    assert not isinstance(concurrency, Bucket)
    assert not isinstance(rate, Bucket)
    has_key = any(getattr(limit, "key", None) for limit in (concurrency, rate))
    inputs = _arguments(name, function, args) if has_key else {}
    check_limits(f"step '{name}'", concurrency, rate, inputs)
    bucket = partial(bucket_of, is_shared=True)
    subject = inputs, run, "function", _function_path(function)
    return StepLimits(bucket(concurrency, *subject), bucket(rate, *subject))


def _function_path(function: Callable[..., Any]) -> str:
    """The same in every process."""
    while isinstance(function, partial):
        function = function.func
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}.{named.__qualname__}"


def _arguments(name: str, function: Callable[..., Any], args: tuple[Any, ...]) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    while isinstance(function, partial):
        args, keywords = (*function.args, *args), function.keywords | keywords
        function = function.func
    try:
        bound = inspect.signature(function).bind(*args, **keywords)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"The arguments of step '{name}' do not fit: {error}.") from None
    bound.apply_defaults()
    return bound.arguments | keywords
