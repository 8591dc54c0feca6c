"""What a provider's error means for the caller: wait, shorten, adapt, guide or give up."""

import re
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from highway_engine.core.pauses import retry_after
from highway_engine.core.values import Json, decode
from highway_engine.llm.endpoints import Endpoint
from highway_engine.llm.errors import (
    ContextOverflow,
    FieldRefused,
    ModelError,
    ModelRefused,
    ModelUnavailable,
    ToolsUnsupported,
)

MAX_RETRY_AFTER = 300.0
_SHORTEST_KEY = 8  # servers that need none are given a word such as "ollama"

_TOO_LONG = re.compile(
    r"context.(length|size|window|limit)|(prompt|input) is too long|request.too.large"
    r"|(sequence|maximum prompt|range of input) length|input token count .{0,20}exceeds",
    re.I,
)
_NO_TOOLS = re.compile(
    r"not support (tool|function)s?\b|tools? .{0,20}not supported|enable-auto-tool-choice|--jinja",
    re.I,
)
_FILTERED = re.compile(r'"code":\s*"(content_filter|content_policy_violation)"')
_NO_CREDIT = re.compile(r"insufficient_quota|credit_balance|spend_limit")
_PAUSE_IN_BODY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')  # Gemini sends no header

# The engine enforces a choice of tool and a schema itself, and the others change no meaning.
_DISPENSABLE = re.compile(
    r"\b(tool_choice|response_format|stream_options|cache_control|reasoning_effort|signature)\b"
)
# These two are the caller's, who must hear of it if only the value is wrong.
_CALLERS = re.compile(r"\b(temperature|max_tokens)\b")
_UNSUPPORTED = re.compile(r"unsupported|not support|only .{0,20}is allowed", re.I)


def refusal(endpoint: Endpoint, status: int, headers: Mapping[str, str], body: str) -> ModelError:
    if status == 401 or (status == 403 and not endpoint.key):  # the body may quote part of the key
        source = "api_key" if endpoint.tenant_chosen else endpoint.settings.key_variable
        problem = "refused the key" if endpoint.key else "wants a key"
        return ModelError(f"{endpoint.label} {problem} (HTTP {status}). Check {source}.")

    said = f"{endpoint.label} answered HTTP {status}: {_words(endpoint, _error_in(body))}."
    if status == 404:
        pull = f"Run `ollama pull {endpoint.model}`, or check"
        return ModelError(
            f"{said} {pull if endpoint.provider == 'ollama' else 'Check'} the model name "
            f"'{endpoint.model}' and the server's URL."
        )
    if status == 400 and _FILTERED.search(body):
        return ModelRefused(said)
    if _NO_TOOLS.search(body):
        return ToolsUnsupported(f"{said} Use another model, or allow guided tool calling.")
    # A 429 that says "too large" is for one request above a whole minute's allowance.
    too_long = "too large" in body if status == 429 else _TOO_LONG.search(body)
    if too_long or status == 413:
        return ContextOverflow(f"{said} Send less, or correct context_tokens.")
    if status in (400, 422) and (fields := _refused_fields(body)):
        return FieldRefused(said, fields)

    transient = status in (408, 409, 429) or status >= 500
    advice = headers.get("x-should-retry")
    if advice == "false" or _NO_CREDIT.search(body) or not (transient or advice == "true"):
        return ModelError(said)
    asked = _PAUSE_IN_BODY.search(body)
    pause = float(asked[1]) if asked else retry_after(headers)
    if pause is not None and pause > MAX_RETRY_AFTER:
        return ModelError(f"{said} It asks for a pause of {pause:.0f} s; try again then.")
    return ModelUnavailable(said, pause)


def failure_in_stream(endpoint: Endpoint, error: Json) -> ModelError:
    said = f"{endpoint.label} failed while answering: {_words(endpoint, error)}."
    return ContextOverflow(said) if _TOO_LONG.search(said) else ModelUnavailable(said)


def unreachable(endpoint: Endpoint, error: Exception) -> ModelUnavailable:
    source = "base_url" if endpoint.tenant_chosen else endpoint.settings.url_variable
    remedy = {
        "ollama": f"Start it with `ollama serve`, or correct {source}.",
        "local": "The next call starts it again.",
    }.get(endpoint.provider, f"Check that it is running, and that {source} is right.")
    cause = str(error) or type(error).__name__
    return ModelUnavailable(f"{endpoint.label} cannot be reached ({cause}). {remedy}")


def _refused_fields(body: str) -> frozenset[str]:
    fields = _DISPENSABLE.findall(body)
    if "`thinking`" in body or "thinking block" in body:
        fields.append("signature")
    if _UNSUPPORTED.search(body):
        fields += _CALLERS.findall(body)
    return frozenset(fields)


def _error_in(body: str) -> Json:
    with suppress(msgspec.DecodeError, RecursionError):
        match decode(body):
            case {"error": error} | [{"error": error}]:
                return error
    return body.strip() or "no reason given"


def _words(endpoint: Endpoint, error: Json) -> str:
    message = str(error.get("message", error) if isinstance(error, dict) else error)
    if endpoint.key and len(endpoint.key) >= _SHORTEST_KEY:
        message = message.replace(endpoint.key, "[secret]")
    return message[:300].rstrip(".")
