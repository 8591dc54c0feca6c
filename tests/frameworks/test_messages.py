"""A history means the same after it has been through a framework's own form and the log."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from highway_engine.core.values import decode, encode, restore
from highway_engine.integrations.langgraph import messages as langchain
from highway_engine.integrations.openai_agents import messages as openai
from highway_engine.integrations.pydantic_ai import messages as pydantic
from highway_engine.llm import ChatMessage, ToolCall

ROUND_TRIPS = {
    "pydantic": lambda history: pydantic.from_history(pydantic.to_history(history, {})),
    "openai": lambda history: openai.from_items(openai.to_items(history, {})),
    "langgraph": lambda history: map(
        langchain.from_langchain, langchain.History(history, {}).messages
    ),
}

arguments = st.dictionaries(st.text(), st.none() | st.integers(-9, 9) | st.text(), max_size=2)
tool_rounds = st.lists(
    st.tuples(st.text(), st.lists(arguments, min_size=1, max_size=3)), max_size=3
)


@pytest.mark.parametrize("framework", ROUND_TRIPS)
@settings(max_examples=40)
@given(tool_rounds, st.text(min_size=1))
def test_a_turn_survives_two_round_trips(framework, rounds, text):
    history = []
    for number, (said, each) in enumerate(rounds):
        calls = [ToolCall(f"call_{number}_{n}", "look", sent) for n, sent in enumerate(each)]
        history.append(ChatMessage("assistant", said, calls))
        history += [ChatMessage("tool", text, tool_call_id=call.id, name="look") for call in calls]
    again = history = [*history, ChatMessage("assistant", text)]
    for _ in range(2):
        again = restore(decode(encode(list(ROUND_TRIPS[framework](again)))), list[ChatMessage])
    assert list(map(meaning, again)) == list(map(meaning, history))


def meaning(message):
    return message.role, message.content, message.tool_calls, message.tool_call_id, message.name
