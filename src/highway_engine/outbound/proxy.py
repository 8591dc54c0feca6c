"""Requests through the operator's HTTP proxy.

The proxy is asked for a tunnel to the address that the guard has checked. Given the name, it would
look that up again, and could get a private address the second time. But many proxies tunnel only
to port 443, so plain HTTP is forwarded where a second look-up cannot matter.
"""

from base64 import b64encode
from http import HTTPStatus

import httpcore2
import httpx2

from highway_engine.core.errors import EngineError

_MAX_HEAD_BYTES = 16 * 1024
_NEEDS_NO_TUNNEL = "Use HTTPS on port 443, or for plain HTTP add the host to HWE_ALLOW_HOSTS."


class ProxyRefused(EngineError):
    """The proxy wants a login or forbids the destination. Nothing was sent to the destination."""

    code = "proxy_refused"


def login_refused(setting: str) -> ProxyRefused:
    return ProxyRefused(
        "The proxy wants a login, or refused the one that it was given (HTTP 407). "
        f"The server's operator can set it in {setting}, as http://USER:PASSWORD@HOST:PORT."
    )


def for_forwarding(request: httpx2.Request, proxy: httpx2.URL) -> httpx2.Request:
    """A request to the proxy, which asks it to pass this one on."""
    url, headers = request.url, request.headers.copy()
    headers["host"] = url.netloc.decode()  # some proxies go by this, and not by the URL
    headers.update(_login(proxy))
    extensions = {**request.extensions, "target": b"http://" + url.netloc + url.raw_path}
    return httpx2.Request(
        request.method, proxy, headers=headers, stream=request.stream, extensions=extensions
    )


def _login(proxy: httpx2.URL) -> dict[str, str]:
    login = b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
    return {"Proxy-Authorization": f"Basic {login}"} if proxy.userinfo else {}


async def open_tunnel(
    stream: httpcore2.AsyncNetworkStream,
    proxy: httpx2.URL,
    address: str,
    port: int,
    timeout: float | None,
) -> None:
    """Have the proxy, which `stream` is connected to, connect it to this address."""
    target = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
    lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}"]
    lines += [f"{name}: {value}" for name, value in _login(proxy).items()]
    await stream.write("\r\n".join([*lines, "", ""]).encode())

    status = await _read_status(stream, timeout)
    if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        raise login_refused("HWE_PROXY")
    if status in (HTTPStatus.FORBIDDEN, HTTPStatus.METHOD_NOT_ALLOWED):
        problem = f"The proxy does not allow a connection to {target} (HTTP {status})."
        raise ProxyRefused(problem if port == 443 else f"{problem} {_NEEDS_NO_TUNNEL}")
    if not 200 <= status < 300:
        raise httpcore2.ConnectError(f"the proxy answered HTTP {status}")


async def _read_status(stream: httpcore2.AsyncNetworkStream, timeout: float | None) -> int:
    head = b""
    try:
        while b"\r\n\r\n" not in head and len(head) < _MAX_HEAD_BYTES:
            if not (data := await stream.read(_MAX_HEAD_BYTES, timeout)):
                break
            head += data
        return int(head.split(maxsplit=2)[1])
    except (httpcore2.ReadError, httpcore2.ReadTimeout, IndexError, ValueError):
        raise httpcore2.ConnectError("the proxy gave no answer in HTTP") from None
