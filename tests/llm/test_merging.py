"""Joining a hosted model's text events must change nothing but their number."""

import json
import random

import pytest

from highway_engine.llm.providers.hosted.merging import MergedEvents
from tests.rig.vendors import sse


def chat(delta, choice=None, **more):
    return {"id": "1", "choices": [{"index": 0, "delta": delta, **(choice or {})}], **more}


def block(index, **delta):
    return {"type": "content_block_delta", "index": index, "delta": delta}


def output(text, **more):
    return {"type": "response.output_text.delta", "item_id": "a", "delta": text, **more}


async def merged(*reads):
    async def stream():
        for data in reads:
            yield data

    return b"".join([data async for data in MergedEvents(stream())])


def events_in(data):
    return [json.loads(line[6:]) for line in data.split(b"\n") if line.startswith(b"data: {")]


@pytest.mark.parametrize(
    "event",
    [
        lambda text, n: chat({"role": "assistant", "content": text}, created=n, obfuscation=str(n)),
        lambda text, n: chat({"content": None, "reasoning_content": text}, usage=None),
        lambda text, n: block(0, type="text_delta", text=text),
        lambda text, n: block(0, type="thinking_delta", thinking=text),
        lambda text, n: output(text, sequence_number=n, logprobs=[]),
    ],
)
async def test_texts_that_arrive_together_become_one_event(event):
    events = sse(event(text, n) for n, text in enumerate(["a\n\n", '"é', "\u2028c"]))
    assert events_in(await merged(b"".join(events))) == [event('a\n\n"é\u2028c', 2)]


@pytest.mark.parametrize(
    "events",
    [
        [chat({"content": "a"}), chat({"reasoning": "b"})],
        [chat({"content": "a"}), chat({"content": "b"}, {"index": 1})],
        [chat({"content": "a"}), chat({"content": "b"}, citations=["x"])],
        [chat({"content": "a", "tool_calls": [{"index": 0}]})] * 2,
        [chat({"reasoning": "a", "reasoning_details": [{"text": "a"}]})] * 2,
        [chat({"content": "a"}, usage={"completion_tokens": 1})] * 2,
        [chat({"content": "a"}, {"logprobs": {"content": [1]}})] * 2,
        [chat({"content": "a"}, {"finish_reason": "stop"})] * 2,
        [chat({"content": [{"type": "text", "text": "a"}]})] * 2,
        [chat({"content": "\ud83d"}), chat({"content": "\ude00"})],
        [block(0, type="text_delta", text="a"), block(1, type="text_delta", text="b")],
        [block(0, type="signature_delta", signature="a")] * 2,
        [output("a", logprobs=[1])] * 2,
        [output("a"), {"type": "error", "message": "down"}, output("b")],
        [{"choices": 1}, {"choices": [None]}, {"type": []}, {}],
    ],
)
async def test_all_else_is_passed_on_as_it_came(events):
    data = b"".join(sse(events)) + b": ping\n\ndata: [DONE]\n\n"
    assert await merged(data) == data


async def test_the_text_is_the_same_wherever_the_reads_end():
    chance, words = random.Random(0), [f"data: {{{number}}}\n\n" for number in range(40)]
    data = b"".join(sse(block(0, type="text_delta", text=word) for word in words))
    for _ in range(200):
        cuts = sorted(chance.sample(range(1, len(data)), chance.randrange(40)))
        reads = [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        texts = [event["delta"]["text"] for event in events_in(await merged(*reads))]
        assert "".join(texts) == "".join(words)
