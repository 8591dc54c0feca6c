"""Decides how a request's files reach the model: as text, as they are, or only as a note."""

import codecs
from collections.abc import Callable, Sequence
from contextlib import aclosing

from msgspec.structs import replace

from highway_engine.core.files import Attachment
from highway_engine.core.steps import current_step
from highway_engine.llm.errors import FilesUnsupported
from highway_engine.llm.messages import ChatMessage

MAX_TEXT_BYTES = 2**20
"""How much of a text file a model is shown."""

MAX_SENT_BYTES = 23 * 2**20
"""Older files are left out beyond this. In base64 it stays under the 32 MB of most providers."""


async def with_texts_inlined(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Make each text file part of its message, which every model takes, and note deleted files."""
    file_ids = [file.file_id for message in messages for file in message.attachments]
    if not file_ids:
        return list(messages)
    stored = {file.file_id for file in await current_step().services.files.find(file_ids)}
    inlined = []
    for message in messages:
        for file in message.attachments:
            if file.file_id not in stored:
                message = left_out(message, file, "has been deleted")
            elif file.charset:
                text = await _text_of(file, file.charset)
                message = _replaced(message, file, f"{heading(file)}\n{text}\n[End of the file]")
        inlined.append(message)
    return inlined


def with_sendable_files(
    messages: Sequence[ChatMessage], model: str, can_read: Callable[[Attachment], bool]
) -> list[ChatMessage]:
    """Replace the files that this model cannot be sent with notes.

    One that the user has just sent is an error instead, since the answer would depend on it.
    """
    sendable, room, is_new = [], MAX_SENT_BYTES, True
    for message in reversed(messages):
        is_new &= message.role != "assistant"
        for file in message.attachments:
            if not can_read(file):
                if is_new and message.role == "user":
                    raise unsupported(model, file)
                message = left_out(message, file, "is of a kind that you cannot read")
            elif file.size > room and not is_new:
                message = left_out(message, file, "is no longer shown, to make room for newer ones")
            else:
                room -= file.size
        sendable.append(message)
    return sendable[::-1]


def unsupported(model: str, file: Attachment) -> FilesUnsupported:
    return FilesUnsupported(
        f"{model} cannot read {file.label}. Send it in another form, or use a model that can."
    )


def heading(file: Attachment) -> str:
    """Goes before a file's content. With the id, a model can pass the file to a tool."""
    return f"[The file {file.label}, with file_id {file.file_id}]"


def with_headings(message: ChatMessage) -> str:
    """The message's text, for a wire that has its files in a list of their own."""
    return "\n\n".join(filter(None, [message.content, *map(heading, message.attachments)]))


def left_out(message: ChatMessage, file: Attachment, why: str) -> ChatMessage:
    return _replaced(message, file, f"{heading(file)[:-1]}, {why}.]")


def _replaced(message: ChatMessage, file: Attachment, text: str) -> ChatMessage:
    return replace(
        message,
        content="\n\n".join(filter(None, [message.content, text])),
        attachments=[other for other in message.attachments if other != file],
    )


async def _text_of(file: Attachment, charset: str) -> str:
    data = bytearray()
    async with aclosing(current_step().services.files.stream(file.file_id)) as pieces:
        async for piece in pieces:
            data += piece[: MAX_TEXT_BYTES - len(data)]
            if len(data) == MAX_TEXT_BYTES:
                break
    text = codecs.decode(data, charset, "replace").removeprefix("\ufeff")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    rest = file.size - len(data)
    return f"{text}\n[... the last {rest:,} bytes are left out ...]" if rest else text
