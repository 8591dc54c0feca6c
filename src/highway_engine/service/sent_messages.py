"""Finds a user's message by the id that a front end knows it by.

Such a message is stored under an idempotency key made of that id, and each edit of it under the
next of a series of keys. Any other message is known to front ends by its `message_id`.
"""

import msgspec

from highway_engine.chat.events import MessageCompleted
from highway_engine.core.events import LogEvent, UpdateReceived
from highway_engine.service.context import RequestContext
from highway_engine.store.runs.control import sent_key

KEY_PREFIX = "agui:"  # of every protocol's threads and messages; AG-UI's were stored first


class MessageVersion(msgspec.Struct):
    seq: int
    """Of the event that brought it."""
    reference: int | str
    """What an edit or a regenerate calls it."""
    text: str
    file_ids: list[str]
    request_id: str | None = None


def message_key(message_id: str, version: int) -> str:
    return f"{KEY_PREFIX}{message_id}" + (f"\n{version}" if version else "")


async def find_versions(ctx: RequestContext, run_id: str, message_id: str) -> list[MessageVersion]:
    """The message and its edits, oldest first. The caller has authorized the request."""
    if not message_id.isprintable():
        return []
    events = ctx.store.events
    first = await ctx.store.conversations.message(run_id, message_id, _stored_key(message_id, 0))
    versions = [version] if first and (version := _version(first)) else []
    while versions and (
        edit := await events.with_key(run_id, _stored_key(message_id, len(versions)))
    ):
        if not (version := _version(edit)):
            break
        versions.append(version)
    return versions


def _stored_key(message_id: str, version: int) -> str:
    return sent_key(message_key(message_id, version))


def _version(event: LogEvent) -> MessageVersion | None:
    match event.read_if(UpdateReceived, MessageCompleted):
        case UpdateReceived(payload={"message": str(text)} as payload):
            file_ids, request_id = payload.get("attachments") or [], payload.get("request_id")
            return MessageVersion(event.seq, event.seq, text, file_ids, request_id)
        case MessageCompleted(role="user", background=False) as message:
            file_ids = [file.file_id for file in message.attachments]
            seq = message.source_seq or event.seq
            return MessageVersion(seq, message.message_id, message.content, file_ids)
    return None
