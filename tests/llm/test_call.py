"""Which server is asked, with which key, and what happens when it fails."""

import asyncio
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from highway_engine.core.errors import InvalidInput
from highway_engine.llm import (
    MODEL_RETRY,
    ModelError,
    ModelUnavailable,
    ToolSchema,
    ToolsUnsupported,
    call_llm,
    current_gateway,
    parse_messages,
    parse_tool_choice,
    parse_tools,
)
from highway_engine.outbound import Blocked
from highway_engine.settings import Settings
from highway_engine.small_models.ready import ready_model
from tests.rig import free_port
from tests.rig.model import NO_TOOL_SUPPORT, Fail, ModelServer, Say, proposal

CLOCK = [ToolSchema("Clock", "Tell the time.")]


@pytest.fixture
def elsewhere(monkeypatch):
    """A second server, at an address that tenants may reach."""
    with ModelServer() as server:
        monkeypatch.setenv("HWE_ALLOW_HOSTS", f"127.0.0.1:{server.port}")
        server.respond = lambda request: "From elsewhere."
        yield server


async def failure(**options):
    with pytest.raises(ModelError) as raised:
        await call_llm("Hi", **options)
    return raised.value


@pytest.mark.parametrize(
    ("answer", "pause"),
    [
        (Fail(429, retry_after=7), 7),
        (Fail(529, headers={"retry-after-ms": 250, "retry-after": 9}), 0.25),
        (Fail(503, retry_after="soon"), MODEL_RETRY.delay),
        (Fail(429, "insufficient_quota"), None),
        (Fail(500, headers={"x-should-retry": "false"}), None),
        (Fail(404, "model not found"), None),
        (Fail(400), None),
    ],
)
async def test_the_retry_policy(model, answer, pause):
    model.script(answer)
    assert MODEL_RETRY.pause_after(1, await failure()) == pause


async def test_retry_after_may_be_a_date(model):
    model.script(Fail(429, retry_after=format_datetime(datetime.now(UTC) + timedelta(minutes=2))))
    assert 60 < (await failure()).retry_after <= 120


async def test_errors_name_their_remedy(model, monkeypatch):
    model.script(Fail(404, "model 'scripted' not found"))
    assert "ollama pull scripted" in str(await failure())
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{free_port()}")
    assert "Start it with `ollama serve`" in str(await failure())
    assert "the providers are ollama, openai" in str(await failure(provider="olama", model="x"))
    monkeypatch.delenv("HWE_MODEL")
    assert "Set HWE_MODEL" in str(await failure())


async def test_a_silent_server_times_out(model, monkeypatch):
    monkeypatch.setenv("HWE_MODEL_TIMEOUT", "1")
    model.script(Say("one two", hang_after=1))
    error = await failure()
    assert isinstance(error, ModelUnavailable)
    assert "HWE_MODEL_TIMEOUT" in str(error)


async def test_ollama_is_told_its_window_and_not_to_cut_the_prompt(model):
    day = {"type": "string", "format": "date"}
    parameters = {"properties": {"day": {"$ref": "#/$defs/Day"}}, "$defs": {"Day": day}}
    model.script("Hello.")

    await call_llm("Hi", context_tokens=4096, tools=[ToolSchema("Plan", "", parameters)])

    body = model.requests[0].body
    assert (body["options"], body["truncate"], body["shift"]) == ({"num_ctx": 4096}, False, False)
    sent = body["tools"][0]["function"]["parameters"]["properties"]["day"]
    assert sent == {"type": "string", "description": '(format: "date")'}


async def test_a_fallback_retracts_what_the_first_model_wrote(model):
    model.script(Say("Half a thought", cut_after=2), "Whole.")
    screen = []

    reply = await call_llm(
        "Hi",
        fallbacks=["openai/spare"],
        on_delta=lambda _, text: screen.append(text),
        on_discard=screen.clear,
    )

    assert (reply.model, screen) == ("openai/spare", ["Whole."])


async def test_a_call_is_retried_if_any_of_its_models_may_recover(model, monkeypatch):
    monkeypatch.setenv("HWE_FALLBACK_MODELS", "openai/spare")
    model.script(Fail(404), Fail(503))
    assert (await failure()).retryable


async def test_calls_wait_for_a_free_slot(model, monkeypatch):
    monkeypatch.setenv("HWE_MODEL_CONCURRENCY", "ollama=2,50")
    gate = threading.Event()
    model.respond = lambda request: Say("Hello.", gate=gate)
    calls = asyncio.gather(*(call_llm("Hi") for _ in range(6)))
    await asyncio.to_thread(model.wait_for_requests, 2)
    model.script("Another server has slots of its own.")
    await call_llm("Hi", model="openai/scripted")

    assert [request.wire for request in model.requests] == ["ollama", "ollama", "openai"]
    gate.set()
    assert len(await calls) == 6


async def test_a_model_that_refuses_tools_is_guided_from_then_on(model):
    model.script(NO_TOOL_SUPPORT, proposal("Clock"), proposal("Clock"))
    for _ in range(2):
        reply = await call_llm("What time is it?", tools=CLOCK)
        assert [call.name for call in reply.tool_calls] == ["Clock"]
    assert [request.tools for request in model.requests] == [["Clock"], [], []]


