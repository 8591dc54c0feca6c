"""How a call reaches its server."""

from base64 import b64encode

import pytest

from highway_engine.llm import ModelError, call_llm


async def test_credentials_in_the_url_are_sent_as_basic_authentication(model, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", model.url.replace("//", "//ann:p%40ss@"))
    model.script("Hello.")
    await call_llm("Hi")
    headers = model.requests[0].headers
    assert headers["authorization"] == f"Basic {b64encode(b'ann:p@ss').decode()}"


async def test_a_remote_server_is_reached_through_the_operators_proxy(model, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", "http://models.invalid")
    monkeypatch.setenv("http_proxy", model.url)
    with pytest.raises(ModelError, match=r"no route http://models\.invalid/api/chat"):
        await call_llm("Hi")  # a proxy is sent the whole URL, which this stand-in does not know


async def test_a_url_with_no_host_is_refused(model, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", "http:///models")
    with pytest.raises(ModelError, match="must look like"):
        await call_llm("Hi")
