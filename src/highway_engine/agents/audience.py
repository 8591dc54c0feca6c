"""Whom an agent answers. This is all that differs between a chat, a sub-agent and a goal."""

from highway_engine.agents.rejections import can_retry
from highway_engine.agents.state import ReceivedMessage
from highway_engine.chat.protocol import TurnResult
from highway_engine.chat.writer import ConversationWriter


class Audience:
    """By default it is workflow code, which waits only for the agent's result."""

    has_user = False
    """A user follows the conversation and can send messages."""
    wants_final_reply = True
    """The model replies once more after it has met its goal."""

    async def end_turn(
        self, answered: list[ReceivedMessage], result: TurnResult, *, is_last: bool
    ) -> None:
        pass


class UserAudience(Audience):
    """A person who sends updates and signals to this run."""

    has_user = True

    def __init__(self, writer: ConversationWriter) -> None:
        self._writer = writer

    async def end_turn(
        self, answered: list[ReceivedMessage], result: TurnResult, *, is_last: bool
    ) -> None:
        update_ids = [message.seq for message in answered if message.wants_reply]
        self._writer.end_turn(result, update_ids, is_last=is_last, can_retry=can_retry(result))
