"""Hosted models, against mocks of their APIs and through their real SDKs."""

import dataclasses
import json
import subprocess
import sys

import msgspec
import pytest
from pydantic_ai.providers import infer_provider_class

from highway_engine.core.errors import InvalidInput
from highway_engine.core.pacing import Pace, current_pace
from highway_engine.llm import (
    ChatMessage,
    ModelError,
    ModelUnavailable,
    RequestRejected,
    ToolSchema,
    Usage,
    call_llm,
    current_gateway,
)
from highway_engine.llm.providers.http import HttpModel
from highway_engine.outbound import Blocked
from highway_engine.settings import Settings
from highway_engine.settings.providers import provider_names
from tests.rig.model import Fail, ModelServer
from tests.rig.vendors import KEY, SEAL, THOUGHT, VENDORS, ZONE, VendorServer

CLOCK = [ToolSchema("Clock", "Tell the time.", {"properties": {"zone": {"type": "string"}}})]
QUESTION = ChatMessage("user", "Time?")

pytestmark = pytest.mark.usefixtures("only_loopback")
every_vendor = pytest.mark.parametrize("provider", VENDORS)


def only(*providers):
    return pytest.mark.parametrize("provider", providers)


@pytest.fixture
def vendor(provider, monkeypatch, tmp_path):
    with VendorServer(provider) as server:
        for name, value in server.env(tmp_path).items():
            monkeypatch.setenv(name, value)
        yield server


async def first_round(**options):
    """The conversation after a call and its result, as it comes back from the log."""
    reply = await call_llm(messages=[QUESTION], system="Be brief.", tools=CLOCK, **options)
    result = ChatMessage("tool", "12:00", tool_call_id=reply.tool_calls[0].id, name="Clock")
    stored = msgspec.json.encode([QUESTION, reply.message, result])
    return reply, msgspec.json.decode(stored, type=list[ChatMessage])


@every_vendor
async def test_a_round_of_tools_with_the_reasoning_sent_back(vendor, provider):
    pieces = []
    reply, messages = await first_round(on_delta=lambda *piece: pieces.append(piece))
    answer = await call_llm(messages=messages, system="Be brief.", tools=CLOCK)

    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("Clock", ZONE)]
    assert pieces == [("thinking", THOUGHT)]
    assert (answer.text, answer.model) == ("Noon.", f"{provider}/{vendor.vendor.model}")
    assert answer.usage == Usage(100, 7, cache_read_tokens=60)
    assert len(vendor.bodies) == 2


@only("openai-responses", "anthropic", "grok")
@pytest.mark.parametrize("is_paced", [False, True])
async def test_tokens_of_a_paced_reply_that_arrive_together_are_one_piece(vendor, is_paced):
    def tripled(body, stream=vendor.vendor.stream):
        return [piece * 3 if THOUGHT.encode() in piece else piece for piece in stream(body)]

    vendor.vendor = dataclasses.replace(vendor.vendor, stream=tripled)
    current_pace.set(Pace(lambda: None) if is_paced else None)
    pieces = []
    reply, _ = await first_round(on_delta=lambda channel, text: pieces.append(text))

    assert pieces == ([THOUGHT * 3] if is_paced else [THOUGHT] * 3)
    assert [call.arguments for call in reply.tool_calls] == [ZONE]


@every_vendor
async def test_headers_and_extra_body_are_sent(vendor):
    await first_round(headers={"X-Team": "support"}, extra_body={"flavour": "mint"})
    assert vendor.headers[0]["x-team"] == "support"
    assert '"flavour": "mint"' in json.dumps(vendor.bodies[0])


@pytest.mark.parametrize(
    ("provider", "sent"),
    [
        ("openai-responses", '"effort": "high"'),
        ("anthropic", '"effort": "high"'),
        ("google", '"HIGH"'),
        ("openrouter", '"effort": "high"'),
    ],
)
async def test_effort_is_asked_for_in_each_providers_words(vendor, sent):
    await first_round(effort="high")
    assert sent in json.dumps(vendor.bodies[0])


