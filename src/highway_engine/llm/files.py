"""Loads the files of a request's messages, just before it is sent."""

from collections.abc import Sequence

from msgspec.structs import replace

from highway_engine.chat.parts import File
from highway_engine.core.errors import InvalidInput
from highway_engine.llm.errors import FilesUnsupported
from highway_engine.llm.messages import ChatMessage


async def with_file_contents(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Each text file becomes part of its message's text, which every model takes.

    Each other file gets its `data`.
    """
    return [await _loaded(message) if message.files else message for message in messages]


def unsupported(model: str, file: File) -> FilesUnsupported:
    return FilesUnsupported(
        f"{model} cannot read {file.label}. Send it in another form, or use a model that can."
    )


async def _loaded(message: ChatMessage) -> ChatMessage:
    texts, files = [message.content], []
    for file in message.files:
        data = await _read(file) if file.data is None else file.data
        if file.is_text:
            texts.append(f"[The file {file.label}]\n{data.decode(errors='replace')}\n[End of file]")
        else:
            files.append(replace(file, data=data))
    return replace(message, content="\n\n".join(filter(None, texts)), files=files)


async def _read(file: File) -> bytes:
    raise InvalidInput(f"The file {file.label} has no data.")
