"""Files, as the steps of one run reach them."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from io import BytesIO

from highway_engine.core.errors import NotFound
from highway_engine.core.files import Attachment, File
from highway_engine.core.runs import RunInfo
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.files.catalog import Files, Owner


class FilesOfRun:
    """Implements `core.files.RunFiles`, which says what each method does."""

    def __init__(self, files: Files, run: RunInfo) -> None:
        self._files = files
        self._run = run
        self._reader = Owner(run.tenant_id, run_id=run.root_id or run.id)

    async def save(self, file: File) -> Attachment:
        owner = Owner(self._run.tenant_id, self._run.user_id)
        source = BytesIO(file.data)
        saved = await retry_unavailable(self._files.put, owner, source, file.media_type, file.name)
        try:
            await self.attach([saved.file_id])
        except NotFound:  # the run was deleted under its tool, as when its user is erased
            await self._files.expire(saved.file_id)
            raise
        return saved

    async def attach(self, file_ids: list[str]) -> list[Attachment]:
        run = self._run
        return await retry_unavailable(self._files.attach, run.tenant_id, run.id, file_ids)

    async def find(self, file_ids: list[str]) -> list[Attachment]:
        found = await retry_unavailable(self._files.find, self._reader, file_ids)
        return [file.attachment for file in found]

    async def stream(self, file_id: str) -> AsyncGenerator[bytes, None]:
        file = await retry_unavailable(self._files.get, self._reader, file_id)
        async with aclosing(self._files.read(file)) as pieces:
            async for piece in pieces:
                yield piece

    async def read(self, file_id: str) -> File:
        file, content = await retry_unavailable(self._files.get, self._reader, file_id), BytesIO()
        async for piece in self._files.read(file):
            content.write(piece)
        return File(content.getvalue(), file.attachment.media_type, file.attachment.name)
