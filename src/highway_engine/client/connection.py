"""HTTP for the client: the response envelope, and retries while a server restarts."""

import os
import random
import re
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from math import inf
from urllib.parse import quote
from uuid import uuid4

import httpx2

from highway_engine.client.errors import WaitTimeout, error_from
from highway_engine.client.transports import Transport
from highway_engine.core.codecs import refuse_masked
from highway_engine.core.errors import EngineError, InvalidInput, Unauthenticated, Unavailable
from highway_engine.core.retry_after import retry_after
from highway_engine.core.values import Json, JsonObject, decode, encode

_PREFIX = "/api/v1"
_DEFAULT_URL = f"http://127.0.0.1:7822{_PREFIX}"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_TRANSIENT_STATUSES = (429, 502, 503, 504)
_READ_TIMEOUT_SECONDS = 40.0  # more than two of a stream's heartbeats
_CONNECT_SECONDS = 5.0
_FIRST_CONTACT_SECONDS = 1.0
_GET_A_TOKEN = "`hwe demo` prints one, and `hwe rbac generate-token` makes one."


def path(*segments: str) -> str:
    """A path in which each argument stays one segment, whatever it holds."""
    for segment in segments:
        if segment in ("", ".", ".."):
            raise InvalidInput(f"{segment!r} is not a valid id or name.")
    return "".join(f"/{quote(segment, safe='', errors='replace')}" for segment in segments)


def drop_none(**fields: Json) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}


class _Backoff:
    """Exponential backoff for one series of failures, which ends by raising the last error."""

    def __init__(self) -> None:
        self._began: float | None = None
        self._pause = 0.05

    def next_pause(self, error: EngineError, seconds: float, asked: float | None = None) -> float:
        self._began = self._began or time.monotonic()
        pause = max(asked or 0, self._pause * random.uniform(1, 2))
        if time.monotonic() + pause > self._began + seconds:
            raise error from None
        self._pause = min(self._pause * 2, 0.5)
        return pause


