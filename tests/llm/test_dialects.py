"""The ways in which self-hosted servers differ."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from highway_engine.core.errors import InvalidInput
from highway_engine.llm import (
    BadReply,
    ChatMessage,
    ContextOverflow,
    ModelError,
    ModelRefused,
    RequestRejected,
    ToolSchema,
    Usage,
    call_llm,
    parse_messages,
    parse_tool_choice,
    parse_tools,
)
from highway_engine.llm.providers.text import ThinkTags, WholeCharacters
from tests.rig.model import Call, Chunks, Fail, Say

CLOCK = [ToolSchema("Clock", "Tell the time.")]
QUESTION = ChatMessage("user", "Time?")

ollama = pytest.mark.parametrize("provider", ["ollama"])
both = pytest.mark.parametrize("provider", ["ollama", "openai"])


@pytest.fixture
def provider():
    return "openai"


def answered(reply):
    results = [ChatMessage("tool", "12", tool_call_id=c.id, name=c.name) for c in reply.tool_calls]
    return [reply.message, *results]


def completion(*deltas, reason="stop", usage=None):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return Chunks([*chunks, {"choices": [{"finish_reason": reason}], "usage": usage}, "[DONE]"])


def fragment(name, arguments, **more):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **more}]}


async def test_roles_take_turns_after_a_turn_with_no_answer(model):
    model.script("Noon.")
    await call_llm("Hello?", messages=[QUESTION])
    assert model.requests[0].messages == [{"role": "user", "content": "Time?\n\nHello?"}]


@pytest.mark.parametrize("call_id", ["functions.Clock:0", "x" * 41, 7.5])
async def test_a_stored_call_suits_every_provider(model, call_id):
    model.script(Call("multi_tool_use.parallel", id=call_id))
    (call,) = (await call_llm("Time?", tools=CLOCK)).tool_calls
    assert (call.id[:5], call.name) == ("call_", "multi_tool_use_parallel")


async def test_a_name_in_every_fragment_makes_one_call(model):
    pieces = ['{"zone":', '"UTC"}', ""]
    model.script(completion(*(fragment("Clock", piece, id="a", index=0) for piece in pieces)))
    reply = await call_llm("Time?", tools=CLOCK)
    assert [call.arguments for call in reply.tool_calls] == [{"zone": "UTC"}]


async def test_each_field_that_a_model_refuses_is_left_out(model):
    complaints = {
        "max_tokens": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        "temperature": "Unsupported value: 'temperature' does not support 0.2 with this model.",
        "stream_options": "stream_options: Extra inputs are not permitted",
        "response_format": "Invalid schema for response_format 'answer'",
    }
    model.respond = lambda request: next(
        (Fail(400, said) for field, said in complaints.items() if field in request.body), "[1]"
    )
    reply = await call_llm("Count.", temperature=0.2, max_tokens=9, output_schema={"type": "array"})
    assert (reply.output, model.requests[-1].body["max_completion_tokens"]) == ([1], 9)


async def test_one_callers_tools_cannot_have_the_others_guided(model):
    model.script(Fail(400, "Invalid schema: 'does not support tools'"), Fail(400), "Hello.")
    with pytest.raises(ModelError):
        await call_llm("Hi", tools=[ToolSchema("Odd")], tool_choice="required")
    await call_llm("Hi", tools=CLOCK)
    assert model.requests[-1].tools == ["Clock"]


@pytest.mark.parametrize("status", [200, 400, 403])
async def test_no_error_quotes_the_key(model, status):
    said = "server-openai-key may not use this model"
    model.script(Chunks([{"error": said}]) if status == 200 else Fail(status, said))
    with pytest.raises(ModelError, match=r": \[secret\] may not use this model"):
        await call_llm("Hi")


async def test_usage_takes_in_reasoning_and_is_never_negative_or_missing(model):
    counts = {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 90}
    model.script(completion({"content": "Hi"}, usage=counts), Say("Hi", usage=(3, -9)))
    model.script(completion({"content": "word " * 300}))
    reasoned, negative, missing = [(await call_llm("word " * 600)).usage for _ in range(3)]
    assert (reasoned, negative) == (Usage(5, 85), Usage(3, 0))
    assert missing.input_tokens > 600
    assert missing.output_tokens > 300


def test_the_sdks_other_spellings_are_understood():
    parts = [{"type": "text", "text": "Be"}, {"type": "text", "text": "brief."}]
    schema = {"type": "object", "required": ["zone"]}
    tool = {"name": "Clock", "description": None, "input_schema": schema}
    assert parse_messages([{"role": "developer", "content": parts}]) == [
        ChatMessage("system", "Be\nbrief.")
    ]
    assert parse_tools([tool]) == [ToolSchema("Clock", "", schema)]
    assert [parse_tool_choice({"type": mode}) for mode in ("none", "any")] == ["none", "required"]


def cut_up(data, whole):
    cuts = sorted(data.draw(st.sets(st.integers(0, len(whole)))))
    return [whole[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]


@given(st.data(), st.text("a<>/ thin", max_size=12), st.text("b<>/ think", max_size=12))
def test_think_tags_are_found_wherever_the_chunks_end(data, thought, answer):
    tags = ThinkTags()
    chunks = cut_up(data, f"\n<think>{thought}</think>\n\nSo {answer}")
    pieces = [*(piece for chunk in chunks for piece in tags.feed(chunk)), tags.end()]
    written = [(c, "".join(t for each, t in pieces if each == c)) for c in ("thinking", "text")]
    assert written == [("thinking", thought), ("text", f"So {answer}")]


@given(st.data(), st.text("aé漢😀🏳"))
def test_a_character_is_whole_wherever_the_chunks_end(data, text):
    units = text.encode("utf-16-be")
    halves = "".join(chr(int.from_bytes(units[i : i + 2])) for i in range(0, len(units), 2))
    in_bytes = [part.decode(errors="surrogateescape") for part in cut_up(data, text.encode())]
    for chunks in (cut_up(data, halves), in_bytes):
        assert "".join(map(WholeCharacters().feed, chunks)) == text


@both
@pytest.mark.parametrize(
    ("said", "thinking", "text"),
    [
        ("<think>Let me see. </think>\n\nNoon.", "Let me see. ", "Noon."),
        ("Let me see.\n</think>\n\nNoon.", "Let me see.\n", "Noon."),
        ("Use <think> and </think> tags.", "", "Use <think> and </think> tags."),
        ("<th", "", "<th"),
    ],
)
async def test_thinking_between_tags_is_not_the_answer(model, said, thinking, text):
    model.script(said)
    shown = []
    reply = await call_llm("Hi", on_delta=lambda *each: shown.append(each), on_discard=shown.clear)
    assert (reply.thinking, reply.text) == (thinking, text)
    assert "".join(piece for channel, piece in shown if channel == "text") == text


async def test_content_may_be_a_list_of_parts(model):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    model.script(completion({"content": [thought]}, {"content": [{"type": "text", "text": "So."}]}))
    reply = await call_llm("Hi")
    assert (reply.thinking, reply.text) == ("Hm.", "So.")


async def test_an_emoji_may_be_split_in_text_and_in_arguments(model):
    halves = [{"content": "Hi \ud83d"}, {"content": "\ude00"}]
    calling = [fragment("Clock", '{"a": "\ud83d', id="a"), fragment(None, '\ude00"}')]
    model.script(completion(*halves, *calling))
    reply = await call_llm("Hi", tools=CLOCK)
    assert (reply.text, reply.tool_calls[0].arguments) == ("Hi 😀", {"a": "😀"})


@pytest.mark.parametrize("name", [None, "Clock"])
@pytest.mark.parametrize("pieces", [['{"a":', "1}"], ["", '{"a":1}'], ['{"a":1}', "{}"]])
async def test_an_empty_object_beside_the_real_arguments_is_dropped(model, name, pieces):
    rest = (fragment(name, piece, id="a", index=0) for piece in pieces)
    model.script(completion(fragment("Clock", "{}", id="a", index=0), *rest))
    assert [call.arguments for call in (await call_llm("Hi", tools=CLOCK)).tool_calls] == [{"a": 1}]


@pytest.mark.parametrize(("provider", "field"), [("ollama", "thinking"), ("openai", "reasoning")])
async def test_thinking_goes_back_to_its_model_alone(model, field):
    model.script(Say(thinking="Check it.", calls=[Call("Clock")]), "Noon.", "Noon.")
    reply = await call_llm(messages=[QUESTION], tools=CLOCK)
    for name in ("scripted", "other"):
        await call_llm(messages=[QUESTION, *answered(reply)], tools=CLOCK, model=name)
    sent = [request.body["messages"][1].get(field) for request in model.requests[1:]]
    assert sent == ["Check it.", None]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_no_users_message_follows_a_result(model):
    model.script(Call("Clock"), "Fine.")
    reply = await call_llm(messages=[QUESTION], tools=CLOCK)
    await call_llm("Never mind", messages=[QUESTION, *answered(reply)], tools=CLOCK)
    roles = [message["role"] for message in model.requests[1].messages]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]


@pytest.mark.parametrize("provider", ["ollama", "openai", "anthropic"])
@pytest.mark.parametrize("second", ["It is noon.", ""])
async def test_silence_after_a_result_is_asked_about_once_and_is_no_error(model, second):
    model.script(Call("Clock"), Say(""), Say(second))
    reply = await call_llm(messages=[QUESTION], tools=CLOCK)
    assert (await call_llm(messages=[QUESTION, *answered(reply)], tools=CLOCK)).text == second
    assert [request.last["role"] for request in model.requests] == ["user", "tool", "user"]


async def test_at_temperature_zero_a_bad_reply_is_not_asked_for_again_unchanged(model):
    model.respond = lambda request: "No JSON."
    with pytest.raises(BadReply) as raised:
        await call_llm("Count.", temperature=0, output_schema={"type": "array"})
    first, second = (request.messages for request in model.requests)
    assert first != second
    assert not raised.value.retryable


@ollama
@pytest.mark.parametrize(
    ("trained", "parameters", "window"),
    [
        (2048, "", 2048),
        (131072, "", 32768),
        (131072, "stop x\nnum_ctx  65536", 65536),
        (0, "", 8192),
    ],
)
async def test_ollamas_window_is_sized_from_the_model(model, trained, parameters, window):
    facts = {"general.architecture": "qwen3", "qwen3.context_length": trained}
    model.shown = {"model_info": facts, "parameters": parameters}
    model.script("Hello.", "Hello.")
    await call_llm("Hi")
    model.shown = {}
    await call_llm("Hi", context_tokens=512)
    assert [request.body["options"]["num_ctx"] for request in model.requests] == [window, 512]


@ollama
async def test_ollamas_window_is_kept_within_memory(model):
    sizes = {"context_length": 32768, "block_count": 48, "embedding_length": 5120}
    sizes |= {"attention.head_count": 40, "attention.head_count_kv": 8}
    model.shown = {"model_info": {f"qwen2.{name}": size for name, size in sizes.items()}}
    model.script(Fail(500, "model requires more system memory (13 GiB)"), "Hello.", "Hello.")
    await call_llm("Hi")
    await call_llm("Hi")
    assert [each.body["options"]["num_ctx"] for each in model.requests] == [16384, 8192, 8192]


@pytest.mark.parametrize(
    ("provider", "options", "sent"),
    [
        ("ollama", {"effort": "max"}, {"think": "high"}),
        ("ollama", {"thinking": False, "effort": "low"}, {"think": False}),
        (
            "ollama",
            {"context_tokens": 512, "extra_body": {"options": {"seed": 1}}},
            {"options": {"num_ctx": 512, "seed": 1}},
        ),
        ("openai", {"effort": "low"}, {"reasoning_effort": "low"}),
        ("openai", {"thinking": False}, {"chat_template_kwargs": {"enable_thinking": False}}),
    ],
)
async def test_thinking_effort_and_extra_fields(model, options, sent):
    model.script("Hello.")
    await call_llm("Hi", **options)
    assert {name: model.requests[0].body[name] for name in sent} == sent


async def test_a_query_in_the_url_stays_at_its_end(model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1?api-version=1")
    model.script("Hello.")
    assert (await call_llm("Hi")).text == "Hello."


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (completion({"content": "So"}, reason="content_filter"), ModelRefused),
        (completion({"refusal": "I "}, {"refusal": "can't."}), ModelRefused),
        (completion({"content": "So"}, reason="abort"), BadReply),
        (completion(fragment("", "{}")), BadReply),
        (completion({"content": 7}), BadReply),
        (Chunks([{"error": {"code": 400, "message": "No."}}]), RequestRejected),
        (Fail(400, "bad tool_choice"), RequestRejected),
        (Fail(413, "Payload"), ContextOverflow),
        (Fail(429, "Request too large for this model on tokens per min (TPM)"), ContextOverflow),
    ],
)
async def test_what_is_no_answer_is_never_asked_for_twice_alike(model, answer, error):
    model.respond = lambda request: answer
    with pytest.raises(error):
        await call_llm("Time?", tools=CLOCK)
    bodies = [json.dumps(request.body) for request in model.requests]
    assert len(set(bodies)) == len(bodies)


async def test_messages_and_tools_may_be_plain_dicts(model):
    model.script(Call("Clock"), "Noon.")
    messages = [{"role": "user", "content": [{"type": "text", "text": "Time?"}]}]
    tools = [{"type": "function", "function": {"name": "Clock"}}, {"name": "Alarm"}]
    reply = await call_llm(messages=messages, tools=tools)
    messages += [reply.message, {"role": "tool", "content": "12"}]
    assert (await call_llm(messages=messages, tools=tools)).text == "Noon."
    assert model.requests[1].tools == ["Clock", "Alarm"]
    with pytest.raises(InvalidInput, match="`messages` is not valid"):
        await call_llm(messages=["Time?"])
