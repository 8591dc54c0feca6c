"""A user's own `Model`, and what the engine does around it."""

import asyncio

import pytest

from highway_engine import Agent, Context, InvalidInput, workflow
from highway_engine.core.registry import Registry
from highway_engine.llm import (
    BadReply,
    ModelUnavailable,
    Reply,
    ToolCall,
    ToolSchema,
    ToolsUnsupported,
    Usage,
    call_llm,
    context_window,
    spent_on,
)
from highway_engine.models import open_gateway, override_models
from highway_engine.settings import Settings
from highway_engine.testing import Fail, LocalEngine, ScriptedModel
from tests.rig.model import NO_TOOL_SUPPORT, proposal

CLOCK = [ToolSchema("Clock", "Tell the time.")]
registry = Registry()
Agent("helper", "You help.", model="openai/gpt-4o", registry=registry)


class Echo:
    name = "example/echo"
    context_tokens = 4096

    async def generate(self, request):
        text = request.messages[-1].content
        request.on_delta("text", text)
        if text == "Break off":
            raise ModelUnavailable("The line went dead.")
        if text == "Refuse":
            request.on_discard()
            request.on_usage(Usage(7, 3))
            raise BadReply("Not this.")
        return Reply(f"You said: {text}")


class Replies:
    """Gives these replies in order, and raises those that are errors."""

    name = "example/replies"
    context_tokens = 4096

    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []

    async def generate(self, request):
        self.requests.append(request)
        if isinstance(reply := self.replies.pop(0), Exception):
            raise reply
        return reply


def using(model, **variables):
    return override_models(Settings.from_environment(variables), model)


async def _ask(prompt, tools):
    try:
        text = (await call_llm(prompt, tools=CLOCK if tools else (), account="test")).text
    except (ModelUnavailable, BadReply) as error:
        text = str(error)
    usage = await spent_on("test")
    return {"text": text, "tokens": [usage.input_tokens, usage.output_tokens]}


@workflow(registry=registry)
async def ask(ctx: Context, prompt: str, tools: bool = False):
    return await ctx.step("ask", _ask, prompt, tools)


def asked(engine, prompt, **inputs):
    run = engine.client.submit("ask", {"prompt": prompt, **inputs})
    return engine.result(run["workflow_run_id"])


@pytest.fixture(scope="module")
def echoing():
    with LocalEngine(Settings(), registry, model=Echo()) as engine:
        yield engine


def test_an_agent_talks_through_the_engines_model_whichever_it_names(echoing):
    run_id = echoing.client.submit("helper")["workflow_run_id"]
    answer = echoing.client.update(run_id, "user_message", {"message": "Hello"})
    assert answer["response"]["response"] == "You said: Hello"
    assert "message_delta" in [event["event_type"] for event in echoing.client.events(run_id)]


@pytest.mark.parametrize("prompt", ["Hello", "Break off"])
def test_tokens_that_a_model_does_not_count_are_estimated(echoing, prompt):
    assert min(asked(echoing, prompt)["tokens"]) > 0


def test_a_model_can_say_what_a_failed_request_cost(echoing):
    assert asked(echoing, "Refuse") == {"text": "Not this.", "tokens": [7, 3]}


def test_two_engines_keep_their_own_models(echoing):
    scripted = ScriptedModel("One.", "Two.")
    with LocalEngine(Settings(), registry, model=scripted) as other:
        assert asked(other, "Hi")["text"] == "One."
        assert asked(echoing, "Hi")["text"] == "You said: Hi"
        with scripted, ScriptedModel("Three."):
            assert asked(other, "Hi")["text"] == "Two."
            assert asked(echoing, "Hi")["text"] == "Three."
    assert asked(echoing, "Hi")["text"] == "You said: Hi"


