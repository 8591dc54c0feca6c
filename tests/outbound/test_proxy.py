"""Requests through the operator's proxy."""

import select
import socket
import ssl

import httpx2
import pytest

from highway_engine.core.errors import InvalidInput
from highway_engine.llm import call_llm
from highway_engine.models import default_gateway
from highway_engine.outbound import Blocked, ProxyRefused, Unreachable, fetch, transport
from highway_engine.settings import Settings
from highway_engine.testing.model_server import BackgroundServer, QuietHandler
from highway_engine.webhooks.signatures import new_secret
from tests.agents.stage import Chat, definition
from tests.outbound.test_fetch import self_signed
from tests.rig.bookings import Bookings
from tests.rig.mcp_servers import Library, serving
from tests.rig.model import Call, ModelServer
from tests.rig.network import PUBLIC


class Proxy(BackgroundServer):
    """Whatever it is asked for, it connects to the one loopback server that it was given."""

    def __init__(self):
        super().__init__(_Tunnel)
        self.port, self.target, self.status = self.server_port, None, 200
        self.asked = []


class _Tunnel(QuietHandler):
    def do_CONNECT(self):
        self.server.asked.append((self.path, self.headers["proxy-authorization"]))
        self.send_response(self.server.status)
        self.end_headers()
        if self.server.status == 200:
            self._relay(b"")

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.asked.append((self.path, self.headers["proxy-authorization"]))
        if self.server.status != 200:
            return self.send_error(self.server.status)
        del self.headers["proxy-authorization"]
        path = httpx2.URL(self.path).raw_path.decode()
        lines = [f"{self.command} {path} HTTP/1.1", *map(": ".join, self.headers.items())]
        return self._relay("\r\n".join([*lines, "connection: close", "", ""]).encode() + body)

    def do_GET(self):
        self.do_POST()

    def _relay(self, first):
        with socket.create_connection(("127.0.0.1", self.server.target.port)) as onward:
            onward.sendall(first)
            other = {self.connection: onward, onward: self.connection}
            while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                other[source].sendall(data)


@pytest.fixture
def proxy(network, shop):
    with Proxy() as server:
        network.add("proxy.test", server, address="10.0.0.8", port=3128)
        server.target = shop
        yield server
    default_gateway.close()


def through(url, **more):
    settings = Settings.from_environment({"HWE_PROXY": "http://me:p%40ss@proxy.test:3128", **more})
    return fetch("GET", url, allowed_hosts=settings.tools.allowed_hosts)


async def test_the_proxy_is_given_the_checked_address_and_the_login(network, proxy, shop):
    assert (await through("http://shop.test/")).is_success
    assert proxy.asked == [(f"{PUBLIC}:80", "Basic bWU6cEBzcw==")]
    assert network.connections == [("10.0.0.8", 3128)]
    assert shop.calls[0].headers["Host"] == "shop.test"
    assert "proxy-auth" not in str(shop.calls[0].headers).lower()


async def test_tls_runs_through_the_tunnel(proxy, tmp_path, monkeypatch):
    pem = tmp_path / "shop.pem"
    pem.write_bytes(self_signed("shop.test"))
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(pem)
    monkeypatch.setattr(transport, "_tls", lambda: ssl.create_default_context(cafile=pem))
    with Bookings(tls=serving) as proxy.target:
        assert (await through("https://shop.test/")).is_success


async def test_the_guard_still_refuses_private_hosts_and_those_it_cannot_check(network, proxy):
    network.names["inside.test"] = ["10.1.2.3"]
    for url in ("http://inside.test/", "http://proxy.test:3128/"):
        with pytest.raises(Blocked):
            await through(url)
    with pytest.raises(Unreachable, match="not found"):
        await through("http://unknown.test/")
    assert proxy.asked == []

    assert (await through("http://unknown.test/", HWE_ALLOW_HOSTS="unknown.test")).is_success
    assert proxy.asked[0][0] == "http://unknown.test/"


