"""Shapes a conversation as the strictest servers want it."""

from collections.abc import Sequence
from itertools import groupby

from msgspec.structs import replace

from highway_engine.llm.messages import ChatMessage

_INTERRUPTED = ChatMessage("assistant", "[The user wrote again before I answered.]")
_BLANK = "(empty)"


def alternating(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """No message is blank, no role speaks twice in a row, and no user speaks after a result."""
    shaped: list[ChatMessage] = []
    for message in messages:
        if not (message.content.strip() or message.tool_calls or message.attachments):
            if message.role in ("assistant", "system"):
                continue
            message = replace(message, content=_BLANK)
        last = shaped[-1] if shaped else None
        if last and last.role == message.role != "tool" and not last.tool_calls:
            shaped.pop()
            content = "\n\n".join(filter(None, [last.content, message.content]))
            attachments = last.attachments + message.attachments
            message = replace(message, content=content, attachments=attachments)
        elif last and (last.role, message.role) == ("tool", "user"):
            shaped.append(_INTERRUPTED)
        shaped.append(message)
    return shaped


def with_files_after_results(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """For a wire on which only a user's message has files: one follows each round's results."""
    shaped: list[ChatMessage] = []
    for role, group in groupby(messages, key=lambda message: message.role):
        same_role = list(group)
        if role == "tool" and (files := [f for result in same_role for f in result.attachments]):
            same_role = [replace(result, attachments=[]) for result in same_role]
            same_role.append(
                ChatMessage("user", "The tools returned these files.", attachments=files)
            )
        shaped += same_role
    return shaped
