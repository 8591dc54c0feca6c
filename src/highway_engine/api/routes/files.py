"""The routes whose bodies are files."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from highway_engine.api.routing import adapts
from highway_engine.core.files import IMAGE_TYPES, PDF, Attachment, filename_in
from highway_engine.schemas.files import UploadOptions
from highway_engine.service.context import RequestContext
from highway_engine.service.operations import files

# A page that makes a blob URL of a file keeps its type and loses all other headers. So a file is
# served under its own type only if no browser runs that.
_PASSIVE_TYPES = (*IMAGE_TYPES, PDF, "application/json", "text/csv", "text/markdown")
_NEVER_A_PAGE = {
    "x-content-type-options": "nosniff",
    "content-security-policy": "default-src 'none'; sandbox",
    "cache-control": "private, no-store",
}


@adapts(files.upload_file)
async def upload_file(
    ctx: RequestContext, query: UploadOptions, http: Request, content: AsyncIterator[bytes]
) -> Attachment:
    """Store the body as a file, to name in a message's `attachments`.

    Send its `Content-Type`. A file that no message uses is deleted after a day.
    """
    query.name = query.name or filename_in(http.headers.get("content-disposition", ""))
    size = int(http.headers.get("content-length") or 0)
    return await files.upload_file(ctx, content, http.headers.get("content-type", ""), query, size)


@adapts(files.read_file)
async def download_file(ctx: RequestContext, file_id: str) -> Response:
    """Get a file's bytes, as a download. HTML, SVG and the like come as plain text."""
    file, pieces = await files.read_file(ctx, file_id)
    headers = _NEVER_A_PAGE | {
        "content-type": _content_type(file),
        "content-length": str(file.size),
        "content-disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
    }
    first = await anext(pieces)  # while a failure of the storage can still be the response
    return StreamingResponse(_chain(first, pieces), headers=headers)


def _content_type(file: Attachment) -> str:
    fallback = "text/plain" if file.charset else "application/octet-stream"
    media_type = file.media_type if file.media_type in _PASSIVE_TYPES else fallback
    return f"{media_type}; charset={file.charset}" if file.charset else media_type


async def _chain(first: bytes, rest: AsyncGenerator[bytes, None]) -> AsyncIterator[bytes]:
    async with aclosing(rest):
        yield first
        async for piece in rest:
            yield piece
