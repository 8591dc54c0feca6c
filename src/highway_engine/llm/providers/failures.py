"""Turns a server's error into the `ModelError` that tells the caller what to do next.

The phrases here are only short cuts. An agent recovers from a rejection in any other words by
trying smaller requests.
"""

import re
import ssl
from collections.abc import Mapping
from contextlib import suppress

import httpx2
import msgspec

from highway_engine.core.errors import causes
from highway_engine.core.retry_after import retry_after
from highway_engine.core.values import Json, decode
from highway_engine.llm.errors import (
    BadReply,
    ContextOverflow,
    ModelError,
    ModelRefused,
    ModelUnavailable,
    RequestRejected,
    ToolsUnsupported,
)
from highway_engine.llm.providers.connections import THIS_HOST
from highway_engine.llm.providers.endpoint import Endpoint

_MIN_KEY_LENGTH = 8  # a shorter key is a placeholder, such as "ollama", and is not hidden

TOO_LONG = re.compile(r"context.(length|size|window|limit)|request.too.large", re.I)
_NO_TOOLS = re.compile(
    r"not support (tool|function)s?\b|tools? .{0,20}not supported|enable-auto-tool-choice|--jinja",
    re.I,
)
_FILTERED = re.compile(r'"code":\s*"(content_filter|content_policy_violation)"')
_SERVERS_FAULT = re.compile(
    "server|service|internal|overload|unavailable|time|rate|throttl|busy|error$", re.I
)
_NO_CREDIT = re.compile(r"insufficient_quota")

# The engine enforces a tool choice and a schema itself, and the rest do not affect the answer.
_OPTIONAL_FIELDS = re.compile(
    r"\b(tool_choice|response_format|stream_options|chat_template_kwargs|reasoning_content)\b"
)
# The caller sets these, so they are dropped only if unsupported. A wrong value is an error.
_CALLER_FIELDS = re.compile(
    r"\b(temperature|max_tokens|reasoning_effort|think|thinking|reasoning)\b"
)
_UNSUPPORTED = re.compile(r"unsupported|not support|not permitted|only .{0,20}is allowed", re.I)


class FieldRefused(RequestRejected):
    """The server rejected optional fields, so the request can be sent again without them."""

    def __init__(self, message: str, fields: frozenset[str]) -> None:
        super().__init__(message)
        self.fields = fields


def http_error(
    endpoint: Endpoint, status: int, headers: Mapping[str, str], body: str
) -> ModelError:
    if status == 401:  # the body may quote part of the key
        problem = "refused the key" if endpoint.key else "wants a key"
        return ModelError(f"{endpoint.label} {problem} (HTTP 401). Check {endpoint.key_source}.")

    message = answered(endpoint, status, body)
    if status == 404:
        pull = f"Run `ollama pull {endpoint.model}`, or check"
        return ModelError(
            f"{message} {pull if endpoint.provider == 'ollama' else 'Check'} the model name "
            f"'{endpoint.model}' and the server's URL."
        )
    if status == 400 and _FILTERED.search(body):
        return ModelRefused(message)
    if _NO_TOOLS.search(body):
        return no_tools(message)
    # A 429 that says "too large" means that this request alone exceeds the limit per minute.
    too_long = "too large" in body if status == 429 else TOO_LONG.search(body)
    if too_long or status == 413:
        return overflow(message)
    if status in (400, 422) and (fields := _rejected_fields(body)):
        return FieldRefused(message, fields)
    if status == 402 or _NO_CREDIT.search(body):
        return ModelError(message)

    transient = status in (408, 409, 429) or status >= 500
    advice = headers.get("x-should-retry")
    if advice == "true" or (transient and advice != "false"):
        return ModelUnavailable(
            message, retry_after(headers), may_be_the_request=status in (500, 502)
        )
    if status == 403:  # for the key, or for what the messages say
        message += f" If every request is refused, check {endpoint.key_source}."
    return RequestRejected(message)


