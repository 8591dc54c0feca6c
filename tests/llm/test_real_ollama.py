"""All three wire formats against a real Ollama. The model is too small to test judgement."""

import pytest

from highway_engine.llm import (
    Attachment,
    ChatMessage,
    ContextOverflow,
    FilesUnsupported,
    ModelError,
    ModelRequest,
    ToolSchema,
    ToolsUnsupported,
    call_llm,
    context_window,
    current_gateway,
)
from highway_engine.small_models.ready import ready_model
from tests.rig.ollama import real_ollama

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
every_wire = pytest.mark.parametrize("provider", ["ollama", "openai", "anthropic"])

CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
WEATHER = ToolSchema("Weather", "Tell the weather in a city.", CITY)


@pytest.fixture(scope="module")
def ollama_url(tmp_path_factory):
    with real_ollama(tmp_path_factory.mktemp("ollama")) as url:
        yield url


@pytest.fixture(autouse=True)
def ollama(ollama_url, provider, no_model_settings, monkeypatch):
    monkeypatch.setenv("HWE_MODEL", f"{provider}/tiny-tools")
    monkeypatch.setenv("HWE_CONTEXT_TOKENS", "4096")  # Ollama's own, so that it loads only once
    monkeypatch.setenv("OLLAMA_HOST", ollama_url)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{ollama_url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", ollama_url)


@every_wire
async def test_text_streams_until_the_limit():
    pieces = []
    reply = await call_llm("Tell a story.", max_tokens=8, on_delta=lambda _, t: pieces.append(t))
    assert len(pieces) > 1
    assert "".join(pieces) == reply.text
    assert (reply.truncated, reply.usage.output_tokens) == (True, 8)


@every_wire
async def test_a_call_is_parsed_and_its_result_is_read():
    question = ChatMessage("user", "Weather in Oslo?")
    reply = await call_llm(messages=[question], tools=[WEATHER], max_tokens=40)
    (call,) = reply.tool_calls
    assert (call.name, call.arguments) == ("Weather", {"city": "Oslo"})

    async def tokens_read(content):
        result = ChatMessage("tool", content, tool_call_id=call.id, name=call.name)
        answer = await call_llm(messages=[question, reply.message, result], max_tokens=3)
        return answer.usage.input_tokens

    assert await tokens_read("snow " * 50) > await tokens_read("snow") + 40


@every_wire
async def test_an_unknown_model_fails_for_good(provider):
    with pytest.raises(ModelError, match="absent") as raised:
        await call_llm("Hi", model=f"{provider}/absent")
    assert not raised.value.retryable


@pytest.mark.parametrize("provider", ["ollama", "openai"])
async def test_a_schema_constrains_the_output():
    reply = await call_llm("Write a poem.", output_schema=CITY | {"additionalProperties": False})
    assert reply.output == {"city": "Oslo"}


async def test_a_required_call_is_forced_though_ollama_ignores_the_choice():
    tool = ToolSchema("Zap", "Zap a city.", CITY | {"additionalProperties": False})
    reply = await call_llm("Weather in Lima?", tools=[tool], tool_choice="Zap", max_tokens=60)
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("Zap", {"city": "Oslo"})]


async def test_a_long_prompt_is_refused_and_not_cut():
    with pytest.raises(ContextOverflow):
        await call_llm("word " * 5000)


@pytest.mark.parametrize("provider", ["ollama", "openai"])
async def test_a_model_without_tools_is_guided(provider):
    options = {"tools": [WEATHER], "model": f"{provider}/tiny", "max_tokens": 10}
    with pytest.raises(ToolsUnsupported):
        await call_llm("Weather in Oslo?", guided=False, **options)
    reply = await call_llm("Weather in Oslo?", **options)
    assert reply.text or reply.tool_calls


def test_the_demo_finds_it(monkeypatch):
    monkeypatch.delenv("HWE_MODEL")
    with ready_model(current_gateway()) as name:
        assert name == "ollama/tiny-tools:latest"


async def test_a_model_without_vision_is_not_sent_an_image_that_ollama_would_ignore():
    image = Attachment("unread", "image/png", "dot.png", 1)
    request = ModelRequest([ChatMessage("user", "What is this?", attachments=[image])])
    with pytest.raises(FilesUnsupported, match="ollama/tiny-tools cannot read"):
        await current_gateway().route().model.generate(request)


async def test_the_window_comes_from_the_model(monkeypatch):
    monkeypatch.delenv("HWE_CONTEXT_TOKENS")
    assert await context_window() == 4096
