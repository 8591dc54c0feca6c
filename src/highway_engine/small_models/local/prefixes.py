"""Decides which prompt prefixes are worth the memory that caching them takes."""

from collections import deque
from collections.abc import Iterable
from typing import TypeAlias

from rapidfuzz.distance import Prefix

Chat: TypeAlias = list[dict[str, str]]

# A block is 512 tokens, which is 100 MB for the built-in model.
MAX_BLOCKS = 32
BLOCKS_FOR_REPEATS = 26
_CHARACTERS_PER_BLOCK = 1700
_WORTHWHILE_CHARACTERS = 200


class PrefixCache:
    def __init__(self) -> None:
        self._cached: list[str] = []
        self._recent: deque[str] = deque(maxlen=64)
        self.blocks = 0

    def worth_caching(self, chat: Chat) -> Chat | None:
        """The prefix of this chat to cache now, if any. From here on it counts as cached.

        If the chat's first two messages are new, it is everything but the last message. Otherwise
        it is what the chat shares with recent ones, as long as that leaves room for new chats.
        """
        text = _joined(chat)
        have = _shared(text, self._cached)
        if have < len(_joined(chat[:-1][:2])):
            length = len(_joined(chat[:-1]))
        else:
            length = _shared(text, self._recent) if self.blocks < BLOCKS_FOR_REPEATS else 0
        self._recent.append(text)
        if length - have < _WORTHWHILE_CHARACTERS:
            return None
        self._cached.append(text[:length])
        self.blocks += length // _CHARACTERS_PER_BLOCK + 1
        return _cut(chat, length)


def _joined(chat: Chat) -> str:
    return "".join(f"{message['content']}\0" for message in chat)


def _shared(text: str, others: Iterable[str]) -> int:
    return max((Prefix.similarity(text, other) for other in others), default=0)


def _cut(chat: Chat, length: int) -> Chat:
    """The first `length` characters and an ellipsis: the end of a cached prompt is not reused."""
    start: Chat = []
    for message in chat[:-1]:
        if length <= len(message["content"]):
            break
        start.append(message)
        length -= len(message["content"]) + 1
    last = chat[len(start)]
    return [*start, last | {"content": last["content"][:length] + "…"}]
