import pytest

from highway_engine.llm.providers.framing import StreamParser

OBJECTS = [{"text": "a\u2028é\x85"}, {"n": 2}, {"n": 3}]
EVENTS = (
    '\ufeffdata: {"text": "a\u2028é\x85"}\n\n'
    ': {"a comment": 1}\n\n'
    'event: delta\nid: 7\ndata:{"n":\n: between\ndata: 2}\nretry: 5\n\n\n'
    'data: {"n": 3}\n\ndata: [DONE]'
)
LINES = '{"text": "a\u2028é\x85"}\n\n{"n": 2}\n{"n": 3}'


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("text", [EVENTS, LINES], ids=["events", "lines"])
def test_a_stream_reads_alike_however_it_arrives(text, line_end):
    data = text.replace("\n", line_end).encode()
    for size in range(1, len(data) + 1):
        framing = StreamParser()
        pieces = [data[start : start + size] for start in range(0, len(data), size)]
        assert [each for piece in pieces for each in framing.feed(piece)] + framing.end() == OBJECTS