def test_an_engine_uses_its_settings_and_not_the_environment(model, monkeypatch):
    model.script(NO_TOOL_SUPPORT, proposal("just_reply"), "Hello.")
    settings = Settings.from_environment(model.env())
    monkeypatch.setenv("HWE_MODEL", "anthropic/scripted")
    monkeypatch.setenv("HWE_GUIDED", "never")
    with LocalEngine(settings, registry) as engine:
        assert asked(engine, "Hi", tools=True)["text"] == "Hello."
    assert {request.wire for request in model.requests} == {"ollama"}

    # What that engine learnt of the model is not known outside it.
    model.script("Hello again.")
    monkeypatch.setenv("HWE_MODEL", "ollama/scripted")
    monkeypatch.delenv("HWE_GUIDED")
    asyncio.run(call_llm("Hi", tools=CLOCK))
    assert model.requests[-1].tools == ["Clock"]


async def test_a_fallback_takes_over_from_it(model):
    model.script("Whole.")
    screen = []
    with using(Echo(), **model.env(), HWE_FALLBACK_MODELS="openai/spare"):
        reply = await call_llm(
            "Break off", on_delta=lambda _, text: screen.append(text), on_discard=screen.clear
        )
    assert (reply.model, screen) == ("openai/spare", ["Whole."])


def test_a_script_answers_for_the_fallbacks_too(model):
    settings = Settings.from_environment(model.env() | {"HWE_FALLBACK_MODELS": "openai/spare"})
    with LocalEngine(settings, registry, model=ScriptedModel(Fail(), "Scripted.")) as engine:
        assert asked(engine, "Hi")["text"] == "Scripted."
    assert not model.requests


async def test_outside_an_engine_only_the_settings_of_models_are_checked(model, monkeypatch):
    model.script("Hello.")
    for name in ("HWE_DATABASE_URL", "HWE_BUSY_RUNS", "HWE_SMTP_URL", "HWE_TEMPORAL_TLS"):
        monkeypatch.setenv(name, "bogus")
    assert (await call_llm("Hi")).text == "Hello."
    monkeypatch.setenv("HWE_GUIDED", "bogus")
    with pytest.raises(InvalidInput, match="A setting is wrong: HWE_GUIDED"):
        await call_llm("Hi")


async def test_its_calls_wait_for_a_slot():
    class Counting(Echo):
        running = most = 0

        async def generate(self, request):
            self.running += 1
            self.most = max(self.most, self.running)
            await asyncio.sleep(0)
            self.running -= 1
            return Reply("Done.")

    with using(counting := Counting(), HWE_MODEL_CONCURRENCY="2"):
        await asyncio.gather(*(call_llm("Hi") for _ in range(6)))
    assert counting.most == 2


async def test_gateways_share_no_slots():
    with open_gateway(Settings(), Echo()) as one, open_gateway(Settings(), Echo()) as other:
        slots = one.slots(one.route())
        assert one.slots(one.route()) is slots
        assert other.slots(other.route()) is not slots


async def test_its_window_is_used_unless_the_call_gives_one():
    with using(Echo()):
        assert await context_window("openai/any") == 4096
        assert await context_window(context_tokens=99) == 99


async def test_it_is_held_to_the_tool_choice_and_the_schema():
    with using(Replies(Reply("No."), Reply('{"name": "Clock", "arguments": {}}'), Reply("[]"))):
        reply = await call_llm("Time?", tools=CLOCK, tool_choice="required")
        assert [call.name for call in reply.tool_calls] == ["Clock"]
        with pytest.raises(BadReply, match="does not fit the schema"):
            await call_llm("Time?", output_schema={"type": "object"})


async def test_its_calls_get_ids_that_any_provider_accepts():
    calls = [ToolCall(call_id, "Clock", {}) for call_id in ("a", "a", "", "not valid")]
    with using(Replies(Reply(tool_calls=calls))):
        ids = [call.id for call in (await call_llm("Time?", tools=CLOCK)).tool_calls]
    assert len(set(ids)) == 4
    assert ids[0] == "a"
    assert all(call_id.startswith("call_") for call_id in ids[1:])


async def test_it_is_guided_if_it_cannot_call_tools():
    with using(plain := Replies(ToolsUnsupported("No tools."), Reply(proposal("Clock")))):
        reply = await call_llm("What time is it?", tools=CLOCK)
    assert [call.name for call in reply.tool_calls] == ["Clock"]
    assert [len(request.tools) for request in plain.requests] == [1, 0]
