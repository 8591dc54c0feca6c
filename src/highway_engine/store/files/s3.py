"""The bytes of files in S3-compatible storage, each as an object that is named by its id."""

import logging
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import IO, Any

from obstore.exceptions import BaseError
from obstore.store import S3Store

from highway_engine.core.errors import EngineError, Unavailable
from highway_engine.core.files import Attachment
from highway_engine.settings.files import FileSettings
from highway_engine.store.files.contents import PIECE_BYTES

logger = logging.getLogger(__name__)


class StorageFailed(EngineError):
    """Not an `Unavailable`, which steps wait out: the cause may be a wrong key or bucket."""

    code = Unavailable.code
    retryable = True


class S3Contents:
    def __init__(self, url: str, settings: FileSettings) -> None:
        """What the settings leave out comes from AWS's own variables, or the machine's role."""
        given = {
            "endpoint": settings.s3_endpoint,
            "region": settings.s3_region,
            "access_key_id": settings.s3_access_key_id,
            "secret_access_key": settings.s3_secret_access_key,
        }
        config: Any = {name: value for name, value in given.items() if value}
        self._store = S3Store.from_url(
            url,
            config=config,
            client_options={
                "allow_http": (settings.s3_endpoint or "").startswith("http:"),
                "timeout": timedelta(minutes=10),  # a download goes at its reader's pace
                "read_timeout": timedelta(seconds=30),
            },
            retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=30)},
        )

    async def write(self, file_id: str, source: IO[bytes]) -> None:
        with _failures("store"):
            # In one request, since the parts of an interrupted upload would stay in the bucket.
            await self._store.put_async(file_id, source.read(), use_multipart=False)

    async def read(self, file: Attachment) -> AsyncGenerator[bytes, None]:
        with _failures("read"):
            async for piece in (await self._store.get_async(file.file_id)).stream(PIECE_BYTES):
                yield bytes(piece)

    async def delete(self, file_ids: list[str]) -> None:
        with _failures("delete"):
            await self._store.delete_async(file_ids)


@contextmanager
def _failures(action: str) -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        logger.error("S3 failed to %s a file: %s", action, error)  # which names hosts and keys
        raise StorageFailed(
            f"The file storage failed to {action} a file. The server's log has the cause."
        ) from None
