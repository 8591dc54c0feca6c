"""Which files there are, whose they are, and when they go.

An upload is kept for a day. Once a run has a file, it is kept until the last such run is deleted.
"""

import asyncio
import hashlib
import io
from collections.abc import AsyncGenerator
from contextlib import suppress
from importlib.util import find_spec
from typing import IO, NamedTuple

import asyncpg
import msgspec

from highway_engine.chat.protocol import CHECKED_ATTACHMENTS, USER_MESSAGE, parse_attachments
from highway_engine.core.errors import EngineError, InvalidInput, LimitExceeded, Unavailable
from highway_engine.core.files import Attachment
from highway_engine.core.runs import is_uuid
from highway_engine.core.values import Json, encode
from highway_engine.settings.files import FileSettings
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.files.contents import Contents, PostgresContents, no_such_file
from highway_engine.store.files.media import Description, describe_file

MAX_UNUSED_UPLOADS = 50
"""For each user or run token, so that a browser cannot fill the disk with what it never sends."""

_SWEEP_BATCH = 100

_STORED_BEFORE = """
update files set expires_at = now() + interval '1 day'
where tenant_id = $1 and digest = $2 and state = 'ready' returning id::text
"""

_COUNT_UNUSED = """
select count(*) from files f
where tenant_id = $1 and (user_id = $2 or run_id = $3)
    and expires_at is not null and state <> 'deleting'
    and not exists (select from run_files where file_id = f.id)
"""

_BEGIN = """
insert into files (
    tenant_id, user_id, run_id, media_type, name, charset, size, digest, storage, expires_at
) values ($1, $2, $3, $4, $5, $6, $7, $8, $9, now() + interval '1 day') returning id::text
"""

_FINISH = "update files set state = 'ready' where id = $1 and state = 'uploading' returning true"

# The files among $4 that the owner ($1, $2, $3) can read: its own, and those of its runs.
_FIND = """
select id::text, media_type, name, size, charset, storage, user_id,
    coalesce(user_id = $2 or run_id = $3, false) as is_own
from files f
where tenant_id = $1 and id = any($4) and state = 'ready' and (
    ($2::text is null and $3::uuid is null) or user_id = $2 or run_id = $3 or exists (
        select from run_files l join runs r on r.id = l.run_id
        where l.file_id = f.id and (r.user_id = $2 or r.id = $3)
    )
)
"""

# Whoever asks, a run gets no file of another user or of another run's token. The update locks each
# file, so a sweep either comes first or leaves it alone.
_ATTACH = """
with run as (
    select coalesce(root_id, id) as id, user_id from runs where tenant_id = $1 and id = $2
), usable as (
    update files f set expires_at = null from run
    where f.tenant_id = $1 and f.id = any($3) and state = 'ready' and (
        f.user_id = run.user_id or (f.user_id is null and coalesce(f.run_id in (run.id, $2), true))
        or exists (select from run_files where run_id = run.id and file_id = f.id)
    ) returning f.*
), linked as (
    insert into run_files select run.id, usable.id from run, usable on conflict do nothing
)
select id::text, media_type, name, size, charset from usable
"""

# An expired file that a run still has is kept. Any other is hidden, and leased to this sweep.
_LEASE_EXPIRED = """
update files f set
    state = case when due.is_kept then state else 'deleting' end,
    expires_at = case when not due.is_kept then now() + interval '1 minute' end
from (
    select id, state = 'ready' and exists (select from run_files where file_id = files.id)
    from files where expires_at <= now() and storage = any($1)
    order by expires_at limit $2 for update skip locked
) as due (id, is_kept)
where f.id = due.id returning f.id::text, storage, is_kept
"""

_DISCARD = "update files set state = 'deleting', expires_at = now() where id = $1"
_DISCARD_OF_USER = """
update files set state = 'deleting', expires_at = now() where tenant_id = $1 and user_id = $2
"""


class FileTooLarge(EngineError):
    code = "body_too_large"


class Owner(NamedTuple):
    """A user, a run's token, or with neither the whole tenant."""

    tenant_id: str
    user_id: str | None = None
    run_id: str | None = None


class StoredFile(NamedTuple):
    attachment: Attachment
    storage: str
    user_id: str | None
    is_own: bool
    """False if the owner who asked can read it only because one of their runs has it."""