class Connection:
    def __init__(
        self, url: str | None, token: str | None, retry_seconds: float, transport: type[Transport]
    ) -> None:
        self.url = _base_url((url or os.environ.get("API_URL") or _DEFAULT_URL).strip())
        token = (token or os.environ.get("API_TOKEN", "")).strip()
        if not token:
            raise Unauthenticated(f"API_TOKEN is not set. {_GET_A_TOKEN}")
        if not re.fullmatch(r"[!-~]+", token):
            raise Unauthenticated(f"API_TOKEN does not hold a token. {_GET_A_TOKEN}")
        self._retry_seconds = retry_seconds
        self._connected = False
        self._transport = transport(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"},
            timeout=_timeout(0),
            limits=httpx2.Limits(max_connections=None),  # each open stream holds one
            trust_env=self.url.host not in _LOOPBACK,  # a proxy cannot reach this machine
        )

    async def close(self) -> None:
        await self._transport.close()

    async def request(
        self,
        method: str,
        route: str,
        body: JsonObject | None = None,
        *,
        query: JsonObject | None = None,
        key: str | None = None,
        wait: float = 0,
        applied: Callable[[EngineError], Awaitable[bool]] | None = None,
    ) -> Json:
        """The response's `data`. All attempts carry one idempotency key, so it takes effect once.

        Some requests can succeed only once, so a retry fails if the first response was lost.
        Given that error, `applied` says whether this is what happened. If so, the result is None.
        """
        request = self._transport.http.build_request(
            method,
            route,
            content=None if body is None else _json_of(body),
            params=query,
            headers=_headers(method, key),
            timeout=_timeout(wait),
        )
        return await self._send(request, _data_of, applied)

    async def upload(self, route: str, content: bytes, media_type: str, query: JsonObject) -> Json:
        headers = {"Content-Type": media_type}
        build = self._transport.http.build_request
        request = build("POST", route, content=content, params=query, headers=headers)
        return await self._send(request, _data_of)

    async def download(self, route: str) -> bytes:
        request = self._transport.http.build_request("GET", route)
        content: bytes = await self._send(request, lambda response: response.content)
        return content

    async def _send(
        self,
        request: httpx2.Request,
        read: Callable[[httpx2.Response], Json],
        applied: Callable[[EngineError], Awaitable[bool]] | None = None,
    ) -> Json:
        backoff, may_have_arrived = _Backoff(), False
        while True:
            try:
                response = await self._transport.send(request)
            except httpx2.TransportError as error:
                may_have_arrived |= not isinstance(error, httpx2.ConnectError)
                await self._retry_transport_error(backoff, error)
                continue
            self._connected = True
            if response.is_success:
                with suppress(ValueError, LookupError, TypeError):
                    return read(response)
            elif may_have_arrived and applied and await applied(error_from(response)):
                return None
            may_have_arrived |= response.is_server_error
            await self._retry_error_response(backoff, response)

    async def stream(
        self,
        route: str,
        position: JsonObject,
        query: JsonObject,
        deadline: float,
        body: JsonObject | None = None,
        key: str | None = None,
    ) -> AsyncGenerator[JsonObject, None]:
        """Each event after `position`, once, until the server closes the stream normally.

        `position` holds the query's `after` and `after_at`, and is updated with each event.
        With a `body` it is a POST, which cannot resume, and so ends if it breaks after an event.
        """
        method, content = ("GET", None) if body is None else ("POST", _json_of(body))
        build = partial(self._transport.http.build_request, method, route, content=content)
        backoff, headers = _Backoff(), _headers(method, key)
        while True:
            opened = None
            timeout = _timeout(min(_time_left(deadline) - _READ_TIMEOUT_SECONDS, 0))
            request = build(params=query | position, headers=headers, timeout=timeout)
            try:
                async with self._transport.stream(request) as (response, chunks):
                    self._connected = True
                    if not response.is_success:
                        await self._retry_error_response(backoff, response)
                        continue
                    opened = time.monotonic()
                    async with aclosing(_events_in(chunks, deadline)) as events:
                        async for event in events:
                            position.update(after=event["seq"], after_at=event["timestamp"])
                            yield event
                    return
            except httpx2.TransportError as error:
                if content and not position:  # no wait has begun, as nothing may be stored yet
                    deadline = max(deadline, time.monotonic() + _CONNECT_SECONDS)
                _time_left(deadline)
                if content and position:
                    return
                if opened and time.monotonic() - opened > 1:
                    backoff = _Backoff()  # it had worked, so this is a new series of failures
                await self._retry_transport_error(backoff, error)

    async def _retry_transport_error(self, backoff: _Backoff, cause: httpx2.TransportError) -> None:
        error = Unavailable(
            f"The API at {self.url} does not answer ({str(cause) or type(cause).__name__}). "
            "Start it with `hwe serve` or `hwe demo`, or correct API_URL."
        )
        # A server that has never answered is more likely a wrong address than a restart.
        self._connected |= not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        seconds = min(self._retry_seconds, inf if self._connected else _FIRST_CONTACT_SECONDS)
        await self._transport.sleep(backoff.next_pause(error, seconds))

    async def _retry_error_response(self, backoff: _Backoff, response: httpx2.Response) -> None:
        if response.status_code not in _TRANSIENT_STATUSES:
            raise error_from(response)
        asked = retry_after(response.headers)
        pause = backoff.next_pause(error_from(response), self._retry_seconds, asked)
        await self._transport.sleep(pause)


def _headers(method: str, key: str | None) -> dict[str, str]:
    headers = {"Content-Type": "application/json"}
    if method == "POST":
        headers["X-Idempotency-Key"] = quote(key, safe=":/@=+") if key else str(uuid4())
    return headers


def _data_of(response: httpx2.Response) -> Json:
    return decode(response.content)["data"]


async def _events_in(
    chunks: AsyncGenerator[bytes, None], deadline: float
) -> AsyncGenerator[JsonObject, None]:
    """The API sends each event as one `data` line. Its heartbeats let the deadline be checked."""
    unfinished = bytearray()
    async with aclosing(chunks):
        async for chunk in chunks:
            unfinished += chunk
            if b"\n" in chunk:
                *lines, unfinished = unfinished.split(b"\n")
                for line in lines:
                    if line.startswith(b"data:"):
                        yield decode(line[5:])
            _time_left(deadline)


def _time_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise WaitTimeout("The time for following the run has passed. The run continues.")
    return left


def _timeout(wait: float) -> httpx2.Timeout:
    return httpx2.Timeout(_READ_TIMEOUT_SECONDS + wait, connect=_CONNECT_SECONDS)


def _base_url(text: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(text)
        if url.scheme in ("http", "https") and url.host and not url.userinfo:
            return url.copy_with(path=url.path.rstrip("/").removesuffix(_PREFIX) + _PREFIX)
    raise InvalidInput(f"API_URL must be an address such as http://127.0.0.1:7822{_PREFIX}.")


def _json_of(body: Json) -> bytes:
    text = encode(body)
    refuse_masked(body, text)
    return text
