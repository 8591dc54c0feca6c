"""Turns what Pydantic AI or an SDK raises into a `ModelError`."""

import json

import httpx2
from pydantic_ai import exceptions as ai

from highway_engine.core.errors import EngineError
from highway_engine.llm.errors import (
    BadReply,
    FilesUnsupported,
    ModelError,
    ModelRefused,
    ModelUnavailable,
    OutOfTokens,
    RequestRejected,
)
from highway_engine.llm.providers import failures
from highway_engine.llm.providers.endpoint import Endpoint


def translated(endpoint: Endpoint, error: Exception, timeout: int) -> EngineError:
    cause: BaseException | None = error
    while cause:  # an SDK wraps whatever the transport raises
        if isinstance(cause, EngineError):
            return cause
        if isinstance(cause, httpx2.InvalidURL | httpx2.TransportError | UnicodeEncodeError):
            return failures.connection_error(endpoint, cause, timeout)
        cause = cause.__cause__

    message = _describe(endpoint, error)
    match error:
        case ai.ModelContextWindowExceededError():
            return failures.overflow(message)
        case ai.ModelQuotaExceededError():
            return ModelError(message)
        case ai.ModelFeatureUnsupportedError(feature="function_tools"):
            return failures.no_tools(message)
        case ai.ModelFeatureUnsupportedError(feature=feature) if feature.endswith("_input"):
            return FilesUnsupported(message)
        case ai.ModelUnavailableError():
            return ModelUnavailable(message, error.retry_after)
        case ai.ModelRateLimitError(in_stream=True):
            return ModelUnavailable(message, error.retry_after)
        case ai.ModelAPIError(in_stream=True) if failures.blames_the_request(
            error.provider_error_code
        ):
            return RequestRejected(message)
        case ai.ModelHTTPError() if error.status_code >= 300:
            failure = failures.http_error(
                endpoint, error.status_code, error.headers or {}, _as_text(error.body)
            )
            if isinstance(failure, ModelUnavailable) and failure.retry_after is None:
                failure.retry_after = error.retry_after  # Gemini's is in the body
            return failure
        case ai.ModelRequestRejectedError():
            return RequestRejected(message)
        case ai.ContentFilterError():
            return ModelRefused(message)
        case ai.OutputTokenLimitExceeded():
            return OutOfTokens(f"{message} Raise max_tokens.")
        case ai.ModelConnectionError() | ai.ModelRateLimitError() | ai.ModelEmptyResponseError():
            return ModelUnavailable(message, error.retry_after)
        case ai.UnexpectedModelBehavior():
            return BadReply(message)
        case ai.ModelAPIError():
            return ModelUnavailable(message, error.retry_after, may_be_the_request=True)
        case AttributeError() | KeyError() | TypeError() | ValueError() | AssertionError():
            return failures.malformed(endpoint, error)
    return RequestRejected(message)


def _describe(endpoint: Endpoint, error: Exception) -> str:
    if isinstance(error, ai.ModelHTTPError):
        return failures.answered(endpoint, error.status_code, _as_text(error.body))
    return f"The call to {endpoint} failed: {failures.error_text(endpoint, str(error))}."


def _as_text(body: object) -> str:
    return body if isinstance(body, str) else json.dumps(body or "", default=str)
