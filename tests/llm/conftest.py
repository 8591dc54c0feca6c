import os
import re
import socket

import pytest

from highway_engine.models import default_gateway
from highway_engine.outbound import transport
from tests.rig.guided import K12, TRAINS, TRIP, Chat
from tests.rig.model import ModelServer

_SETTINGS = re.compile(r"^(HWE|OLLAMA|OPENAI|ANTHROPIC|AWS|AZURE|GOOGLE)_|_(API_KEY|BASE_URL)$")


@pytest.fixture(autouse=True)
def no_model_settings(monkeypatch):
    for name in filter(_SETTINGS.search, list(os.environ)):
        monkeypatch.delenv(name)
    yield
    default_gateway.close()


@pytest.fixture
def only_loopback(monkeypatch):
    """Fails the test if an SDK looks for any other host, and lets it send nothing there."""
    look_up, strays = socket.getaddrinfo, []

    def checked(host, *arguments, **options):
        if host != "127.0.0.1":
            strays.append(host)
            raise socket.gaierror(f"{host} is not a test's server")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", checked)
    monkeypatch.setattr(transport, "is_address", lambda host: False)  # so addresses pass here too
    yield
    assert strays == []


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


@pytest.fixture
def chat(model):
    return Chat(model)


@pytest.fixture
async def searched(chat):
    await chat.say("From Leeds to York tomorrow", ("Search", TRIP))
    return chat


@pytest.fixture
async def listed(searched):
    await searched.result({"trains": TRAINS})
    return searched


@pytest.fixture
async def booking(listed):
    await listed.say("The first", ("Book", K12))
    return listed
