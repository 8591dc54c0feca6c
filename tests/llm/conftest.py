import os

import pytest

from highway_engine.models import default_gateway
from tests.rig.model import ModelServer


@pytest.fixture(autouse=True)
def no_model_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("HWE_", "OLLAMA_", "OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    yield
    default_gateway.close()


@pytest.fixture
def provider():
    return "ollama"


@pytest.fixture
def model(provider, monkeypatch):
    """A scripted server, set as the default model."""
    with ModelServer() as server:
        for name, value in server.env(provider).items():
            monkeypatch.setenv(name, value)
        yield server