@every_vendor
@pytest.mark.parametrize(
    ("status", "error"), [(503, ModelUnavailable), (400, RequestRejected), (401, ModelError)]
)
async def test_a_failure_is_one_request_whose_error_does_not_quote_the_key(vendor, status, error):
    vendor.fails_with = status, {"error": {"code": status, "message": "No."}, "message": "No."}
    if vendor.provider not in ("bedrock", "google-cloud"):  # these never send their secret
        vendor.fails_with[1]["error"]["message"] = f"No, {KEY}."
    with pytest.raises(ModelError) as raised:
        await call_llm("Hi")
    assert (type(raised.value), len(vendor.bodies)) == (error, 1)
    assert KEY not in str(raised.value)


async def test_a_temperature_that_a_new_model_does_not_take_is_left_out(model):
    model.script(Fail(400, "Unsupported parameter: 'temperature'"), "Hello.")
    assert (await call_llm("Hi", model="openai-chat/new", temperature=0.2)).text == "Hello."
    assert [request.body.get("temperature") for request in model.requests] == [0.2, None]


@every_vendor
async def test_a_stream_without_its_end_is_no_answer(vendor):
    vendor.leaves_out_the_end = True
    with pytest.raises(ModelUnavailable):
        await call_llm("Time?", tools=CLOCK)


@only("openai-responses")
@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("cyber_policy", RequestRejected),
        ("server_error", ModelUnavailable),
        ("rate_limit_exceeded", ModelUnavailable),
    ],
)
async def test_a_response_that_fails_after_http_200(vendor, code, error):
    failed = {
        "id": "resp_1",
        "status": "failed",
        "output": [],
        "error": {"code": code, "message": "No."},
    }
    vendor.last_event = {"type": "response.failed", "sequence_number": 1, "response": failed}
    with pytest.raises(error):
        await call_llm("Hi")


@only("anthropic")
async def test_claude_is_not_cut_at_a_limit_of_ours_and_caches_only_conversations(vendor):
    await first_round()
    vendor.fails_with = 503, {}
    with pytest.raises(ModelUnavailable):
        await call_llm("Hi")
    assert vendor.bodies[0]["max_tokens"] >= 64_000
    assert ["cache_control" in json.dumps(body) for body in vendor.bodies] == [True, False]


@only("anthropic")
async def test_reasoning_goes_only_to_the_model_that_wrote_it(vendor):
    _, messages = await first_round()
    with pytest.raises(RequestRejected, match="must be passed back"):
        await call_llm(messages=messages, tools=CLOCK, model="anthropic/claude-haiku-4-5")
    assert THOUGHT not in json.dumps(vendor.bodies[1:])


@only("anthropic")
async def test_a_rejected_request_is_sent_once_more_without_the_reasoning(vendor):
    _, messages = await first_round()
    vendor.fails_with = 400, {"error": {"message": "Invalid signature"}}
    with pytest.raises(RequestRejected):
        await call_llm(messages=messages, tools=CLOCK)
    assert [SEAL in json.dumps(body) for body in vendor.bodies] == [False, True, False]


@only("openai-responses")
async def test_repaired_arguments_go_back_and_openai_keeps_no_copy(vendor):
    _, messages = await first_round()
    messages[1].tool_calls[0].arguments = {"zone": "CET"}
    await call_llm(messages=messages, tools=CLOCK)
    (call,) = (item for item in vendor.bodies[1]["input"] if item.get("type") == "function_call")
    assert (json.loads(call["arguments"]), vendor.bodies[1]["store"]) == ({"zone": "CET"}, False)


@only("anthropic")
async def test_a_conversation_stored_with_signed_parts_goes_on(vendor, monkeypatch):
    monkeypatch.setattr(vendor.vendor, "wants_back", "")
    signed = [{"data": {"type": "thinking", "signature": "old"}, "position": 0, "context": "1"}]
    call = {"id": "a", "name": "Clock", "arguments": {}}
    stored = [
        {"role": "user", "content": "Time?"},
        {"role": "assistant", "tool_calls": [call], "signed": signed},
        {"role": "tool", "content": "12:00", "tool_call_id": "a"},
    ]
    assert (await call_llm(messages=stored, tools=CLOCK)).text == "Noon."


