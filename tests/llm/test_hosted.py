"""What hosted services refuse or send, as their SDKs and error messages describe it."""

import pytest

from highway_engine.llm import (
    BadReply,
    ChatMessage,
    ContextOverflow,
    ModelError,
    ModelRefused,
    ModelUnavailable,
    ToolSchema,
    Usage,
    call_llm,
    parse_messages,
    parse_tool_choice,
    parse_tools,
)
from tests.rig.hosted import bound_thought, complaint
from tests.rig.model import Call, Chunks, Fail, Say

CLOCK = [ToolSchema("Clock", "Tell the time.")]
QUESTION = ChatMessage("user", "Time?")

openai = pytest.mark.parametrize("provider", ["openai"])
anthropic = pytest.mark.parametrize("provider", ["anthropic"])


def answered(reply):
    results = [ChatMessage("tool", "12", tool_call_id=c.id, name=c.name) for c in reply.tool_calls]
    return [reply.message, *results]


def completion(*deltas, reason="stop", usage=None):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return Chunks([*chunks, {"choices": [{"finish_reason": reason}], "usage": usage}, "[DONE]"])


def fragment(name, arguments, **more):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **more}]}


def message(*blocks, reason="end_turn", **more):
    starts = [
        {"type": "content_block_start", "index": index, "content_block": block}
        for index, block in enumerate(blocks)
    ]
    end = {"type": "message_delta", "delta": {"stop_reason": reason, **more}}
    return Chunks([*starts, end, {"type": "message_stop"}])


def tool_use(id, **arguments):
    return {"type": "tool_use", "id": id, "name": "Clock", "input": arguments}


def thinking_in(request):
    blocks = (block for turn in request.body["messages"] for block in turn["content"])
    return [block for block in blocks if block["type"] == "thinking"]


def binds_thinking(request):
    problem = complaint(request)
    return Fail(400, problem) if problem else Say(calls=[Call("Clock")], **bound_thought(request))


@anthropic
@pytest.mark.parametrize("change", ["system", "tools", "model", "summary", "clip"])
async def test_thinking_goes_back_only_behind_what_it_followed(model, change):
    model.respond = binds_thinking
    history = [ChatMessage("user", "Hi"), ChatMessage("assistant", "Hello."), QUESTION]
    options = {"system": "Today is Monday.", "tools": CLOCK}

    async def two_rounds():
        for _ in range(2):
            history.extend(answered(await call_llm(messages=history, **options)))

    await two_rounds()
    options |= {
        "system": {"system": "Today is Tuesday."},
        "tools": {"tools": [*CLOCK, ToolSchema("Alarm")]},
        "model": {"model": "anthropic/spare"},
    }.get(change, {})
    history[:2] = {"summary": [], "clip": [ChatMessage("user", "H…"), history[1]]}.get(
        change, history[:2]
    )
    await two_rounds()

    assert [len(thinking_in(request)) for request in model.requests] == [0, 1, 0, 1]


@anthropic
async def test_thinking_keeps_its_place_and_is_dropped_if_refused_all_the_same(model):
    first, second = ({"type": "thinking", "thinking": t, "signature": t} for t in "ab")
    blocks = [first, {"type": "text", "text": "Wait."}, tool_use("a", z=1), second, tool_use("b")]
    model.script(message(*blocks), Fail(400, "Invalid `signature` in `thinking` block"), "Noon.")
    reply = await call_llm(messages=[QUESTION], tools=CLOCK)

    await call_llm(messages=[QUESTION, *answered(reply)], tools=CLOCK)

    assert model.requests[1].body["messages"][1]["content"] == blocks
    assert thinking_in(model.requests[2]) == []


@anthropic
async def test_anthropic_is_sent_no_blank_text_and_caches_only_conversations(model):
    model.script("Hello.", "Hello.")
    blanks = [ChatMessage("user", " "), ChatMessage("assistant", "\n"), ChatMessage("user", "")]
    await call_llm("Hi")
    await call_llm(messages=[QUESTION, ChatMessage("assistant", "Noon."), *blanks])

    once, chat = (request.body for request in model.requests)
    assert [turn["role"] for turn in chat["messages"]] == ["user", "assistant", "user"]
    assert all(block["text"].strip() for turn in chat["messages"] for block in turn["content"])
    assert ("cache_control" in once, "cache_control" in chat) == (False, True)


@openai
async def test_signatures_go_back_to_their_model_alone(model):
    signature = {"google": {"thought_signature": "c2ln"}}
    signed = fragment("Clock", "{}", extra_content=signature)
    model.script(completion({"reasoning_content": "Hm."}, signed, fragment("Clock", "{}")))
    model.respond = lambda request: "Noon."
    reply = await call_llm(messages=[QUESTION], tools=CLOCK, model="gemini-a")

    for name in ("gemini-a", "gemini-b", "other"):
        await call_llm(messages=[QUESTION, *answered(reply)], tools=CLOCK, model=name)

    sent = [request.body["messages"][1] for request in model.requests[1:]]
    stand_in = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    extras = [[call.get("extra_content") for call in each["tool_calls"]] for each in sent]
    assert extras == [[signature, None], [stand_in, None], [None, None]]
    assert [each.get("reasoning_content") for each in sent] == ["Hm.", None, None]


@openai
async def test_roles_take_turns_after_a_turn_with_no_answer(model):
    model.script("Noon.")
    await call_llm("Hello?", messages=[QUESTION])
    assert model.requests[0].messages == [{"role": "user", "content": "Time?\n\nHello?"}]