class Files:
    def __init__(self, db: Database, settings: FileSettings) -> None:
        self._db = db
        self.max_bytes = settings.max_bytes
        self._storage = "s3" if settings.s3_url else "postgres"
        self._contents: dict[str, Contents] = {"postgres": PostgresContents(db)}
        if settings.s3_url:
            self._contents["s3"] = _s3_contents(settings.s3_url, settings)

    def check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise FileTooLarge(
                f"The file is over the limit of {self.max_bytes:,} bytes (HWE_MAX_FILE_BYTES)."
            )

    async def check_room(self, owner: Owner) -> None:
        if await self._db.fetchval(_COUNT_UNUSED, *owner) >= MAX_UNUSED_UPLOADS:
            raise LimitExceeded(
                f"There are {MAX_UNUSED_UPLOADS} uploads that no message has used, which is the "
                "limit. Send or delete some of them."
            )

    async def put(
        self, owner: Owner, source: IO[bytes], content_type: str, name: str
    ) -> Attachment:
        """Store a file. If the owner has stored the same one before, return that."""
        self.check_size(size := source.seek(0, io.SEEK_END))
        if not size:
            raise InvalidInput("The file is empty.")
        about, digest = await asyncio.to_thread(_examine, owner, source, content_type, name)
        while not (file_id := await self._db.fetchval(_STORED_BEFORE, owner.tenant_id, digest)):
            file_id = await self._db.fetchval(_BEGIN, *owner, *about, size, digest, self._storage)
            with suppress(asyncpg.UniqueViolationError):  # a twin of this upload was quicker
                await self._write(file_id, source)
                break
        return Attachment(file_id, about.media_type, about.name, size, about.charset)

    async def find(self, owner: Owner, file_ids: list[str]) -> list[StoredFile]:
        """Those of these files that the owner can read, in no order."""
        rows = await self._db.fetch(_FIND, *owner, list(filter(is_uuid, file_ids)))
        return [
            StoredFile(_attachment(row), row["storage"], row["user_id"], row["is_own"])
            for row in rows
        ]

    async def get(self, owner: Owner, file_id: str) -> StoredFile:
        for file in await self.find(owner, [file_id]):
            return file
        raise no_such_file(file_id)

    def read(self, file: StoredFile) -> AsyncGenerator[bytes, None]:
        if file.storage not in self._contents:
            raise InvalidInput("The file is in S3, but this process has no HWE_S3_URL.")
        return self._contents[file.storage].read(file.attachment)

    async def attach(self, tenant_id: str, run_id: str, file_ids: list[str]) -> list[Attachment]:
        """Give a run these files, and return them in order."""
        rows = await self._db.fetch(_ATTACH, tenant_id, run_id, list(filter(is_uuid, file_ids)))
        found = {row["id"]: _attachment(row) for row in rows}
        for file_id in file_ids:
            if file_id.lower() not in found:
                raise no_such_file(file_id)
        return [found[file_id] for file_id in dict.fromkeys(map(str.lower, file_ids))]

    async def attach_to_message(
        self, tenant_id: str, run_id: str, name: str, payload: Json
    ) -> Json:
        """If this is a user's message, give the run its files, and describe them in the payload."""
        if name != USER_MESSAGE or not isinstance(payload, dict):
            return payload
        payload = {key: value for key, value in payload.items() if key != CHECKED_ATTACHMENTS}
        if file_ids := parse_attachments(payload.get("attachments")):
            attached = await self.attach(tenant_id, run_id, file_ids)
            payload[CHECKED_ATTACHMENTS] = msgspec.to_builtins(attached)
        return payload

    async def delete(self, file_id: str) -> None:
        await self._db.fetch(_DISCARD, file_id)
        await self.sweep()

    async def expire(self, file_id: str) -> None:
        """Delete a file unless some run has it."""
        await self._db.fetch("update files set expires_at = now() where id = $1", file_id)
        await self.sweep()

    async def erase_user(self, tenant_id: str, user_id: str) -> None:
        await self._db.fetch(_DISCARD_OF_USER, tenant_id, user_id)
        await self.sweep()

    async def sweep(self) -> None:
        """Delete the files whose time has come. The row goes last, so a crash strands nothing."""
        while due := await self._db.fetch(_LEASE_EXPIRED, list(self._contents), _SWEEP_BATCH):
            for storage, contents in self._contents.items():
                if ids := [r["id"] for r in due if r["storage"] == storage and not r["is_kept"]]:
                    await contents.delete(ids)
                    await self._db.fetch("delete from files where id = any($1)", ids)

    async def _write(self, file_id: str, source: IO[bytes]) -> None:
        contents = self._contents[self._storage]
        source.seek(0)
        try:
            await contents.write(file_id, source)
            if not await self._db.fetchval(_FINISH, file_id):  # its user was erased meanwhile
                await contents.delete([file_id])
                raise no_such_file(file_id)
        except Exception:
            with suppress(Unavailable):
                await self._db.fetch(f"{_DISCARD} and state = 'uploading'", file_id)
            raise


def _examine(
    owner: Owner, source: IO[bytes], content_type: str, name: str
) -> tuple[Description, bytes]:
    about = describe_file(source, content_type, name)
    digest = hashlib.sha256(encode([owner, about]))
    source.seek(0)
    while piece := source.read(2**18):
        digest.update(piece)
    return about, digest.digest()


def _attachment(row: Row) -> Attachment:
    return Attachment(row["id"], row["media_type"], row["name"], row["size"], row["charset"])


def _s3_contents(url: str, settings: FileSettings) -> Contents:
    if not find_spec("obstore"):
        raise InvalidInput(
            "HWE_S3_URL is set, but obstore is missing. Run `pip install 'highway-engine[s3]'`."
        )
    from highway_engine.store.files.s3 import S3Contents

    return S3Contents(url, settings)
