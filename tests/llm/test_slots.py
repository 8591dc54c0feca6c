"""Who gets a model server's next slot."""

import asyncio

import pytest

from highway_engine.core.quota import Quota
from highway_engine.llm import slots


class Server:
    def __init__(self, limit):
        self.slots = slots.Slots(Quota(limit))
        self.began = []
        self.running = {}

    def call(self, tenant, count=1, preemptible=True):
        return [
            asyncio.create_task(self._call(tenant, f"{tenant}{number}", preemptible))
            for number in range(count)
        ]

    async def _call(self, tenant, name, preemptible):
        async def work():
            self.began.append(name)
            self.running[name] = asyncio.Event()
            try:
                await self.running[name].wait()
            finally:
                del self.running[name]

        await self.slots.run(tenant, work, preemptible=preemptible)

    async def finish(self, name):
        self.running[name].set()
        await settle()


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


async def cancel(calls):
    for call in calls:
        call.cancel()
    await asyncio.wait(calls)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(slots, "PREEMPT_AFTER_SECONDS", 0)


async def test_tenants_take_turns_at_a_single_slot(impatient):
    server = Server(1)
    calls = server.call("a", 3) + server.call("b", 2) + server.call("c")
    await settle()
    while server.running:
        await server.finish(*server.running)
    assert server.began == ["a0", "b0", "c0", "a1", "b1", "a2"]
    await asyncio.gather(*calls)


async def test_a_tenant_preempts_the_newest_calls_up_to_its_share(impatient):
    server = Server(6)
    calls = server.call("a", 20)
    await settle()
    assert len(server.running) == 6
    calls += server.call("b", 20)
    await settle()
    assert sorted(server.running) == ["a0", "a1", "a2", "b0", "b1", "b2"]
    while server.running:
        await server.finish(next(iter(server.running)))
    await asyncio.gather(*calls)
    assert len(server.began) == 43


async def test_no_call_is_preempted_twice(impatient):
    server = Server(2)
    calls = server.call("a", 2)
    for tenant in "bc":
        await settle()
        calls += server.call(tenant)
        await settle()
        await server.finish(f"{tenant}0")
    calls += server.call("d")
    await settle()
    assert server.began == ["a0", "a1", "b0", "a1", "c0", "a0"]
    await cancel(calls)


async def test_a_call_may_refuse_to_be_preempted(impatient):
    server = Server(2)
    calls = server.call("a", 2, preemptible=False) + server.call("b")
    await settle()
    assert server.began == ["a0", "a1"]
    await cancel(calls)


async def test_cancelled_calls_give_back_their_slots():
    server = Server(2)
    calls = server.call("a", 5)
    await settle()
    await cancel(calls)
    calls = server.call("b", 3)
    await settle()
    assert sorted(server.running) == ["b0", "b1"]
    await cancel(calls)
