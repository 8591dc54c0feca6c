"""The connection under every outbound request, on both event loops that it meets."""

import asyncio
import ssl
from contextlib import aclosing, asynccontextmanager

import httpcore2
import pytest
import uvloop

from highway_engine.outbound.stream import connect
from tests.outbound.test_fetch import self_signed
from tests.rig import PATIENCE

LARGE = bytes(range(256)) * 20_000


@pytest.fixture(params=[asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def run(request):
    return request.param


@pytest.fixture(params=["plain", "tls"])
def talking_to(request, tmp_path):
    pem, serving = tmp_path / "shop.pem", None
    if request.param == "tls":
        pem.write_bytes(self_signed("shop.test"))
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(pem)

    @asynccontextmanager
    async def talk(serve):
        async def handle(reader, writer):
            try:
                await serve(reader, writer)
            finally:
                writer.close()

        async with await asyncio.start_server(handle, "127.0.0.1", 0, ssl=serving) as server:
            stream = await connect(*server.sockets[0].getsockname(), None)
            if serving:
                stream = await stream.start_tls(ssl.create_default_context(cafile=pem), "shop.test")
            async with aclosing(stream):
                yield stream

    return talk


def test_a_slow_reader_gets_all_that_was_sent_before_the_close(run, talking_to):
    async def echo(reader, writer):
        writer.write(await reader.readexactly(len(LARGE)))
        await writer.drain()

    async def main():
        async with talking_to(echo) as stream:
            await stream.write(LARGE)
            parts = []
            while part := await stream.read(2**16):
                parts.append(part)
                await asyncio.sleep(0.001)
                assert len(stream._buffer) < len(LARGE) / 2
            assert b"".join(parts) == LARGE

    run(main())


def test_the_time_out_is_for_each_silence(run, talking_to):
    async def echo(reader, writer):
        while byte := await reader.read(1):
            writer.write(byte)

    async def main():
        async with talking_to(echo) as stream:
            clock = asyncio.get_running_loop().time
            await stream.write(b"x")
            assert await stream.read(1, timeout=0.5) == b"x"
            await asyncio.sleep(0.2)
            began = clock()
            with pytest.raises(httpcore2.ReadTimeout):
                await stream.read(1, timeout=0.5)
            assert clock() - began >= 0.49

    run(main())


def test_a_short_time_out_holds_after_a_long_one(run, talking_to):
    async def answer_once(reader, writer):
        writer.write(await reader.read(1))
        await reader.read()

    async def main():
        async with talking_to(answer_once) as stream, asyncio.timeout(PATIENCE):
            await stream.write(b"x")
            assert await stream.read(1, timeout=3600) == b"x"
            with pytest.raises(httpcore2.ReadTimeout):
                await stream.read(1, timeout=0.01)

    run(main())


def test_nothing_is_lost_if_the_server_closes_while_the_stream_is_held(run, talking_to):
    async def main():
        has_closed = asyncio.Event()

        async def answer_and_close(reader, writer):
            writer.write(await reader.readexactly(8))
            writer.transport.abort()  # many servers close with no farewell in TLS
            await writer.wait_closed()
            has_closed.set()

        async with talking_to(answer_and_close) as stream:
            await stream.write(b"the last")
            stream.hold(True)
            await has_closed.wait()
            await asyncio.sleep(0.02)
            stream.hold(False)
            assert await stream.read(100) == b"the last"

    run(main())
