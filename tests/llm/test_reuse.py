"""Connections to the operator's model server."""

import asyncio
import json

import pytest

from highway_engine.llm import call_llm
from highway_engine.testing.model_server import BackgroundServer, QuietHandler
from tests.rig import eventually


class KeepsAlive(QuietHandler):
    """Answers with the client's port. Asked to, it hangs up on a used connection."""

    protocol_version = "HTTP/1.1"
    was_used = False

    def do_POST(self):
        if self.read_json()["messages"][-1]["content"] == "hang up" and self.was_used:
            self.close_connection = True
            return
        self.was_used = True
        body = json.dumps({"message": {"content": str(self.client_address[1])}, "done": True})
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def finish(self):
        self.server.closed.add(str(self.client_address[1]))
        super().finish()


@pytest.fixture
def server(monkeypatch):
    with BackgroundServer(KeepsAlive) as server:
        server.closed = set()
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        yield server


async def port_of(text):
    return (await call_llm(text, model="ollama/any", context_tokens=512)).text


async def test_a_connection_is_used_again_replaced_if_stale_and_closed_when_idle(server):
    first = await port_of("Hi")
    assert await port_of("Hi") == first
    assert await port_of("hang up") != first
    ports = set(await asyncio.gather(*(port_of("Hi") for _ in range(5))))
    assert len(ports) == 5
    await asyncio.to_thread(eventually, lambda: ports <= server.closed)


def test_a_connection_ends_with_its_event_loop(server):
    port = asyncio.run(port_of("Hi"))
    eventually(lambda: port in server.closed)
