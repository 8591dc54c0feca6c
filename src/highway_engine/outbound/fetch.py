"""One HTTP request and its response, within limits on time, size and redirects."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from typing import Any, NamedTuple

import httpx2

from highway_engine.core.errors import EngineError, Interrupted, InvalidInput, LimitExceeded
from highway_engine.outbound.addresses import Blocked
from highway_engine.outbound.proxy import ProxyRefused
from highway_engine.outbound.transport import PUBLIC_ONLY, GuardedTransport
from highway_engine.settings import AllowedHosts

DEFAULT_TIMEOUT = 30.0
MAX_RESPONSE_BYTES = 8 * 2**20
MAX_REDIRECTS = 5

_DEFAULT_HEADERS = {"accept": "*/*", "accept-encoding": "gzip", "user-agent": "highway-engine"}
_BODY_HEADERS = ("content-encoding", "content-length", "content-type", "transfer-encoding")


class Unreachable(EngineError):
    """Nothing was sent, so trying again is always safe."""

    code = "unreachable"
    retryable = True


class ResponseStatus(NamedTuple):
    """The `details` of an error that happened after the response's status had arrived."""

    status: int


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
    allowed_hosts: AllowedHosts = PUBLIC_ONLY,
    headers: Mapping[str, str] | None = None,
    content: bytes | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    max_bytes: int | Callable[[httpx2.Headers], int] = MAX_RESPONSE_BYTES,
    head_only: bool = False,
) -> httpx2.Response:
    """The response, whatever its status. Raises Interrupted if a request was sent and got none.

    `head_only` gives the first status and headers: it follows no redirect and reads no body.
    """
    exchange = Exchange(method, url, headers or {}, content, allowed_hosts)
    with exchange.translating_errors(timeout):
        try:
            async with asyncio.timeout(timeout):
                response = await exchange.begin(follow_redirects=not head_only)
                limit = max_bytes(response.headers) if callable(max_bytes) else max_bytes
                body = BytesIO()  # which, unlike a join, never holds a large file twice
                if not head_only:
                    async for part in exchange.body(limit):
                        body.write(part)
        finally:
            await exchange.close()
    return httpx2.Response(
        response.status_code,
        headers=decoded_headers(response),
        content=body.getvalue(),
        request=response.request,
    )


def decoded_headers(response: httpx2.Response) -> httpx2.Headers:
    """The headers that go with what `Exchange.body` gives, which is already decompressed."""
    headers = response.headers.copy()
    headers.pop("content-encoding", None)
    return headers


class Exchange:
    """One request, for a caller that streams the response and applies its own time-out.

    It reuses no connection. The server might have closed a pooled one, and that failure looks the
    same as a request that arrived and got no response.
    """

    _response: httpx2.Response

    def __init__(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        content: bytes | None,
        allowed_hosts: AllowedHosts,
    ) -> None:
        self._request = _first_request(method, parse_url(url), headers, content)
        # No httpx client: it would log each URL, and a URL can hold a secret.
        self._transport = GuardedTransport(allowed_hosts)
        self._sent = False
        self._status: ResponseStatus | None = None

    async def begin(self, *, follow_redirects: bool = True) -> httpx2.Response:
        """Send the request, and give the response before its body is read."""
        for _ in range(MAX_REDIRECTS + 1):
            self._request.extensions["trace"] = self._trace
            response = self._response = await self._transport.handle_async_request(self._request)
            response.request, self._status = self._request, ResponseStatus(response.status_code)
            following = _redirected(self._request, response) if follow_redirects else None
            if following is None:
                return response
            await response.aclose()
            self._request = following
        raise LimitExceeded(
            f"The request was redirected more than {MAX_REDIRECTS} times.",
            details=self._status,
        )

    async def body(self, max_bytes: int = MAX_RESPONSE_BYTES) -> AsyncIterator[bytes]:
        size = 0
        async for part in self._response.aiter_bytes():
            size += len(part)
            if size > max_bytes:
                raise LimitExceeded(
                    f"{self._request.url.host} answered with status {self._response.status_code}, "
                    f"but its answer is over the limit of {max_bytes:,} bytes.",
                    details=self._status,
                )
            yield part

    async def close(self) -> None:
        await self._transport.aclose()

    @contextmanager
    def translating_errors(self, timeout: float) -> Iterator[None]:
        """Turns a failure into an error that says whether the request can have taken effect."""
        try:
            yield
        except (Blocked, ProxyRefused) as error:
            if self._sent:
                raise type(error)(
                    f"The request was delivered, and answered with a redirect. {error}",
                    details=self._status,
                ) from None
            raise
        except httpx2.LocalProtocolError:
            raise InvalidInput("The request's method or headers are not valid in HTTP.") from None
        except (TimeoutError, httpx2.RequestError) as error:
            reason = f"{timeout:g} s passed" if isinstance(error, TimeoutError) else str(error)
            reason, host = reason.rstrip(".") or "the connection broke", self._request.url.host
            if self._sent:
                raise Interrupted(
                    f"No whole answer came from {host} ({reason}). "
                    "The request may or may not have taken effect.",
                    details=self._status if isinstance(error, httpx2.DecodingError) else None,
                ) from None
            raise Unreachable(f"Could not connect to {host} ({reason}).") from None

    async def _trace(self, event: str, info: Any) -> None:
        self._sent |= event.endswith("send_request_headers.started")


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
    """The request that a redirect asks for, or None if this response is final."""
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
    if not _is_same_origin_or_upgrade(request.url, url):
        # Any header of the caller's may be a credential, and so may the body.
        if content:
            return None
        headers = httpx2.Headers(_DEFAULT_HEADERS)
    return httpx2.Request(method, url, headers=headers, content=content)


def _is_same_origin_or_upgrade(old: httpx2.URL, new: httpx2.URL) -> bool:
    upgraded = new.scheme == "https" and new.port is None
    return (old.host, old.port) == (new.host, new.port) and (old.scheme == new.scheme or upgraded)
