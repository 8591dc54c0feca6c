"""The public Highway API, as far as this app needs it."""

import copy
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, Self

import requests
from requests.adapters import HTTPAdapter

from agentic_bot.exact_json import dumps, loads

CONNECT_SECONDS = 5
# A stream sends a comment every 15 s, so a longer silence means a dead connection.
READ_SECONDS = 40
LOOPBACK = re.compile(r"https?://(localhost|127\.[\d.]+|\[::1\])[:/]")


class BadSettings(Exception):
    pass


class Refusal(Exception):
    """An error to show to the visitor, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Highway:
    def __init__(self, url: str, token: str) -> None:
        self._url = url.rstrip("/")
        self._http = requests.Session()
        self._token: Callable[[], str] = lambda: token
        self._forget_token: Callable[[], None] | None = None
        self._http.trust_env = not LOOPBACK.match(url)  # A proxy cannot reach this machine.
        self._http.mount(self._url, HTTPAdapter(pool_maxsize=100))

    @classmethod
    def from_environment(cls) -> Self:
        url, token = (os.environ.get(name, "").strip() for name in ("API_URL", "API_TOKEN"))
        if not url.startswith(("http://", "https://")):
            raise BadSettings("Set API_URL to the API, such as http://127.0.0.1:7822/api/v1.")
        if not (token and token.isascii() and token.isprintable()):
            raise BadSettings("Set API_TOKEN to a token from `hwe rbac generate-token`.")
        return cls(url, token)

    def for_user(self, token: Callable[[], str], *, forget: Callable[[], None]) -> Self:
        """The same connections with a user's token. After `forget`, `token` gives a new one."""
        api = copy.copy(self)
        api._token, api._forget_token = token, forget
        return api

    def get(self, path: str, **params: Any) -> Any:
        return _data(self._request("GET", path, params=params))

    def post(self, path: str, body: Any, idempotency_key: str | None = None) -> Any:
        headers = {"Content-Type": "application/json", "X-Idempotency-Key": idempotency_key}
        return _data(self._request("POST", path, data=dumps(body), headers=headers))

    def upload(self, content: bytes, content_type: str, name: str) -> Any:
        options = {"headers": {"Content-Type": content_type}, "params": {"name": name}}
        return _data(self._request("POST", "/files", data=content, **options))

    def file(self, path: str) -> requests.Response:
        return self._request("GET", path)

    def stream(self, run_id: str, **position: Any) -> Iterator[bytes]:
        """The run's server-sent events. A refusal is raised here, before the first of them."""
        headers = {"Accept": "text/event-stream"}
        path = f"/workflows/{run_id}/events/stream"
        return _chunks(self._request("GET", path, params=position, headers=headers, stream=True))

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """A plain header would lose to an entry in ~/.netrc."""
        request.headers["Authorization"] = f"Bearer {self._token()}"
        return request

    def _send(self, method: str, path: str, **options: Any) -> requests.Response:
        timeout = CONNECT_SECONDS, READ_SECONDS
        return self._http.request(
            method, self._url + path, auth=self._authorize, timeout=timeout, **options
        )

    def _request(self, method: str, path: str, **options: Any) -> requests.Response:
        try:
            response = self._send(method, path, **options)
            if response.status_code == 401 and self._forget_token:  # as when its user is erased
                self._forget_token()
                response = self._send(method, path, **options)
        except requests.RequestException as error:
            raise Refusal(
                503, "The engine does not answer. Check that it is running at API_URL."
            ) from error
        if response.status_code == 401:
            response.close()
            raise Refusal(
                502,
                "The engine refused API_TOKEN: it is wrong or has expired. "
                "Make a new one with `hwe rbac generate-token`.",
            )
        if not response.ok:
            raise Refusal(response.status_code, _field(response, "message"))
        return response


def _data(response: requests.Response) -> Any:
    return _field(response, "data")


def _field(response: requests.Response, name: str) -> Any:
    try:
        return loads(response.content)[name]
    except (ValueError, KeyError, TypeError) as error:
        raise Refusal(
            502,
            f"API_URL gave an answer (HTTP {response.status_code}) that is not the Highway API's. "
            "Check that the engine is up and that API_URL ends in /api/v1.",
        ) from error


def _chunks(response: requests.Response) -> Iterator[bytes]:
    with response:
        try:
            yield from response.iter_content(chunk_size=None)
        except requests.RequestException:
            return  # The browser reconnects, and carries on from its last event.
