"""One request and its whole answer, within caps on time, size and redirects."""

import asyncio
from collections.abc import Mapping
from typing import Any

import httpx2

from highway_engine.core.errors import EngineError, Interrupted, InvalidInput, LimitExceeded
from highway_engine.outbound.addresses import Blocked
from highway_engine.outbound.transport import GuardedTransport

DEFAULT_TIMEOUT = 30.0
MAX_RESPONSE_BYTES = 8 * 2**20
MAX_REDIRECTS = 5

_DEFAULT_HEADERS = {"accept": "*/*", "accept-encoding": "gzip", "user-agent": "highway-engine"}
_BODY_HEADERS = ("content-encoding", "content-length", "content-type", "transfer-encoding")


class Unreachable(EngineError):
    """Nothing was sent, so trying again is always safe."""

    code = "unreachable"
    retryable = True


def parse_url(url: str) -> httpx2.URL:
    try:
        parsed = httpx2.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and 0 < (parsed.port or 80) < 2**16:
            return parsed
    except (httpx2.InvalidURL, UnicodeError):
        pass
    raise InvalidInput("The URL must be a whole http:// or https:// address.")


async def fetch(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    content: bytes | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    max_bytes: int = MAX_RESPONSE_BYTES,
    head_only: bool = False,
) -> httpx2.Response:
    """The answer, whatever its status. Raises Interrupted if the request left and none came.

    `head_only` gives the first status and headers: it follows no redirect and reads no body.

    Each call has connections of its own. A kept one might have been closed by the other side,
    and that cannot be told from a request that arrived and went unanswered.
    """
    request = _first_request(method, parse_url(url), headers or {}, content)
    sent = False

    async def trace(event: str, info: Any) -> None:
        nonlocal sent
        sent = sent or event.endswith("send_request_headers.started")

    try:
        # No httpx client: it would log each URL, and a URL can hold a secret.
        async with asyncio.timeout(timeout), GuardedTransport() as transport:
            for _ in range(MAX_REDIRECTS + 1):
                request.extensions["trace"] = trace
                response = await transport.handle_async_request(request)
                if head_only:
                    await response.aclose()
                    response.request = request
                    return response
                following = _redirected(request, response)
                if following is None:
                    return await _read(request, response, max_bytes)
                await response.aclose()
                request = following
    except Blocked as error:
        if sent:
            raise Blocked(
                f"The request was delivered, and answered with a redirect. {error}"
            ) from None
        raise
    except httpx2.LocalProtocolError:
        raise InvalidInput("The request's method or headers are not valid in HTTP.") from None
    except (TimeoutError, httpx2.RequestError) as error:
        reason = f"{timeout:g} s passed" if isinstance(error, TimeoutError) else str(error)
        reason = reason.rstrip(".") or "the connection broke"
        if sent:
            raise Interrupted(
                f"No whole answer came from {request.url.host} ({reason}). "
                "The request may or may not have taken effect."
            ) from None
        raise Unreachable(f"Could not connect to {request.url.host} ({reason}).") from None
    raise LimitExceeded(f"The request was redirected more than {MAX_REDIRECTS} times.")


def _first_request(
    method: str, url: httpx2.URL, headers: Mapping[str, str], content: bytes | None
) -> httpx2.Request:
    merged = httpx2.Headers(_DEFAULT_HEADERS, encoding="utf-8")
    for name, value in headers.items():
        if not (name + value).isprintable():
            raise InvalidInput(f"Header {name!r} cannot hold line breaks or control characters.")
        merged[name] = value.strip()
    request = httpx2.Request(method, url, headers=merged, content=content)
    if url.userinfo:
        return next(httpx2.BasicAuth(url.username, url.password).auth_flow(request))
    return request


def _redirected(request: httpx2.Request, response: httpx2.Response) -> httpx2.Request | None:
    """The request that a redirect asks for, or None if this response is the answer."""
    if not response.has_redirect_location:
        return None
    try:
        url = parse_url(str(request.url.join(response.headers["location"])))
    except (InvalidInput, httpx2.InvalidURL, ValueError):
        return None
    method, content, headers = request.method, request.content, request.headers.copy()
    del headers["host"]
    status = response.status_code
    if (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST"):
        method, content = "GET", b""
        for name in _BODY_HEADERS:
            headers.pop(name, None)
    if not _same_party(request.url, url):
        # Any header of the caller's may be a credential, and so may the body.
        if content:
            return None
        headers = httpx2.Headers(_DEFAULT_HEADERS)
    return httpx2.Request(method, url, headers=headers, content=content)


def _same_party(old: httpx2.URL, new: httpx2.URL) -> bool:
    upgraded = new.scheme == "https" and new.port is None
    return (old.host, old.port) == (new.host, new.port) and (old.scheme == new.scheme or upgraded)


async def _read(
    request: httpx2.Request, response: httpx2.Response, max_bytes: int
) -> httpx2.Response:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > max_bytes:
            raise LimitExceeded(
                f"{request.url.host} answered with status {response.status_code}, "
                f"but its answer is over the limit of {max_bytes:,} bytes."
            )
    response.headers.pop("content-encoding", None)  # decoded already
    return httpx2.Response(
        response.status_code, headers=response.headers, content=bytes(body), request=request
    )