async def test_plain_http_needs_no_tunnel_if_the_proxy_cannot_find_another_address(proxy, shop):
    assert (await through(f"http://{PUBLIC}/a?b=c")).is_success
    assert (await through("http://shop.test/", HWE_ALLOW_HOSTS="shop.test")).is_success
    assert [target for target, _ in proxy.asked] == [f"http://{PUBLIC}/a?b=c", "http://shop.test/"]
    assert {login for _, login in proxy.asked} == {"Basic bWU6cEBzcw=="}
    assert shop.calls[1].headers["Host"] == "shop.test"
    with pytest.raises(Blocked):
        await through("http://10.1.2.3/")

    proxy.status = 407
    with pytest.raises(ProxyRefused, match=r"407.*HWE_PROXY"):
        await through(f"http://{PUBLIC}/")


@pytest.mark.slow
def test_an_engines_mcp_calls_and_webhooks_take_the_proxy(new_cluster):
    with (
        Proxy() as proxy,
        serving(Library().app) as library,
        Bookings() as receiver,
        ModelServer() as model,
        new_cluster() as cluster,
    ):
        cluster.serve(env=model.env() | {"HWE_PROXY": proxy.url, "HWE_ALLOW_HOSTS": "127.0.0.1"})
        with cluster.api() as api, cluster.client() as client:
            client.set_webhook("hook", url=f"{receiver.url}/in", secrets=[new_secret()])
            proxy.target = library
            model.script(Call("search", {"words": "Austen"}), "Found.", "They searched.")
            chat = Chat(api, api.start(definition({"mcp": {"url": library.url}})).id)
            assert chat.say("Search") == "Found."
            assert "Persuasion" in model.requests[-1].last["content"]
            assert {target for target, _ in proxy.asked} == {library.url}

            proxy.target = receiver
            chat.signal("end_chat")
            receiver.wait_for_calls()
            assert proxy.asked[-1][0] == f"{receiver.url}/in"


@pytest.mark.parametrize("listed", ["shop.test", f"{PUBLIC}/24"])
async def test_a_host_can_be_reached_directly(proxy, listed):
    assert (await through("http://shop.test/", HWE_NO_PROXY=listed)).is_success
    assert proxy.asked == []


@pytest.mark.parametrize(
    ("status", "error", "words"),
    [
        (407, ProxyRefused, r"proxy wants a login.*407.*HWE_PROXY"),
        (403, ProxyRefused, "proxy does not allow.*HWE_ALLOW_HOSTS"),
        (502, Unreachable, "proxy answered HTTP 502"),
    ],
)
async def test_a_proxys_refusal_is_named_as_the_proxys(proxy, status, error, words):
    proxy.status = status
    with pytest.raises(error, match=words) as raised:
        await through("http://shop.test/")
    assert "p@ss" not in str(raised.value)


@pytest.mark.parametrize("provider", ["ollama", "anthropic"])
@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_407_on_the_way_to_the_operators_model(proxy, monkeypatch, provider, scheme):
    proxy.status = 407
    for name in ("OLLAMA_HOST", "ANTHROPIC_BASE_URL"):
        monkeypatch.setenv(name, f"{scheme}://models.test")
    monkeypatch.setenv(f"{scheme}_proxy", "http://10.0.0.8:3128")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(ProxyRefused, match=f"407.*{scheme.upper()}_PROXY"):
        await call_llm("Hi", model=f"{provider}/any")


async def test_a_workflows_model_is_reached_through_the_proxy(proxy, monkeypatch):
    monkeypatch.setenv("HWE_PROXY", "http://proxy.test:3128")
    with ModelServer() as proxy.target:
        proxy.target.script("Hello.")
        reply = await call_llm("Hi", model="openai/any", base_url="http://shop.test/v1")
    assert (reply.text, len(proxy.asked)) == ("Hello.", 1)


def test_a_wrong_proxy_is_refused_without_showing_it():
    with pytest.raises(InvalidInput, match="HWE_PROXY must look like") as raised:
        Settings.from_environment({"HWE_PROXY": "socks5://me:hush@proxy.test"})
    assert "hush" not in str(raised.value)
