"""`ScriptedModel`, as a user's test would use it."""

import os

import pytest

from highway_engine.llm import ModelError, ToolSchema, call_llm
from highway_engine.testing import Call, Fail, Say, ScriptedModel


async def test_each_call_takes_the_next_answer_whichever_model_it_names():
    tools = [ToolSchema("track")]
    answers = (
        "Hello there.",
        [Call("track", {"id": 1})] * 2,
        Say("Wait.", [Call("track")]),
        {"a": 1},
    )
    with ScriptedModel(*answers, lambda request: request.last["content"]) as model:
        text = await call_llm("Hi", model="anthropic/any", base_url="http://127.0.0.1:1")
        calls, both = [await call_llm("Hi", tools=tools) for _ in range(2)]
        output = await call_llm("Hi", output_schema={"type": "object"})
        echo = await call_llm("Echo")
    assert (text.text, output.output, echo.text) == ("Hello there.", {"a": 1}, "Echo")
    assert [call.arguments for call in calls.tool_calls] == [{"id": 1}] * 2
    assert (both.text, both.tool_calls[0].name) == ("Wait.", "track")
    assert [request.tools for request in model.requests] == [[], ["track"], ["track"], [], []]


async def test_a_failure_and_the_end_of_the_script_are_reported():
    with ScriptedModel(Fail(503, "busy")):
        for words in ("busy", "script has run out"):
            with pytest.raises(ModelError, match=words):
                await call_llm("Hi")


def test_the_settings_are_put_back(monkeypatch):
    monkeypatch.setenv("HWE_MODEL", "openai/real")
    with ScriptedModel():
        assert os.environ["HWE_MODEL"] != "openai/real"
    assert (os.environ["HWE_MODEL"], os.environ.get("HWE_MODEL_MAP")) == ("openai/real", None)
