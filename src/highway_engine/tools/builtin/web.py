"""`tools.http.request` and `tools.web.read_page`."""

import asyncio
import warnings
from typing import Annotated
from urllib.parse import urlencode

import httpx2
import msgspec

from highway_engine.core.semaphores import keyed_semaphore
from highway_engine.core.steps import current_tenant
from highway_engine.core.values import Json, JsonObject, encode
from highway_engine.outbound import fetch, parse_url
from highway_engine.outbound.fetch import DEFAULT_TIMEOUT
from highway_engine.settings import current_settings
from highway_engine.tools.builtin.parameters import Seconds
from highway_engine.tools.http import (
    as_text,
    response_value,
    status_error,
    with_idempotency_key,
    with_query,
)
from highway_engine.tools.spec import ToolError

MAX_PAGE_BYTES = 3 * 2**20
PART_LENGTH = 4000


async def http_request(
    url: str,
    method: str = "GET",
    headers: JsonObject | None = None,
    json_data: Json = None,
    timeout: Seconds = DEFAULT_TIMEOUT,
    allow_internal: bool = False,  # Highway's flag. Here only HWE_ALLOW_HOSTS grants that.
    json: Json = None,
    data: str | JsonObject | None = None,
    params: JsonObject | None = None,
    check: bool = True,
) -> JsonObject:
    """Send an HTTP request."""
    body_type, content = _body(json if json_data is None else json_data, data)
    own = with_idempotency_key({"content-type": body_type} if body_type else {})
    response = await fetch(
        method.upper(),
        str(with_query(parse_url(url), params or {})),
        allowed_hosts=current_settings().tools.allowed_hosts,
        headers=own | {name.lower(): as_text(value) for name, value in (headers or {}).items()},
        content=content,
        timeout=timeout,
    )
    body = response_value(response)
    if check and not response.is_success:
        raise status_error(response, body, repeatable=True)
    return {
        "status_code": response.status_code,
        "headers": dict(response.headers),
        "response": body,
        "body": body,  # Highway's two clients differ on the name
    }


def _body(json: Json, data: str | JsonObject | None) -> tuple[str | None, bytes | None]:
    if json is not None:
        return "application/json", encode(json)
    if isinstance(data, dict):
        form = urlencode({name: as_text(value) for name, value in data.items()})
        return "application/x-www-form-urlencoded", form.encode()
    return (None, None) if data is None else ("text/plain; charset=utf-8", data.encode())


async def read_page(url: str, part: Annotated[int, msgspec.Meta(ge=1)] = 1) -> JsonObject:
    """Read the main text of a web page.

    Args:
        url: The page's whole address
        part: Which part of a long page to read
    """
    allowed_hosts = current_settings().tools.allowed_hosts
    response = await fetch("GET", url, allowed_hosts=allowed_hosts, max_bytes=MAX_PAGE_BYTES)
    if not response.is_success:
        raise status_error(response, None, repeatable=True)
    async with keyed_semaphore("parsing", current_tenant()):  # the threads are few, and shared
        title, text = await asyncio.to_thread(_readable, response)
    parts = -(-len(text) // PART_LENGTH)
    if part > parts:
        raise ToolError(f"The page has {parts} part(s)." if text else "The page has no text.")
    return {
        "url": str(response.url),
        "title": title[:300],
        "text": text[(part - 1) * PART_LENGTH : part * PART_LENGTH],
        "part": part,
        "parts": parts,
    }


def _readable(response: httpx2.Response) -> tuple[str, str]:
    kind = response.headers.get("content-type", "text/html").partition(";")[0].strip().lower()
    if "html" in kind:
        warnings.filterwarnings("ignore", "SOCKS support")  # of its downloader, which is unused
        import trafilatura  # slow to import

        page = trafilatura.load_html(
            response.text if response.charset_encoding else response.content
        )
        if page is None:
            return "", ""
        title = page.findtext(".//title", "").strip()
        return title, trafilatura.extract(page, include_comments=False, fast=True) or ""
    if kind.startswith("text/") or kind.endswith(("json", "xml")):
        return "", response.text.removeprefix("\ufeff")
    raise ToolError(f"That address holds {kind:.100}, which is not text.")