@openai
@pytest.mark.parametrize("call_id", ["functions.Clock:0", "x" * 41, 7.5])
async def test_a_stored_call_suits_every_provider(model, call_id):
    model.script(Call("multi_tool_use.parallel", id=call_id))
    (call,) = (await call_llm("Time?", tools=CLOCK)).tool_calls
    assert (call.id[:5], call.name) == ("call_", "multi_tool_use_parallel")


@openai
async def test_a_name_in_every_fragment_makes_one_call(model):
    pieces = ['{"zone":', '"UTC"}', ""]
    model.script(completion(*(fragment("Clock", piece, id="a", index=0) for piece in pieces)))
    reply = await call_llm("Time?", tools=CLOCK)
    assert [call.arguments for call in reply.tool_calls] == [{"zone": "UTC"}]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_parameters_are_a_plain_object_whose_arrays_have_items(model):
    schema = {"properties": {"ids": {"type": "array"}}, "anyOf": [{"required": ["ids"]}]}
    model.script("Hello.")
    await call_llm("Hi", tools=[ToolSchema("Find", "", schema)])
    (tool,) = model.requests[0].body["tools"]
    assert (tool.get("input_schema") or tool["function"]["parameters"]) == {
        "type": "object",
        "properties": {"ids": {"type": "array", "items": {}}},
        "description": '(anyOf: [{"required":["ids"]}])',
    }


@pytest.mark.parametrize(
    ("provider", "answer", "error", "words"),
    [
        ("anthropic", message(tool_use("a"), reason="refusal"), ModelRefused, "refusal"),
        (
            "anthropic",
            message(reason="refusal", stop_details={"explanation": "Unsafe."}),
            ModelRefused,
            "Unsafe",
        ),
        (
            "anthropic",
            message(tool_use("a"), reason="schema_enforcement_failed"),
            BadReply,
            "whole",
        ),
        ("openai", completion({"content": "So"}, reason="content_filter"), ModelRefused, "filter"),
        ("openai", completion({"refusal": "I "}, {"refusal": "can't."}), ModelRefused, "I can't"),
        ("openai", completion({"content": "So"}, reason="abort"), BadReply, "whole"),
        ("openai", completion(fragment("", "{}")), BadReply, "naming"),
        ("openai", completion({"content": [{"text": "So"}]}), ModelUnavailable, "malformed"),
    ],
)
async def test_a_reply_that_was_cut_short_is_no_answer(model, answer, error, words):
    model.script(answer)
    with pytest.raises(error, match=words) as raised:
        await call_llm("Time?", tools=CLOCK)
    assert raised.value.retryable == (error is not ModelRefused)


@openai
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


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_a_model_that_cannot_be_forced_keeps_its_tools(model):
    model.script(Fail(400, "This model does not support tool_choice any."), Call("Clock"))
    reply = await call_llm("Time?", tools=CLOCK, tool_choice="required")
    assert (reply.tool_calls[0].name, model.requests[1].tools) == ("Clock", ["Clock"])
    assert model.requests[1].body.get("tool_choice") in (None, {"type": "auto"})


@openai
@pytest.mark.parametrize(("said", "asked"), [("temperature is above 2", 1), ("bad tool_choice", 2)])
async def test_a_refusal_that_leaving_out_cannot_mend_is_reported(model, said, asked):
    model.respond = lambda request: Fail(400, said)
    with pytest.raises(ModelError, match=said):
        await call_llm("Hi", temperature=5)
    assert len(model.requests) == asked


async def test_one_callers_tools_cannot_have_the_others_guided(model):
    model.script(Fail(400, "Invalid schema: 'does not support tools'"), Fail(400), "Hello.")
    with pytest.raises(ModelError):
        await call_llm("Hi", tools=[ToolSchema("Odd")], tool_choice="required")
    await call_llm("Hi", tools=CLOCK)
    assert model.requests[-1].tools == ["Clock"]


@pytest.mark.parametrize(
    "answer",
    [
        Fail(400, "The input token count (1200000) exceeds the maximum number of tokens allowed"),
        Fail(400, "This model's maximum prompt length is 131072 but the request contains 140000"),
        Fail(400, "Range of input length should be [1, 30720]"),
        Fail(400, "input length and `max_tokens` exceed context limit"),
        Fail(413, "Payload"),
        Fail(429, "Request too large for this model on tokens per min (TPM)"),
    ],
)
async def test_each_services_words_for_too_long(model, answer):
    model.script(answer)
    with pytest.raises(ContextOverflow):
        await call_llm("Hi")


@openai
@pytest.mark.parametrize("status", [200, 400, 403])
async def test_no_error_quotes_the_key(model, status):
    said = "server-openai-key may not use this model"
    model.script(Chunks([{"error": said}]) if status == 200 else Fail(status, said))
    with pytest.raises(ModelError, match=r": \[secret\] may not use this model"):
        await call_llm("Hi")


@openai
async def test_a_pause_may_be_asked_for_in_the_body(model):
    error = {"message": "Slow down.", "details": [{"retryDelay": "34s"}]}
    model.script(Fail(429, body=[{"error": error}]))
    with pytest.raises(ModelUnavailable, match=r"429: Slow down\.$") as raised:
        await call_llm("Hi")
    assert raised.value.retry_after == 34


@openai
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