@only("anthropic", "openai-responses", "google", "mistral", "deepseek", "azure", "grok")
async def test_a_workflows_url_is_guarded_and_gets_nothing_of_the_operators(vendor, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"x-gateway: {KEY}")
    monkeypatch.setenv("OPENAI_ORG_ID", KEY)
    with VendorServer(vendor.provider) as elsewhere:
        elsewhere.fails_with = 503, {}
        with pytest.raises(Blocked):
            await call_llm("Hi", base_url=elsewhere.url)
        assert elsewhere.bodies == []

        monkeypatch.setenv("HWE_ALLOW_HOSTS", "127.0.0.1")
        for key in (None, "tenants-key"):
            with pytest.raises(ModelUnavailable):
                await call_llm("Hi", base_url=elsewhere.url, api_key=key)
    assert [KEY in str(headers) for headers in elsewhere.headers] == [False, False]
    assert "tenants-key" in str(elsewhere.headers[1])


@only("azure")
async def test_a_models_name_cannot_lead_to_another_path(vendor):
    with pytest.raises(ModelError, match="cannot be the name"):
        await call_llm("Hi", model="azure/../files")
    assert vendor.bodies == []


@only("bedrock")
async def test_an_sdk_that_cannot_be_guarded_takes_no_url_from_a_workflow(vendor):
    with pytest.raises(ModelError, match="takes no base_url"):
        await call_llm("Hi", base_url=f"{vendor.url}/other")
    assert vendor.bodies == []


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("groq/llama", r"pydantic-ai-slim\[groq\]"),
        ("deepseek/deepseek-chat", "DEEPSEEK_API_KEY"),
        ("gemini/gemini-3-pro", "GEMINI_API_KEY"),
        ("claude-agent/sonnet", "does not offer"),
    ],
)
async def test_a_provider_that_is_not_set_up_says_what_it_lacks(model, name, remedy):
    with pytest.raises(ModelError, match=remedy) as raised:
        await call_llm("Hi", model=name)
    assert not raised.value.retryable


@pytest.mark.parametrize(
    "options",
    [
        {"headers": {"Host": "a.test"}},
        {"headers": {"a": "b\nc"}},
        {"extra_body": {"model": "x"}},
        {"effort": "huge"},
    ],
)
async def test_an_option_that_would_redirect_the_call_is_refused(model, options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        await call_llm("Hi", **options)


async def test_a_fallback_gets_no_headers_or_body_meant_for_the_first(model):
    model.script(Fail(503), "Hello.")
    await call_llm("Hi", headers={"x-pass": "1"}, extra_body={"top_k": 3}, fallbacks=["openai/b"])
    sent = [("x-pass" in each.headers, "top_k" in each.body) for each in model.requests]
    assert sent == [(True, True), (False, False)]


@pytest.mark.parametrize(
    ("url", "is_ours"),
    [("", False), ("https://eu.api.openai.com/v1", False), ("https://api.openai.com.test", True)],
)
def test_only_another_host_than_openais_gets_our_own_wire(url, is_ours, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    model = current_gateway().route("openai/gpt-5").model
    while hasattr(model, "wrapped"):
        model = model.wrapped
    assert isinstance(model, HttpModel) == is_ours


@only("openai-responses")
async def test_a_gateway_that_asks_for_the_responses_api_gets_it_from_then_on(vendor, monkeypatch):
    monkeypatch.setenv("HWE_MODEL", "openai/gpt-5.4")
    _, messages = await first_round()
    assert (await call_llm(messages=messages, tools=CLOCK)).text == "Noon."
    assert ["input" in body for body in vendor.bodies] == [False, True, True]


@only("openai")
async def test_a_self_hosted_models_name_may_begin_like_a_providers(model, monkeypatch):
    model.script("Hello.")
    assert (await call_llm("Hi", model="google/gemma-3")).model == "openai/google/gemma-3"
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    assert current_gateway().route("google/gemma-3").model.name == "google/gemma-3"


def test_the_providers_are_those_that_pydantic_ai_knows():
    for name in ("together", "github-copilot", "bedrock-mantle", "azure-responses"):
        assert name in provider_names()
        assert infer_provider_class(name)
        assert Settings.from_environment({"HWE_MODEL": f"{name}/x"}).models.default == f"{name}/x"


def test_a_self_hosted_call_does_not_import_pydantic_ai():
    program = (
        "import asyncio, sys; from highway_engine import call_llm;"
        "asyncio.run(call_llm('Hi', fallbacks=['anthropic/spare']));"
        "print({'pydantic_ai', 'openai'} & sys.modules.keys())"
    )
    with ModelServer() as server:
        server.script("Hello.")
        env = server.env("openai")
        done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True)
    assert done.stdout == b"set()\n", done.stderr
