"""The bytes of files. They move in pieces, so that no process needs room for a whole file."""

from collections.abc import AsyncGenerator
from functools import partial
from typing import IO, Protocol

import asyncpg

from highway_engine.core.errors import NotFound
from highway_engine.core.files import Attachment
from highway_engine.store.database.pool import Database, retry_unavailable

PIECE_BYTES = 2**19


def no_such_file(file_id: str) -> NotFound:
    return NotFound(f"There is no file {file_id!s:.80}. Upload it with POST /files.")


class Contents(Protocol):
    async def write(self, file_id: str, source: IO[bytes]) -> None: ...

    def read(self, file: Attachment) -> AsyncGenerator[bytes, None]: ...

    async def delete(self, file_ids: list[str]) -> None: ...


class PostgresContents:
    """Each piece is a statement of its own, so a slow reader holds no connection."""

    def __init__(self, db: Database) -> None:
        self._db = db

    async def write(self, file_id: str, source: IO[bytes]) -> None:
        sql = "insert into file_chunks values ($1, $2, $3)"
        try:
            for number, piece in enumerate(iter(partial(source.read, PIECE_BYTES), b"")):
                await self._db.fetch(sql, file_id, number, piece)
        except asyncpg.ForeignKeyViolationError:  # its user was erased meanwhile
            raise no_such_file(file_id) from None

    async def read(self, file: Attachment) -> AsyncGenerator[bytes, None]:
        sql = "select data from file_chunks where file_id = $1 and number = $2"
        number, left = 0, file.size
        while left:
            piece = await retry_unavailable(self._db.fetchval, sql, file.file_id, number)
            if piece is None:
                raise no_such_file(file.file_id)
            yield piece
            number, left = number + 1, left - len(piece)

    async def delete(self, file_ids: list[str]) -> None:
        """The chunks go with the file's row."""
