"""Turns what a framework's model raises into the `ModelError` that says what happens next."""

import re
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from highway_engine.agents.rejections import PROBE
from highway_engine.core.errors import causes
from highway_engine.llm import ModelRequest, Reply
from highway_engine.llm.errors import ContextOverflow, ModelError, ModelUnavailable, RequestRejected
from highway_engine.llm.metering import record_usage
from highway_engine.llm.providers.failures import TOO_LONG

_NO_CONNECTION = re.compile(r"Connect|Timeout|TransportError")

Probe: TypeAlias = Callable[[str, ModelRequest], Awaitable[Reply]]
"""Makes a model call again with its settings and tools, but with this text as its only message."""


async def diagnosed(model: str, error: Exception, probe: Probe) -> ModelError:
    """A rejection is put down to the messages only if the model accepts another message."""
    failure = _as_model_error(model, error)
    if isinstance(failure, RequestRejected):
        try:
            reply = await probe(PROBE.content, ModelRequest([PROBE]))
        except Exception as second:
            again = _as_model_error(model, second)
            return again if again.retryable else ModelError(str(failure))
        await record_usage(model, reply.usage)
    return failure


def _as_model_error(model: str, error: Exception) -> ModelError:
    """The SDKs have no error class in common, but they agree on `status_code`, and on names."""
    status = getattr(error, "status_code", None)
    if status == 401:  # its text may quote part of the key
        return ModelError(f"{model} refused the key (HTTP 401).")
    message = f"The call to {model} failed with {type(error).__name__}: {error}"
    if status in (408, 429) or (isinstance(status, int) and status >= 500):
        return (ModelError if "insufficient_quota" in message else ModelUnavailable)(message)
    if TOO_LONG.search(message):
        return ContextOverflow(message)
    if status in (400, 403, 413, 422):
        return RequestRejected(message)
    kinds = (kind.__name__ for cause in causes(error) for kind in type(cause).__mro__)
    return (ModelUnavailable if any(map(_NO_CONNECTION.search, kinds)) else ModelError)(message)
