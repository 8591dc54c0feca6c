"""`ScriptedModel`, as a user's test would use it."""

import os
import subprocess
import sys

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


async def test_it_changes_no_variable_and_takes_calls_only_while_it_is_entered(monkeypatch):
    monkeypatch.delenv("HWE_MODEL", raising=False)
    monkeypatch.setenv("HWE_GUIDED", "always")
    before = dict(os.environ)
    with ScriptedModel(Call("track"), "Outer."):
        assert dict(os.environ) == before
        assert (await call_llm("Hi", tools=[ToolSchema("track")])).tool_calls
        with ScriptedModel("Inner."):
            assert (await call_llm("Hi")).text == "Inner."
        assert (await call_llm("Hi")).text == "Outer."
    with pytest.raises(ModelError, match="No default model"):
        await call_llm("Hi")


async def test_it_takes_the_calls_to_fallbacks_too():
    with ScriptedModel(Fail(503), "Spare."):
        assert (await call_llm("Hi", fallbacks=["openai/any"])).text == "Spare."


def test_another_process_reaches_it_through_its_settings():
    code = "import asyncio, highway_engine as hwe; print(asyncio.run(hwe.call_llm('Hi')).text)"
    with ScriptedModel("Hello.") as model:
        printed = subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | model.env()
        )
    assert (printed, model.requests[0].last["content"]) == (b"Hello.\n", "Hi")
