"""The HTTP connection to the operator's model server, against servers that write raw bytes."""

import asyncio
import ssl
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from types import SimpleNamespace

import httpx2
import pytest

from highway_engine.outbound import Connection, transport
from tests.outbound.test_fetch import self_signed

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
CHUNKS = b"2\r\nhe\r\n3;note=x\r\nllo\r\n0\r\n\r\n"
SIZED = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"


@asynccontextmanager
async def serving(network, answer, *, bytewise=False, closes=True, tls=None):
    """Yields a function that sends a request. Its `clients` are the connections that were made."""
    clients = []

    async def handle(reader, writer):
        clients.append(writer)
        with suppress(OSError, asyncio.IncompleteReadError):
            while await reader.readuntil(b"\r\n\r\nhi"):
                for part in [bytes([byte]) for byte in answer] if bytewise else [answer]:
                    writer.write(part)
                    await asyncio.sleep(0)
                if closes:
                    break
        writer.close()

    async def post(timeout=60, **headers):
        url = f"{'https' if tls else 'http'}://model.test/"
        extensions = {"timeout": {"read": timeout}}
        request = httpx2.Request("POST", url, content=b"hi", headers=headers, extensions=extensions)
        async with aclosing(await connection.handle_async_request(request)) as response:
            return response.status_code, [part async for part in response.aiter_raw()]

    post.clients = clients
    async with await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls) as listening:
        own = SimpleNamespace(port=listening.sockets[0].getsockname()[1])
        network.add("model.test", own, port=443 if tls else 80)
        async with aclosing(Connection()) as connection:
            yield post


@pytest.fixture
def server(network):
    return partial(serving, network)


@pytest.mark.parametrize("bytewise", [False, True])
@pytest.mark.parametrize(
    "answer",
    [
        SIZED,
        CHUNKED + CHUNKS,
        CHUNKED + b"5\r\nhello\r\n0\r\nTrailer: x\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\nTransfer-Encoding: chunked\r\n\r\n" + CHUNKS,
        b"HTTP/1.0 200 OK\r\n\r\nhello",
        b"HTTP/1.1 200\nContent-Length: 5\n\nhello",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + SIZED,
        SIZED + b"junk",
        SIZED + SIZED,
    ],
)
async def test_a_response_is_read_whole_however_it_is_framed(server, answer, bytewise):
    async with server(answer, bytewise=bytewise) as post:
        status, parts = await post()
    assert (status, b"".join(parts)) == (200, b"hello")


async def test_chunks_that_arrive_together_are_passed_on_as_one(server):
    async with server(CHUNKED + CHUNKS) as post:
        assert await post() == (200, [b"hello"])


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        SIZED[:20],
        SIZED[:-1],
        CHUNKED + CHUNKS[:-5],
        CHUNKED + b"zz\r\n",
        b"SSH-2.0-OpenSSH\r\n",
        b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
        pytest.param(SIZED.replace(b"Cont", b"A: " + b"b" * 500_000 + b"\r\nCont"), id="huge"),
    ],
)
async def test_a_response_that_is_cut_or_malformed_is_an_error(server, answer):
    async with server(answer) as post:
        with pytest.raises(httpx2.RemoteProtocolError):
            await post()


@pytest.mark.parametrize(
    ("answer", "connections"),
    [
        (CHUNKED + CHUNKS, 1),
        (SIZED.replace(b"OK", b"OK\r\nConnection: close"), 2),
        (SIZED + SIZED.replace(b"hello", b"other"), 2),
    ],
)
async def test_only_a_clean_connection_is_used_again(server, answer, connections):
    async with server(answer, closes=False) as post:
        assert [await post(), await post()] == [(200, [b"hello"])] * 2
        assert len(post.clients) == connections


async def test_a_silent_server_times_out_and_its_connection_is_not_used_again(server):
    async with server(CHUNKED, closes=False) as post:
        for _ in range(2):
            with pytest.raises(httpx2.ReadTimeout):
                await post(timeout=0.05)
        assert len(post.clients) == 2


async def test_a_header_cannot_add_another(server):
    async with server(SIZED) as post:
        with pytest.raises(httpx2.LocalProtocolError):
            await post(key="a\r\nOther: b")


@pytest.mark.parametrize("name", ["model.test", "other.test"])
async def test_the_certificate_must_be_for_the_servers_name(server, name, tmp_path, monkeypatch):
    (pem := tmp_path / "server.pem").write_bytes(self_signed(name))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    monkeypatch.setattr(transport, "_tls", lambda: ssl.create_default_context(cafile=pem))
    async with server(CHUNKED + CHUNKS, tls=tls) as post:
        if name == "model.test":
            assert await post() == (200, [b"hello"])
        else:
            with pytest.raises(httpx2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
                await post()
