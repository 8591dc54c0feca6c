"""Shapes a conversation as the strictest servers want it."""

from collections.abc import Sequence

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
