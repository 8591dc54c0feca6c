"""The model's window: the part of a conversation that it still sees word for word.

Old messages are dropped many at a time, so that trims are rare and providers' prompt caches last.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from highway_engine.llm import ChatMessage, ToolCall, estimate_tokens

# However large the model's context, a late turn should cost what an early one does.
MAX_EARLIER_MESSAGES = 160

_GAP = "\n[... {:,} characters left out ...]\n"
_SHORTEST_CLIP = 120
_DECLINED = "is left out, since the model's provider declined to answer it.]"
_CUT_SHORT = {
    "stopped": "[The user stopped this turn. What they had asked for and was not done by then is "
    "cancelled. I will not do it unless they ask again.]",
    "failed": "[This turn failed, and the user was shown an error. What they had asked for and "
    "was not done by then is dropped. I will not do it unless they ask again.]",
}


def find_cut(window: Sequence[ChatMessage], budget: int) -> int:
    """Where to split a window that has outgrown its budget of tokens. 0 leaves it whole."""
    latest = _latest_user_message(window)
    if latest <= MAX_EARLIER_MESSAGES and estimate_tokens(window) <= budget:
        return 0

    # What is kept starts with a user's message or, within this turn, a call; never with a result.
    cuts = [
        index
        for index, message in enumerate(window)
        if message.role == ("user" if index <= latest else "assistant")
        and index >= latest - MAX_EARLIER_MESSAGES // 2
    ]
    cut = cuts.pop()
    kept = estimate_tokens(window[cut:])
    for earlier in reversed(cuts):
        kept += estimate_tokens(window[earlier:cut])
        if kept > budget // 2:
            break
        cut = earlier
    dropped, _ = split(window, cut)
    return cut if dropped else 0


def cut_in_half(window: Sequence[ChatMessage]) -> int:
    """Where to split off at least half of a window's earlier turns, and none of its latest."""
    latest = latest_turn(window)
    return next(
        index for index in range(max(latest // 2, 1), latest + 1) if window[index].role == "user"
    )


def split(window: Sequence[ChatMessage], cut: int) -> tuple[list[ChatMessage], list[ChatMessage]]:
    """The messages to drop and those to keep. The user's latest is always kept."""
    dropped, kept = list(window[:cut]), list(window[cut:])
    latest = _latest_user_message(window)
    if latest < cut:
        kept.insert(0, dropped.pop(latest))
    return dropped, kept


def clip_to_fit(messages: Sequence[ChatMessage], budget: int) -> list[ChatMessage]:
    """Clip the longest messages until all of them fit, as far as clipping can do that."""
    clipped = list(messages)
    limit = max(len(message.content) for message in messages)
    while (tokens := estimate_tokens(clipped)) > budget and limit > _SHORTEST_CLIP:
        limit = max(int(limit * min(budget / tokens, 0.9)), _SHORTEST_CLIP)
        clipped = [
            replace(message, content=clip(message.content, limit))
            if len(message.content) > limit
            else message
            for message in messages
        ]
    return clipped


def is_open(window: Sequence[ChatMessage], call: ToolCall) -> bool:
    """Whether the window has this call, and no result for it."""
    for message in reversed(window):
        if message.tool_call_id == call.id:
            return False
        if any(each.id == call.id for each in message.tool_calls):
            return True
    return False


def add_result(window: list[ChatMessage], result: ChatMessage) -> None:
    """Put a result after the reply that has its call, in the order of that reply's calls."""
    for index in reversed(range(len(window))):
        ids = [call.id for call in window[index].tool_calls]
        if result.tool_call_id in ids:
            earlier, place = ids[: ids.index(result.tool_call_id)], index + 1
            while place < len(window) and window[place].tool_call_id in earlier:
                place += 1
            window.insert(place, result)
            return


def with_turn_notes(window: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Add a note after each turn that was cut short, or the model would take up its request again.

    The note is the assistant's, so that roles still alternate. It is not kept in the window,
    because the cuts that are logged are indexes into the window.
    """
    noted = []
    for message in window:
        if not (how := message.cut_short):
            noted.append(message)
        elif message.role == "assistant":
            noted.append(with_text(message, f"{message.content}\n\n{_CUT_SHORT[how]}"))
        else:
            note = ChatMessage("assistant", _CUT_SHORT[how], cut_short=how)
            noted += [replace(message, cut_short=None), note]
    return noted


def without_latest_input(window: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Replace the text of each message since the model's last reply with a note."""
    replies = [index for index, message in enumerate(window) if message.role == "assistant"]
    first = replies[-1] + 1 if replies else 0
    return [*window[:first], *map(_left_out, window[first:])]


def _left_out(message: ChatMessage) -> ChatMessage:
    message = replace(message, attachments=[])
    if message.role != "tool":
        return with_text(message, f"[This message {_DECLINED}")
    ending = "gave an error" if message.is_error else "succeeded"
    return with_text(message, f"[The call {ending}. Its result {_DECLINED}")


def with_text(message: ChatMessage, text: str) -> ChatMessage:
    """A loop's own form of the message is dropped, since that still has the old text."""
    return replace(message, content=text, raw=None)


def clip(text: str, limit: int) -> str:
    """At most `limit` characters: the beginning, the end, and a note of how much is left out."""
    if len(text) <= limit:
        return text
    half = max(limit - len(_GAP.format(len(text))), 2) // 2
    return text[:half] + _GAP.format(len(text) - 2 * half) + text[-half:]


def latest_turn(window: Sequence[ChatMessage]) -> int:
    """The index of the first of the user's messages that the model is answering now."""
    start = _latest_user_message(window)
    while start and window[start - 1].role == "user" and not window[start - 1].cut_short:
        start -= 1
    return start


def _latest_user_message(window: Sequence[ChatMessage]) -> int:
    return next(index for index in reversed(range(len(window))) if window[index].role == "user")
