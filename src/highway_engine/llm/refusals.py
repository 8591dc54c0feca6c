"""What a provider's error means for the caller: wait, shorten, guide or give up."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import msgspec

from highway_engine.core.values import Json, decode
from highway_engine.llm.endpoints import Endpoint
from highway_engine.llm.errors import (
    ContextOverflow,
    ModelError,
    ModelUnavailable,
    ToolsUnsupported,
)

MAX_RETRY_AFTER = 300.0

_TOO_LONG = re.compile(
    r"context.(length|size|window)|prompt is too long|request_too_large|sequence length", re.I
)
_NO_TOOLS = re.compile(
    r"not support (tool|function)|tools? .{0,20}not supported|enable-auto-tool-choice|--jinja", re.I
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit_balance|spend_limit")


def refusal(endpoint: Endpoint, status: int, headers: Mapping[str, str], body: str) -> ModelError:
    settings = endpoint.settings
    if status in (401, 403):  # the body is left out, since it may quote the key
        source = "api_key" if endpoint.tenant_chosen else settings.key_variable
        problem = "refused the key" if endpoint.key else "wants a key"
        return ModelError(f"{endpoint.label} {problem} (HTTP {status}). Check {source}.")

    said = f"{endpoint.label} answered HTTP {status}: {_explanation(body)}."
    if status == 404:
        pull = f"Run `ollama pull {endpoint.model}`, or check"
        return ModelError(
            f"{said} {pull if endpoint.provider == 'ollama' else 'Check'} the model name "
            f"'{endpoint.model}' and the server's URL."
        )
    if _NO_TOOLS.search(body):
        return ToolsUnsupported(f"{said} Use another model, or allow guided tool calling.")
    if status != 429 and _TOO_LONG.search(body):
        return ContextOverflow(f"{said} Send less, or correct context_tokens.")

    transient = status in (408, 409, 429) or status >= 500
    advice = headers.get("x-should-retry")
    if advice == "false" or _NO_CREDIT.search(body) or not (transient or advice == "true"):
        return ModelError(said)
    pause = _retry_after(headers)
    if pause is not None and pause > MAX_RETRY_AFTER:
        return ModelError(f"{said} It asks for a pause of {pause:.0f} s; try again then.")
    return ModelUnavailable(said, pause)


def failure_in_stream(endpoint: Endpoint, error: Json) -> ModelError:
    said = f"{endpoint.label} failed while answering: {_message_of(error)}."
    return ContextOverflow(said) if _TOO_LONG.search(said) else ModelUnavailable(said)


def unreachable(endpoint: Endpoint, error: Exception) -> ModelUnavailable:
    source = "base_url" if endpoint.tenant_chosen else endpoint.settings.url_variable
    remedy = {
        "ollama": f"Start it with `ollama serve`, or correct {source}.",
        "local": "The next call starts it again.",
    }.get(endpoint.provider, f"Check that it is running, and that {source} is right.")
    cause = str(error) or type(error).__name__
    return ModelUnavailable(f"{endpoint.label} cannot be reached ({cause}). {remedy}")


def _explanation(body: str) -> str:
    with suppress(msgspec.DecodeError, KeyError, TypeError):
        return _message_of(decode(body)["error"])
    return _message_of(body.strip() or "no reason given")


def _message_of(error: Json) -> str:
    message = error.get("message", error) if isinstance(error, dict) else error
    return str(message)[:300].rstrip(".")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, TypeError):
        until = parsedate_to_datetime(headers["retry-after"])
        return max(0.0, (until - datetime.now(UTC)).total_seconds())
    return None
