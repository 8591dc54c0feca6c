"""How a reply's tokens become deltas. Times are those of a loop that skips ahead when idle."""

import asyncio
import json
import random
import selectors
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import uvloop

from highway_engine.chat.events import MessageDelta
from highway_engine.chat.writer import MessageRef, ReplyStream
from highway_engine.core.errors import Interrupted
from highway_engine.core.pacing import current_pace
from highway_engine.core.steps import running_step
from highway_engine.llm import call_llm
from highway_engine.outbound.stream import Stream


class SkippingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return []


def simulate(coroutine):
    loop = asyncio.SelectorEventLoop(selector := SkippingSelector())
    loop.time = lambda: selector.now
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(coroutine)


def now():
    return asyncio.get_running_loop().time()


@asynccontextmanager
async def reply(emit):
    running_step.set(SimpleNamespace(run=SimpleNamespace(id="run"), attempt=1, emit=emit))
    async with ReplyStream(MessageRef("message", "run", None)) as stream:
        running_step.set(None)
        yield stream


class Socket:
    """Keeps tokens back while it is held, as the kernel does."""

    def __init__(self, stream):
        self.stream, self.is_held, self.waiting = stream, False, []

    def hold(self, is_held):
        self.is_held = is_held
        asyncio.get_running_loop().call_soon(self.receive)

    def receive(self, *tokens):
        self.waiting += tokens
        if not self.is_held:
            arrived, self.waiting = self.waiting, []
            for token in arrived:
                self.stream.add("text", token)


async def delays_of_deltas(replies, tokens, *, holds):
    """For each delta, the delays of its tokens, which come at 50 a second."""
    deltas, sockets, done = [], [], asyncio.Event()

    async def emit(event):
        deltas.append([now() - float(sent) for sent in event.read(MessageDelta).text.split()])

    async def one():
        async with reply(emit) as stream:
            sockets.append(socket := Socket(stream))
            current_pace.get().read_from(socket if holds else None)
            await done.wait()

    tasks = [asyncio.create_task(one()) for _ in range(replies)]
    for _ in range(tokens):
        await asyncio.sleep(0.02)
        for socket in sockets:
            socket.receive(f"{now()} ")
    await asyncio.sleep(1)
    done.set()
    await asyncio.gather(*tasks)
    assert sum(map(len, deltas)) == replies * tokens
    return deltas


@pytest.mark.parametrize("holds", [True, False])
@pytest.mark.parametrize(
    ("replies", "worst", "tokens_a_delta"), [(1, 0.031, 1), (200, 0.07, 2), (1000, 0.15, 4.5)]
)
def test_with_more_replies_deltas_grow_and_delays_stay_bounded(
    replies, worst, tokens_a_delta, holds
):
    deltas = simulate(delays_of_deltas(replies, 40, holds=holds))
    assert max(map(max, deltas)) < worst
    assert replies * 40 / len(deltas) >= tokens_a_delta


def test_deltas_do_not_queue_up_at_a_slow_log():
    """It commits 100 writes every 50 ms, which is less than 1,000 replies would send."""
    waits = []

    async def main():
        queue = []

        async def emit(event):
            queue.append((committed := asyncio.Event(), now()))
            await committed.wait()

        async def one():
            async with reply(emit) as stream:
                for _ in range(30):
                    stream.add("text", "a")
                    await asyncio.sleep(0.1)

        replies = asyncio.gather(*(one() for _ in range(1000)))
        while not replies.done():
            await asyncio.sleep(0.05)
            for committed, since in queue[:100]:
                committed.set()
                waits.extend([now() - since] if since > 1.5 else [])
            del queue[:100]

    simulate(main())
    assert max(waits) < 0.2


def test_a_quick_reply_is_left_to_the_steps_result():
    async def main():
        emitted = []
        async with reply(emitted.append) as stream:
            stream.add("text", "Hel")
            await asyncio.sleep(0.02)
            stream.add("text", "lo")
        await asyncio.sleep(1)
        return emitted, [delta.text for delta in stream.unsent]

    assert simulate(main()) == ([], ["Hello"])


@pytest.mark.parametrize("seed", range(5))
def test_nothing_is_lost_or_reordered_however_slow_the_log_is(seed):
    chance = random.Random(seed)

    async def one():
        expected, shown, writing = [], [], []

        def show(delta):
            if delta is None:
                shown.clear()
            else:
                shown.extend((delta.channel, word) for word in delta.text.split())

        async def emit(event):
            assert not writing
            writing.append(event)
            await asyncio.sleep(chance.choice([0, 0.002, 0.05, 0.4]))
            show(writing.pop().read_if(MessageDelta))

        async with reply(emit) as stream:
            for number in range(chance.randrange(60)):
                if chance.random() < 0.03:
                    expected.clear()
                    stream.discard()
                expected.append((chance.choice(["text"] * 5 + ["thinking"]), str(number)))
                stream.add(expected[-1][0], f"{number} ")
                await asyncio.sleep(chance.choice([0, 0.001, 0.02, 0.2]))
            if chance.random() < 0.5:  # a model that stalls keeps nothing back
                await asyncio.sleep(30)
                assert shown == expected
        for delta in stream.unsent:
            show(delta)
        assert shown == expected

    async def main():
        await asyncio.gather(*(one() for _ in range(60)))

    simulate(main())


def test_a_write_that_fails_fails_the_step_and_leaves_no_gap():
    tried = []

    async def emit(event):
        tried.append(event)
        raise Interrupted("The run has another owner.")

    async def main():
        async with reply(emit) as stream:
            for _ in range(5):
                stream.add("text", "a")
                await asyncio.sleep(0.1)

    with pytest.raises(Interrupted):
        simulate(main())
    assert len(tried) == 1


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_replies_whose_connections_are_held_arrive_whole(run, monkeypatch):
    words, held, hold = [f"{number} " for number in range(10)], set(), Stream.hold
    monkeypatch.setattr(Stream, "hold", lambda self, on: (held.add(self), hold(self, on)))
    monkeypatch.setattr("highway_engine.core.pacing._FEW_REPLIES", 0)
    shown = asyncio.Queue()

    async def model(reader, writer):
        """It writes each word once the one before has been logged, on one connection."""
        for _ in range(2):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            for word in [*words, ""]:
                line = json.dumps({"message": {"content": word}, "done": not word}).encode()
                writer.write(b"%x\r\n%b\n\r\n" % (len(line) + 1, line))
                assert not word or (await shown.get()).read(MessageDelta).text == word
            writer.write(b"0\r\n\r\n")
        writer.close()

    async def main():
        async with await asyncio.start_server(model, "127.0.0.1", 0) as server:
            monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{server.sockets[0].getsockname()[1]}")
            for _ in range(2):
                async with asyncio.timeout(60), reply(shown.put) as stream:
                    options = {"model": "ollama/any", "context_tokens": 512}
                    answer = await call_llm("Hi", on_delta=stream.add, **options)
                assert answer.text == "".join(words)

    run(main())
    assert len(held) == 1
