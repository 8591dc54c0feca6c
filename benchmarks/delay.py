"""Forwards a loopback port to PostgreSQL's socket, a millisecond late each way.

Arguments: the port, and the socket's path.
"""

import asyncio
import sys

DELAY_SECONDS = 0.001


async def forward(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    loop = asyncio.get_running_loop()
    while data := await source.read(2**20):
        loop.call_later(DELAY_SECONDS, sink.write, data)
    loop.call_later(DELAY_SECONDS, sink.close)


async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    from_server, to_server = await asyncio.open_unix_connection(sys.argv[2])
    await asyncio.gather(
        forward(reader, to_server), forward(from_server, writer), return_exceptions=True
    )


async def main() -> None:
    await (await asyncio.start_server(connect, "127.0.0.1", int(sys.argv[1]))).serve_forever()


asyncio.run(main())
