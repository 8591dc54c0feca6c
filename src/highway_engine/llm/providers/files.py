"""Sends a model only the files that it can read, and says so clearly when it cannot."""

import re
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from msgspec.structs import replace

from highway_engine.core.files import IMAGE_TYPES, PDF
from highway_engine.core.values import decode
from highway_engine.llm.errors import (
    ContextOverflow,
    FilesUnsupported,
    ModelError,
    ModelUnavailable,
    RequestRejected,
)
from highway_engine.llm.files import with_sendable_files
from highway_engine.llm.messages import Reply
from highway_engine.llm.model import Model, ModelRequest, WrapperModel
from highway_engine.llm.providers.http import HttpModel

ReadableTypes: TypeAlias = Callable[[], Awaitable[tuple[str, ...]]]
"""Gives the beginnings of the media types that a model reads."""

_SHOW_SECONDS = 10
_GOOGLE = ("gemini", "google", "google-cloud")
_ABOUT_FILES = re.compile(r"image|vision|multi-?modal|pdf|document|media|\bfile|content.type", re.I)


class FileSendingModel(WrapperModel):
    def __init__(self, wrapped: Model, readable_types: ReadableTypes) -> None:
        super().__init__(wrapped)
        self._readable_types = readable_types

    async def generate(self, request: ModelRequest) -> Reply:
        if not any(message.attachments for message in request.messages):
            return await self.wrapped.generate(request)
        sendable = self._with_only(await self._readable_types(), request)
        try:
            return await self.wrapped.generate(sendable)
        except ModelError as error:
            if not (_blames_files(error) and any(m.attachments for m in sendable.messages)):
                raise
            try:
                plain = self._with_only((), request)
            except FilesUnsupported as unsupported:
                raise FilesUnsupported(f"{unsupported} {error}") from None
        request.on_discard()
        return await self.wrapped.generate(plain)

    def _with_only(self, types: tuple[str, ...], request: ModelRequest) -> ModelRequest:
        messages = with_sendable_files(
            request.messages, self.name, lambda file: file.media_type.startswith(types)
        )
        return replace(request, messages=messages)


async def no_types() -> tuple[str, ...]:
    return ()


async def types_of_provider(provider: str) -> tuple[str, ...]:
    """What its API has a place for. A model that reads less is found out by its refusal."""
    return (*IMAGE_TYPES, PDF, *(("audio/", "video/") if provider in _GOOGLE else ()))


async def types_of_ollama(model: HttpModel) -> tuple[str, ...]:
    """Ollama must be asked: it answers for a model without vision as if no image had been sent."""
    try:
        async with model.post(
            "/api/show", {"model": model.endpoint.model}, {}, _SHOW_SECONDS
        ) as shown:
            match decode(await shown.aread()):
                case {"capabilities": list(capabilities)} if "vision" not in capabilities:
                    return ()
    except ModelUnavailable:
        raise
    except (ModelError, ValueError):  # a proxy may pass on only chats
        pass
    return IMAGE_TYPES


def _blames_files(error: ModelError) -> bool:
    match error:
        case FilesUnsupported():
            return True
        case ContextOverflow():
            return "HTTP 413" in str(error)
        case RequestRejected() | ModelUnavailable(may_be_the_request=True):
            return bool(_ABOUT_FILES.search(str(error).partition(": ")[2]))
    return False
