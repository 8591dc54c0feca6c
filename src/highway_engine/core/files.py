"""Files in conversations. The log holds only references to them."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from email.message import Message
from typing import Protocol

import msgspec

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""Those that models and browsers all know."""
PDF = "application/pdf"


class Attachment(msgspec.Struct, frozen=True, omit_defaults=True):
    """A stored file that goes with a message."""

    file_id: str
    media_type: str
    """Such as `image/png`: in lower case, and without parameters."""
    name: str
    size: int
    """In bytes."""
    charset: str | None = None
    """The encoding, if the file is text."""

    @property
    def is_image(self) -> bool:
        return self.media_type in IMAGE_TYPES

    @property
    def label(self) -> str:
        """The file as a message to a person or a model names it."""
        return f"{self.name!r} ({self.media_type})"


@dataclass(frozen=True)
class File:
    """A file's content. A tool may return one, alone or inside a list or a dict."""

    data: bytes = field(repr=False)
    media_type: str = ""
    """If this is empty, the content and the name decide."""
    name: str = ""


def filename_in(content_disposition: str) -> str:
    """The name in an HTTP header, if it has one."""
    header = Message()
    header["content-disposition"] = content_disposition
    return header.get_filename("")


class RunFiles(Protocol):
    """The files of one run, which its children share."""

    async def save(self, file: File) -> Attachment:
        """Store a file for as long as the run is kept."""

    async def attach(self, file_ids: list[str]) -> list[Attachment]:
        """Make uploads the run's files. Raises NotFound for one that is another user's."""

    async def find(self, file_ids: list[str]) -> list[Attachment]:
        """Those that are the run's, and have not been deleted."""

    def stream(self, file_id: str) -> AsyncGenerator[bytes, None]:
        """The content of one of the run's files, in pieces of about a megabyte."""

    async def read(self, file_id: str) -> File: ...
