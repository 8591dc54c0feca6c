"""What must hold whichever wire format a model speaks."""

import asyncio
import json

import pytest

from highway_engine.llm import (
    BadReply,
    ChatMessage,
    ContextOverflow,
    ModelError,
    ModelUnavailable,
    ToolSchema,
    Usage,
    call_llm,
)
from tests.rig.model import TOO_LONG, Call, Fail, Say

pytestmark = pytest.mark.parametrize("provider", ["ollama", "openai", "anthropic"])

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [ToolSchema("Weather", "The weather.", CITY), ToolSchema("Clock", "The time.", CITY)]


def shown(reply):
    return [(call.name, call.arguments) for call in reply.tool_calls]


async def test_text_and_thinking_stream_apart(model, provider):
    model.script(Say("Grüß dich,\u2028Ada.", thinking="A greeting.", usage=(11, 3)))
    pieces = []

    reply = await call_llm("Hi", system="Be brief.", on_delta=lambda *piece: pieces.append(piece))

    assert [channel for channel, _ in pieces] == ["thinking"] * 2 + ["text"] * 3
    assert (reply.text, reply.thinking) == ("Grüß dich,\u2028Ada.", "A greeting.")
    assert (reply.usage, reply.model) == (Usage(11, 3), f"{provider}/scripted")
    assert model.requests[0].messages == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hi"},
    ]


@pytest.mark.parametrize("same_index", [False, True])
@pytest.mark.parametrize("no_ids", [False, True])
async def test_parallel_calls_stay_apart_and_can_be_answered(model, provider, same_index, no_ids):
    same_index &= provider != "anthropic"  # whose API numbers its blocks
    calls = [Call("Weather", {"city": "Oslo"}), Call("Weather", {"city": "Rome"}), Call("Clock")]
    model.script(Say(calls=calls, same_index=same_index, no_ids=no_ids), "Cold, then warm.")
    question = ChatMessage("user", "Oslo and Rome?")

    reply = await call_llm(messages=[question], tools=TOOLS)
    results = [ChatMessage("tool", "1", tool_call_id=c.id, name=c.name) for c in reply.tool_calls]
    answer = await call_llm(messages=[question, reply.message, *results], tools=TOOLS)

    assert shown(reply) == [(call.name, call.arguments) for call in calls]
    assert len({call.id for call in reply.tool_calls}) == 3
    assert answer.text == "Cold, then warm."


async def test_an_id_that_the_conversation_has_used_is_replaced(model):
    model.respond = lambda request: Call("Clock", id="call_0")
    first = await call_llm("Time?", tools=TOOLS)
    history = [first.message, ChatMessage("tool", "noon", tool_call_id="call_0", name="Clock")]

    second = await call_llm("Again?", messages=history, tools=TOOLS)

    assert first.tool_calls[0].id == "call_0" != second.tool_calls[0].id


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Weather", "arguments": {"city": "Oslo"}}',
        '```json\n{"name": "Weather", "parameters": {"city": "Oslo"}}\n```',
        '<tool_call>[{"name": "Weather", "arguments": "{\\"city\\": \\"Oslo\\"}"}]</tool_call>',
    ],
)
async def test_a_call_written_as_text_becomes_a_call(model, text):
    model.script(text)
    screen = []

    reply = await call_llm(
        "Oslo?", tools=TOOLS, on_delta=lambda _, text: screen.append(text), on_discard=screen.clear
    )

    assert (shown(reply), reply.text, screen) == ([("Weather", {"city": "Oslo"})], "", [])


async def test_json_that_is_not_a_call_stays_text(model):
    texts = ['{"name": "Ada", "arguments": {}}', 'Send {"name": "Clock", "arguments": {}} to me.']
    model.script(*texts)
    for text in texts:
        reply = await call_llm("Show me.", tools=TOOLS)
        assert (reply.text, reply.tool_calls) == (text, [])


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (Say("one two three", cut_after=2), ModelUnavailable),
        (Say("one two three", cut_after=3), ModelUnavailable),
        (Say("one two three", error_after=1), ModelUnavailable),
        (Fail(503), ModelUnavailable),
        (Call("Weather", '{"city": "Os'), BadReply),
        (Say(""), BadReply),
    ],
)
async def test_a_broken_reply_is_an_error_to_retry(model, answer, error):
    model.script(answer)
    with pytest.raises(error) as raised:
        await call_llm("Oslo?", tools=TOOLS)
    assert raised.value.retryable
    assert len(model.requests) == 1


@pytest.mark.parametrize("calls", [[], [Call("Weather", {"city": "Oslo"})]])
async def test_a_reply_that_ran_out_of_tokens_too_early_is_not_retried(model, calls):
    model.script(Say(thinking="Hm.", calls=calls, truncated=True))
    with pytest.raises(BadReply, match="max_tokens") as raised:
        await call_llm("Oslo?", tools=TOOLS)
    assert not raised.value.retryable


async def test_a_wrong_key_fails_for_good_without_quoting_it(model, provider):
    model.script(Fail(401, "Incorrect API key provided: server-key"))
    with pytest.raises(ModelError, match=f"Check {provider.upper()}_API_KEY") as raised:
        await call_llm("Hi")
    assert not raised.value.retryable
    assert "server-key" not in str(raised.value)


async def test_a_prompt_that_is_too_long_says_so(model):
    model.script(TOO_LONG)
    with pytest.raises(ContextOverflow):
        await call_llm("Hi")


async def test_cancelling_closes_the_connection(model):
    model.script(Say("one two", hang_after=1))
    began = asyncio.Event()
    call = asyncio.create_task(call_llm("Hi", on_delta=lambda *_: began.set()))
    await began.wait()

    call.cancel()

    assert await asyncio.to_thread(model.requests[0].disconnected.wait, 30)


async def test_choice_none_lets_no_call_through(model):
    model.script(Say("No need.", calls=[Call("Clock")]))
    reply = await call_llm("Time?", tools=TOOLS, tool_choice="none")
    assert (reply.text, reply.tool_calls) == ("No need.", [])


@pytest.mark.parametrize("disobedience", ["I would rather chat.", Call("Weather")])
async def test_a_named_choice_is_enforced(model, disobedience):
    model.script(disobedience, json.dumps({"name": "Clock", "arguments": {"city": "Oslo"}}))

    reply = await call_llm("Oslo?", tools=TOOLS, tool_choice="Clock")

    assert model.requests[0].tools == ["Clock"]
    assert (shown(reply), reply.text) == ([("Clock", {"city": "Oslo"})], "")


async def test_a_model_that_never_obeys_required_fails(model):
    model.respond = lambda request: "No."
    with pytest.raises(BadReply):
        await call_llm("Oslo?", tools=TOOLS, tool_choice="required")


async def test_output_is_checked_against_its_schema(model):
    model.script('{"city": "Oslo"}', '{"city": 7}')
    assert (await call_llm("Where?", output_schema=CITY)).output == {"city": "Oslo"}
    with pytest.raises(BadReply, match="city"):
        await call_llm("Where?", output_schema=CITY)


async def test_with_tools_the_schema_binds_only_the_final_answer(model):
    model.script(Say("It is Oslo.", usage=(5, 1)), Say('{"city": "Oslo"}', usage=(7, 2)))
    reply = await call_llm("Where?", tools=TOOLS, output_schema=CITY)
    assert (reply.output, reply.usage) == ({"city": "Oslo"}, Usage(12, 3))
    assert not {"format", "response_format"} & model.requests[0].body.keys()
