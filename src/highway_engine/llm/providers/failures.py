"""Turns a provider's error into the `ModelError` that tells the caller what to do next."""

import re
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from highway_engine.core.retry_after import retry_after
from highway_engine.core.values import Json, decode
from highway_engine.llm.errors import (
    ContextOverflow,
    ModelError,
    ModelRefused,
    ModelUnavailable,
    ToolsUnsupported,
)
from highway_engine.llm.providers.endpoint import Endpoint

MAX_RETRY_AFTER = 300.0
_MIN_KEY_LENGTH = 8  # a shorter key is a placeholder, such as "ollama", and is not hidden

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

# The engine enforces a tool choice and a schema itself, and the rest do not affect the answer.
_OPTIONAL_FIELDS = re.compile(
    r"\b(tool_choice|response_format|stream_options|cache_control|reasoning_effort|signature)\b"
)
# The caller sets these, so they are dropped only if unsupported. A wrong value is an error.
_CALLER_FIELDS = re.compile(r"\b(temperature|max_tokens)\b")
_UNSUPPORTED = re.compile(r"unsupported|not support|only .{0,20}is allowed", re.I)


class FieldRefused(ModelError):
    """The server rejected optional fields, so the request can be sent again without them."""

    def __init__(self, message: str, fields: frozenset[str]) -> None:
        super().__init__(message)
        self.fields = fields


def http_error(
    endpoint: Endpoint, status: int, headers: Mapping[str, str], body: str
) -> ModelError:
    if status == 401 or (status == 403 and not endpoint.key):  # the body may quote part of the key
        problem = "refused the key" if endpoint.key else "wants a key"
        return ModelError(
            f"{endpoint.label} {problem} (HTTP {status}). Check {endpoint.key_source}."
        )

    message = f"{endpoint.label} answered HTTP {status}: {_error_text(endpoint, _error_in(body))}."
    if status == 404:
        pull = f"Run `ollama pull {endpoint.model}`, or check"
        return ModelError(
            f"{message} {pull if endpoint.provider == 'ollama' else 'Check'} the model name "
            f"'{endpoint.model}' and the server's URL."
        )
    if status == 400 and _FILTERED.search(body):
        return ModelRefused(message)
    if _NO_TOOLS.search(body):
        return ToolsUnsupported(f"{message} Use another model, or allow guided tool calling.")
    # A 429 that says "too large" means that this request alone exceeds the limit per minute.
    too_long = "too large" in body if status == 429 else _TOO_LONG.search(body)
    if too_long or status == 413:
        return ContextOverflow(f"{message} Send less, or correct context_tokens.")
    if status in (400, 422) and (fields := _rejected_fields(body)):
        return FieldRefused(message, fields)

    transient = status in (408, 409, 429) or status >= 500
    advice = headers.get("x-should-retry")
    if advice == "false" or _NO_CREDIT.search(body) or not (transient or advice == "true"):
        return ModelError(message)
    asked = _PAUSE_IN_BODY.search(body)
    pause = float(asked[1]) if asked else retry_after(headers)
    if pause is not None and pause > MAX_RETRY_AFTER:
        return ModelError(f"{message} It asks for a pause of {pause:.0f} s; try again then.")
    return ModelUnavailable(message, pause)


def error_in_stream(endpoint: Endpoint, error: Json) -> ModelError:
    message = f"{endpoint.label} failed while answering: {_error_text(endpoint, error)}."
    return ContextOverflow(message) if _TOO_LONG.search(message) else ModelUnavailable(message)


def _rejected_fields(body: str) -> frozenset[str]:
    fields = _OPTIONAL_FIELDS.findall(body)
    if "`thinking`" in body or "thinking block" in body:
        fields.append("signature")
    if _UNSUPPORTED.search(body):
        fields += _CALLER_FIELDS.findall(body)
    return frozenset(fields)


def _error_in(body: str) -> Json:
    with suppress(msgspec.DecodeError, RecursionError):
        match decode(body):
            case {"error": error} | [{"error": error}]:
                return error
    return body.strip() or "no reason given"


def _error_text(endpoint: Endpoint, error: Json) -> str:
    message = str(error.get("message", error) if isinstance(error, dict) else error)
    if endpoint.key and len(endpoint.key) >= _MIN_KEY_LENGTH:
        message = message.replace(endpoint.key, "[secret]")
    return message[:300].rstrip(".")
