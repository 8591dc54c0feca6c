from hypothesis import given
from hypothesis import strategies as st

from highway_engine.agents.window import clip, clip_to_fit, find_cut, split
from highway_engine.llm import ChatMessage, Draft, ToolCall, ToolSchema, estimate_tokens

texts = st.integers(0, 3000).map(lambda size: "x" * size)


def round_of(results):
    calls = [ToolCall(str(number), "Search", {}) for number in range(len(results))]
    answers = [ChatMessage("tool", text, tool_call_id=str(n)) for n, text in enumerate(results)]
    return [ChatMessage("assistant", "", calls), *answers]


users = texts.map(lambda text: [ChatMessage("user", text)])
parts = users | st.lists(texts, max_size=4).map(round_of)
windows = st.builds(lambda first, rest: sum(rest, first), users, st.lists(parts, max_size=20))


@given(windows, st.integers(500, 8000))
def test_trimming_ends_with_a_whole_window_that_fits(window, budget):
    latest = [message for message in window if message.role == "user"][-1]
    last = window[-1]
    while cut := find_cut(window, budget):
        dropped, kept = split(window, cut)
        assert 0 < len(dropped) == len(window) - len(kept)
        window = kept

    assert window[0].role == "user"
    assert window[-1] is last
    assert any(message is latest for message in window)
    calls = [call.id for message in window for call in message.tool_calls]
    assert calls == [message.tool_call_id for message in window if message.role == "tool"]
    assert estimate_tokens(clip_to_fit(window, budget)) <= budget


def test_only_what_a_model_is_sent_counts():
    sent = '{"name":"Search","description":"","parameters":{}}'
    assert estimate_tokens([], [ToolSchema("Search", "", {}, True, True)]) == len(sent) // 3
    drafted = ChatMessage("assistant", "When?", draft=Draft("Search", {"city": "Oslo"}, ["day"]))
    assert estimate_tokens([drafted]) == estimate_tokens([ChatMessage("assistant", "When?")])


@given(st.text(max_size=400), st.integers(60, 300))
def test_a_clip_is_within_its_limit_and_keeps_both_ends(text, limit):
    clipped = clip(text, limit)
    assert len(clipped) <= limit
    assert (clipped[:5], clipped[-5:]) == (text[:5], text[-5:])