async def test_without_guidance_it_fails_at_once_and_says_why(model):
    model.script(NO_TOOL_SUPPORT)
    error = await failure(tools=CLOCK, guided=False)
    assert isinstance(error, ToolsUnsupported)
    assert "does not support tools" in str(error)
    assert not error.retryable


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_the_servers_key_goes_only_to_the_servers_url(model, elsewhere, provider):
    path = "/v1" if provider == "openai" else ""
    model.script("Hello.")

    await call_llm("Hi", base_url=f"{model.url}{path}/")
    await call_llm("Hi", base_url=elsewhere.url + path)
    await call_llm("Hi", base_url=elsewhere.url + path, api_key="tenant-key")

    assert f"server-{provider}-key" in str(model.requests[0].headers)
    assert not any("server-" in str(request.headers) for request in elsewhere.requests)
    assert "tenant-key" in str(elsewhere.requests[1].headers)


async def test_a_fallback_gets_neither_the_tenants_url_nor_its_key(model, elsewhere):
    elsewhere.script(Fail(503))
    model.script("Hello.")
    await call_llm("Hi", base_url=elsewhere.url, api_key="tenant-key", fallbacks=["openai/spare"])
    assert model.requests[0].headers["authorization"] == "Bearer server-openai-key"
    assert len(elsewhere.requests) == 1


async def test_a_tenants_url_passes_the_outbound_guard(model, elsewhere, monkeypatch):
    monkeypatch.delenv("HWE_ALLOW_HOSTS")
    with pytest.raises(Blocked):
        await call_llm("Hi", base_url=elsewhere.url)
    assert elsewhere.requests == []


@pytest.mark.parametrize("provider", ["ollama", "anthropic"])
async def test_a_redirect_is_not_followed(model, elsewhere):
    model.script(Fail(307, headers={"location": f"{elsewhere.url}/api/chat"}))
    assert "307" in str(await failure())
    assert elsewhere.requests == []


async def test_a_password_in_the_url_is_sent_and_not_shown(model, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", model.url.replace("//", "//me:hush@"))
    model.script(Fail(503))
    assert "hush" not in str(await failure())
    assert model.requests[0].headers["authorization"] == "Basic bWU6aHVzaA=="


@pytest.mark.parametrize("url", ["nowhere", "http://", "ftp://127.0.0.1"])
async def test_a_url_that_is_not_http_is_refused(model, url):
    assert "must look like https://HOST/PATH" in str(await failure(base_url=url))


async def test_the_operators_server_is_reached_through_the_proxy(model, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", "http://models.test")
    monkeypatch.setenv("http_proxy", model.url)
    monkeypatch.setenv("no_proxy", "")
    assert "no route http://models.test/api/chat" in str(await failure())


async def test_the_operator_can_remap_a_name_and_a_url(model, elsewhere, monkeypatch):
    monkeypatch.setenv("HWE_MODEL_MAP", "huge:cloud=small:3b, ollama/other=openai/spare")
    monkeypatch.setenv("HWE_BASE_URL_MAP", f"{elsewhere.url}={model.url}")
    model.respond = lambda request: "Hello."

    first = await call_llm("Hi", provider="ollama", model="huge:cloud", base_url=elsewhere.url)
    second = await call_llm("Hi", provider="ollama", model="other", base_url=f"{elsewhere.url}/x")

    assert (first.model, second.model) == ("ollama/small:3b", "openai/spare")
    assert elsewhere.requests == []


async def test_a_workflow_cannot_load_a_local_model_of_its_choice(model, tmp_path):
    assert "does not run" in str(await failure(model=f"local/{tmp_path}"))


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        (":8000", "http://127.0.0.1:8000"),
        ("gpu", "http://gpu:11434"),
        ("gpu/ollama", "http://gpu:11434/ollama"),
        ("[::1]", "http://[::1]:11434"),
        ("https://gpu/", "https://gpu"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, url):
    assert Settings.from_environment({"OLLAMA_HOST": host}).models.providers["ollama"].url == url


def test_the_demo_prefers_a_running_chat_model_with_tools(model, monkeypatch):
    monkeypatch.delenv("HWE_MODEL")
    model.models = {
        "embed": ["embedding"],
        "plain": ["completion"],
        "able": ["completion", "tools"],
    }
    with ready_model(current_gateway()) as name:
        assert name == "ollama/able"


def test_openai_style_input_is_understood():
    call = {"function": {"name": "Clock", "arguments": '{"zone": "UTC"}'}}
    asked, answered = parse_messages(
        [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_name": "Clock", "content": {"hour": 12}},
        ]
    )
    assert asked.tool_calls[0].arguments == {"zone": "UTC"}
    assert (answered.tool_call_id, answered.content) == (asked.tool_calls[0].id, '{"hour":12}')
    assert parse_tools([{"type": "function", "function": {"name": "Clock"}}])[0].name == "Clock"
    assert parse_tool_choice({"type": "function", "function": {"name": "Clock"}}) == "Clock"


@pytest.mark.parametrize("messages", ["Hi", [{"role": "robot"}], [{"role": "user", "content": 1}]])
def test_malformed_messages_are_refused(messages):
    with pytest.raises(InvalidInput, match="`messages` is not valid"):
        parse_messages(messages)
