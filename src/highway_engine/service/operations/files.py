"""Uploading, reading and deleting files."""

import base64
import re
from collections.abc import AsyncGenerator, AsyncIterable
from io import BytesIO
from tempfile import SpooledTemporaryFile
from urllib.parse import unquote_to_bytes

from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import Forbidden, InvalidInput
from highway_engine.core.files import Attachment
from highway_engine.core.limits import check_name
from highway_engine.schemas.common import Deleted
from highway_engine.schemas.files import UploadOptions
from highway_engine.service.authorizer import Resource
from highway_engine.service.context import RequestContext, requires
from highway_engine.service.visibility import file_reader
from highway_engine.store.files.catalog import Owner

_IN_MEMORY_BYTES = 2**20
_DATA_URL = re.compile(r"data:([^,]{0,300}?)(;base64)?,", re.IGNORECASE)

_WRITE = Permission.SIGNAL_WORKFLOWS, ChatPermission.WRITE_CONVERSATION


@requires(*_WRITE, on=Resource.FILE)
async def upload_file(
    ctx: RequestContext,
    content: AsyncIterable[bytes],
    content_type: str,
    options: UploadOptions,
    announced_size: int = 0,
) -> Attachment:
    owner = await _uploader(ctx, options.user_id)
    ctx.store.files.check_size(announced_size)
    if ctx.principal.is_scoped:
        await ctx.store.files.check_room(owner)
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as source:
        async for piece in content:
            source.write(piece)
            ctx.store.files.check_size(source.tell())
        await ctx.check_token()  # its user may have been erased during a slow upload
        if ctx.principal.is_scoped:  # again, since other uploads may have ended meanwhile
            await ctx.store.files.check_room(owner)
        return await ctx.store.files.put(owner, source, content_type, options.name)


@requires(*_WRITE, on=Resource.RUN)
async def store_inline(
    ctx: RequestContext, run_id: str, data: str, media_type: str = "", name: str = ""
) -> Attachment:
    """Store a file that a protocol's message holds as base64 or as a `data:` URL.

    The same file gets the same id again, so a message that is sent twice is the same message.
    """
    is_base64 = True
    if url := _DATA_URL.match(data):
        data, media_type, is_base64 = data[url.end() :], url[1] or media_type, bool(url[2])
    elif "://" in data[:20] or data.startswith("blob:"):
        raise InvalidInput("A file cannot be given by its URL. Send its content, in base64.")
    try:
        content = (
            base64.b64decode("".join(data.split()), validate=True)
            if is_base64
            else unquote_to_bytes(data)
        )
    except ValueError:
        raise InvalidInput("A file's content is not valid base64.") from None
    run = await ctx.store.runs.get(ctx.tenant_id, run_id)
    owner = Owner(ctx.tenant_id, run.info.user_id, ctx.principal.run_id)
    if ctx.principal.is_scoped:
        await ctx.store.files.check_room(owner)
    return await ctx.store.files.put(owner, BytesIO(content), media_type, name)


@requires(Permission.VIEW_WORKFLOWS, ChatPermission.READ_CONVERSATION, on=Resource.FILE)
async def read_file(
    ctx: RequestContext, file_id: str
) -> tuple[Attachment, AsyncGenerator[bytes, None]]:
    file = await ctx.store.files.get(file_reader(ctx.principal), file_id)
    return file.attachment, ctx.store.files.read(file)


@requires(*_WRITE, on=Resource.FILE)
async def delete_file(ctx: RequestContext, file_id: str) -> Deleted:
    """Delete a file. Chats that have it go on, and their models are told that it is gone."""
    file = await ctx.store.files.get(file_reader(ctx.principal), file_id)
    if ctx.principal.is_scoped and not file.is_own:
        raise Forbidden("The token may read this file, but it is not its own to delete.")
    await ctx.store.files.delete(file_id)
    return Deleted(file_id)


async def _uploader(ctx: RequestContext, user_id: str | None) -> Owner:
    """What a run token uploads is its run's user's too, so that it is erased with them."""
    if run_id := ctx.principal.run_id:
        if user_id is not None:
            raise Forbidden("A run token uploads only for its run. Leave out `user_id`.")
        run = await ctx.store.runs.get(ctx.tenant_id, run_id)
        return Owner(ctx.tenant_id, run.info.user_id, run_id)
    user_id = ctx.principal.user_meant(user_id)
    return Owner(ctx.tenant_id, None if user_id is None else check_name("A user's id", user_id))
