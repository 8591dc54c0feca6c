"""Streams files into requests, so that a worker never holds a whole one.

An SDK would hold a file about five times over: as bytes, as base64 and in JSON. So a request is
built with a short placeholder in place of each file's base64, which is swapped as the body is sent.
"""

import base64
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import aclosing
from uuid import UUID

import httpx2

from highway_engine.core.files import Attachment
from highway_engine.core.steps import current_step

# No message can hold this by chance or by design, since it never leaves the process.
_MARK = secrets.token_hex(16)
_PLACEHOLDER = re.compile(_MARK.encode() + rb"([0-9a-f]{32})([0-9a-f]{16})")


def placeholder(file: Attachment) -> str:
    """Stands for the file's base64. It is valid base64 itself, in either alphabet."""
    return f"{_MARK}{UUID(file.file_id).hex}{file.size:016x}"


def placeholder_bytes(file: Attachment) -> bytes:
    """Stands for the file's bytes, for an SDK that will encode them."""
    return base64.b64decode(placeholder(file))


def with_files(request: httpx2.Request) -> httpx2.Request:
    if not isinstance(request.stream, httpx2.ByteStream) or _MARK.encode() not in request.content:
        return request
    body = _Body(request.content)
    headers = request.headers.copy()
    headers["content-length"] = str(body.size)
    return httpx2.Request(
        request.method, request.url, headers=headers, stream=body, extensions=request.extensions
    )


class _Body(httpx2.AsyncByteStream):
    def __init__(self, template: bytes) -> None:
        self._template = template
        self._files = current_step().services.files
        self._found = list(_PLACEHOLDER.finditer(template))
        self.size = len(template) + sum(
            (int(found[2], 16) + 2) // 3 * 4 - len(found[0]) for found in self._found
        )

    async def __aiter__(self) -> AsyncIterator[bytes]:
        position = 0
        for found in self._found:
            yield self._template[position : found.start()]
            position, rest = found.end(), b""
            async with aclosing(self._files.stream(str(UUID(found[1].decode())))) as pieces:
                async for piece in pieces:
                    piece = rest + piece
                    whole = len(piece) - len(piece) % 3  # base64 works in groups of three bytes
                    yield base64.b64encode(piece[:whole])
                    rest = piece[whole:]
            yield base64.b64encode(rest)
        yield self._template[position:]
