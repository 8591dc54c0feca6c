"""Whenever an AG-UI client joins, and however often a reply is retried, it ends with the truth."""

from hypothesis import given
from hypothesis import strategies as st

from highway_engine.api.ag_ui.thread import Thread
from highway_engine.chat.reducer import Conversation
from tests.chat.logs import log_event

pieces = st.lists(st.tuples(st.sampled_from(["text", "thinking"]), st.text("ab", min_size=1)))


@given(tries=st.lists(pieces, min_size=1, max_size=3), missed=st.integers(0, 8))
def test_a_client_ends_with_exactly_the_completed_text(tries, missed):
    log = []
    for attempt in tries:
        log.append(("message_discarded", {}))
        log += [("message_delta", {"channel": channel, "text": text}) for channel, text in attempt]
    content = "".join(text for channel, text in tries[-1] if channel == "text")
    log = [*log[missed:], ("message_completed", {"role": "assistant", "content": content})]

    thread, shown, is_open = Thread(Conversation()), "", False
    for kind, payload in log:
        for event in thread.apply(log_event(kind, message_id="m", **payload)):
            match event["type"]:
                case "TEXT_MESSAGE_START" | "TEXT_MESSAGE_END" as edge:
                    assert is_open == (edge == "TEXT_MESSAGE_END")
                    is_open = not is_open
                case "TEXT_MESSAGE_CONTENT":
                    assert is_open
                    shown += event["delta"]
                case "MESSAGES_SNAPSHOT":
                    shown = "".join(message["content"] for message in event["messages"])
    assert (shown, is_open) == (content, False)