def answered(endpoint: Endpoint, status: int, body: str) -> str:
    return f"{endpoint.label} answered HTTP {status}: {error_text(endpoint, _error_in(body))}."


def no_tools(message: str) -> ToolsUnsupported:
    return ToolsUnsupported(f"{message} Use another model, or allow guided tool calling.")


def overflow(message: str) -> ContextOverflow:
    return ContextOverflow(f"{message} Send less, or correct context_tokens.")


def error_in_stream(endpoint: Endpoint, error: Json) -> ModelError:
    """An error after HTTP 200. Some servers give the status that it would have had."""
    message = f"{endpoint.label} failed while answering: {error_text(endpoint, error)}."
    if TOO_LONG.search(message):
        return overflow(message)
    match error:
        case {"code": code} if blames_the_request(code):
            return RequestRejected(message)
        case {"type": "invalid_request_error"}:
            return RequestRejected(message)
    return ModelUnavailable(message, may_be_the_request=True)


def blames_the_request(code: Json) -> bool:
    """For an error inside a stream. Servers name their own faults with few words."""
    if isinstance(code, str) and code and not code.isdigit():
        return not _SERVERS_FAULT.search(code)
    return str(code) in ("400", "403", "413", "422")


def connection_error(endpoint: Endpoint, error: Exception, timeout: int) -> ModelError:
    """`error` is httpx's."""
    match error:
        case httpx2.InvalidURL() | httpx2.UnsupportedProtocol():
            return ModelError(f"The URL for {endpoint} must look like https://HOST/PATH.")
        case httpx2.LocalProtocolError() | UnicodeEncodeError():  # their messages quote the key
            return ModelError(f"The key for {endpoint} has characters that no key has.")
        case httpx2.ConnectError() | httpx2.ConnectTimeout() | httpx2.ProxyError():
            cause = str(error) or type(error).__name__
            problem = f"{endpoint.label} cannot be reached ({cause})."
            if any(isinstance(each, ssl.SSLCertVerificationError) for each in causes(error)):
                return ModelError(f"{problem} SSL_CERT_FILE can name the authority to trust.")
            return ModelUnavailable(
                f"{problem} {endpoint.remedy_if_unreachable}",
                is_not_running=endpoint.host in THIS_HOST and endpoint.provider != "local",
            )
        case httpx2.TimeoutException():
            return ModelUnavailable(
                f"{endpoint.label} sent nothing for {timeout} s. "
                "If it is only slow, raise HWE_MODEL_TIMEOUT."
            )
    problem = f"{endpoint.label} dropped the connection mid-reply."
    return ModelUnavailable(problem, may_be_the_request=True)


def cut_off(endpoint: Endpoint) -> ModelUnavailable:
    problem = f"{endpoint.label} closed the stream before the reply was complete."
    return ModelUnavailable(problem, may_be_the_request=True)


def malformed(endpoint: Endpoint, error: Exception) -> BadReply:
    return BadReply(f"{endpoint.label} sent a malformed reply: {error_text(endpoint, str(error))}.")


def error_text(endpoint: Endpoint, error: Json) -> str:
    message = str(error.get("message", error) if isinstance(error, dict) else error)
    if endpoint.key and len(endpoint.key) >= _MIN_KEY_LENGTH:
        message = message.replace(endpoint.key, "[secret]")
    return message[:300].rstrip(".")


def _rejected_fields(body: str) -> frozenset[str]:
    fields = _OPTIONAL_FIELDS.findall(body)
    if _UNSUPPORTED.search(body):
        fields += _CALLER_FIELDS.findall(body)
    return frozenset(fields)


def _error_in(body: str) -> Json:
    with suppress(msgspec.DecodeError, RecursionError):
        match decode(body):
            case {"error": error} | [{"error": error}] | {"Error": {"Message": error}}:
                return error
            case {"message": str(error)}:
                return error
    return body.strip() or "no reason given"
