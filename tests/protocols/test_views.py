"""Whenever a client joins, and however often a reply is retried, it ends with the truth."""

import asyncio
import json

from hypothesis import given
from hypothesis import strategies as st

from highway_engine.api.ag_ui.schema import AguiInput
from highway_engine.api.ag_ui.view import AguiView
from highway_engine.api.ai_sdk.view import AiSdkView
from highway_engine.chat.reducer import Conversation
from highway_engine.service.operations.conversation import TurnInput
from tests.chat.logs import log_event

pieces = st.lists(st.tuples(st.sampled_from(["text", "thinking"]), st.text("ab", min_size=1)))
replies = st.lists(st.lists(pieces, min_size=1, max_size=3), min_size=1, max_size=2)


class Turn:
    """Stands in for the reader of a log that the test feeds itself."""

    run_id, has_new_input, has_recalled, is_rewinding, error = "run", True, True, False, None
    seq = 0

    def __init__(self):
        self.conversation = Conversation()

    async def recall_from(self, message_id):
        pass

    async def recall_all(self):
        pass


def events_for(message_id, tries):
    for attempt in tries:
        yield log_event("message_discarded", message_id=message_id)
        for channel, text in attempt:
            yield log_event("message_delta", message_id=message_id, channel=channel, text=text)
    content = "".join(text for channel, text in tries[-1] if channel == "text")
    yield log_event("message_completed", message_id=message_id, role="assistant", content=content)


def stream(new_view, replies, missed, random):
    """Replies stream side by side, in batches of any size. Gives the events and the true texts."""
    logs = [list(events_for(f"m{n}", tries)) for n, tries in enumerate(replies)]
    logs = [log[min(missed, len(log) - 1) :] for log in logs]
    turn = Turn()

    async def play():
        view = new_view(turn)
        frames = await view.start()
        while unfinished := [log for log in logs if log]:
            change = turn.conversation.apply(random.choice(unfinished).pop(0))
            if random.random() < 0.7 or not any(logs):
                frames += await view.update([change])
        return frames + view.finish()

    lines = asyncio.run(play()).splitlines()
    texts = [m.content for m in turn.conversation.messages.values() if m.content]
    return [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")], texts


@given(replies, st.integers(0, 4), st.randoms())
def test_an_agui_client_ends_with_exactly_the_completed_texts(replies, missed, random):
    request = AguiInput("thread", "run", [])
    events, texts = stream(lambda t: AguiView(t, request, TurnInput()), replies, missed, random)
    shown, open_ids = {}, set()
    for event in events:
        match event["type"]:
            case "TEXT_MESSAGE_START" | "TEXT_MESSAGE_END" as edge:
                assert (event["messageId"] in open_ids) == (edge == "TEXT_MESSAGE_END")
                open_ids ^= {event["messageId"]}
            case "TEXT_MESSAGE_CONTENT":
                assert event["messageId"] in open_ids
                shown[event["messageId"]] = shown.get(event["messageId"], "") + event["delta"]
            case "MESSAGES_SNAPSHOT":
                shown = {message["id"]: message["content"] for message in event["messages"]}
    assert (sorted(shown.values()), open_ids) == (sorted(texts), set())


@given(replies, st.integers(0, 4), st.randoms())
def test_an_ai_sdk_client_ends_with_exactly_the_completed_texts(replies, missed, random):
    chunks, texts = stream(lambda turn: AiSdkView(turn, None, None), replies, missed, random)
    steps, open_parts = [], {}
    for chunk in chunks:
        match chunk["type"].split("-"):
            case ["start", "step"]:
                steps.append([])
            case ["reset", "step"]:
                steps[-1], open_parts = [], {}
            case [kind, "start"]:
                steps[-1].append(open_parts.setdefault((kind, chunk["id"]), [kind, ""]))
            case [kind, "delta"]:
                open_parts[kind, chunk["id"]][1] += chunk["delta"]
            case [kind, "end"]:
                del open_parts[kind, chunk["id"]]
    assert [text for step in steps for kind, text in step if kind == "text"] == texts
    assert not open_parts
