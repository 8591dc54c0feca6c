"""The limits on requests, streams and model calls hold for all processes together."""

import asyncio
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, closing
from datetime import timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from highway_engine.core import quota
from highway_engine.core.errors import Unavailable
from highway_engine.core.quota import Gate, Quota, RateGate, fair_shares
from highway_engine.devtools.drill.proxy import Proxy
from highway_engine.llm.slots import Slots
from highway_engine.store.coordination import shares
from highway_engine.store.store import Store
from tests.agents.stage import Chat, definition
from tests.rig import PATIENCE, eventually, free_port
from tests.rig.api import Api
from tests.rig.cluster import Process, sql
from tests.rig.model import ModelServer, Say


@given(st.integers(1, 50), st.lists(st.integers(0, 50), min_size=1, max_size=8))
def test_fair_shares_waste_nothing_and_favour_nobody(limit, wants):
    fair = fair_shares(limit, wants)
    assert sum(fair) == min(limit, sum(wants))
    for share, want in zip(fair, wants, strict=True):
        assert share == want or max(fair) - 1 <= share < want


@pytest.fixture
async def stores(database_url, monkeypatch):
    """Three processes' worth. No verdict here may come from running out of time."""
    monkeypatch.setattr(quota, "ANSWER_SECONDS", PATIENCE)
    monkeypatch.setattr(shares, "LEASE", timedelta(seconds=PATIENCE))
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(Store.open(database_url, str)) for _ in range(3)]


def enters_at_once(gate):
    with pytest.raises(StopIteration) as returned:  # it never suspends
        gate.enter().send(None)
    return returned.value.value


async def wait_until_nobody_is_short(database_url):
    """For a moment after a refusal, a process refuses without asking the others again."""
    short = "select from shares where wanted > share"
    await asyncio.to_thread(eventually, lambda: not sql(database_url, short))


@pytest.mark.parametrize("limit", [1, 5])
async def test_a_gate_admits_exactly_its_limit_wherever_it_is_asked(stores, database_url, limit):
    gates = [store.shares.quota(Gate, limit, "streams") for store in stores]
    rng, inside = random.Random(limit), []
    for _ in range(40):
        if inside and rng.random() < 0.35:
            await wait_until_nobody_is_short(database_url)
            inside.pop(rng.randrange(len(inside))).give_back()
            continue
        gate = rng.choice(gates)
        has_room = len(inside) < limit
        assert await gate.enter() == has_room
        inside += [gate] * has_room


@pytest.mark.parametrize("limit", [1, 4])
async def test_busy_processes_keep_to_the_limit_and_take_turns(stores, limit):
    running, most, order = 0, 0, []

    async def call(number):
        nonlocal running, most
        running += 1
        most = max(most, running)
        await asyncio.sleep(0.01)
        running -= 1
        order.append(number)

    async def keep_calling(number, slots):
        while min(order.count(each) for each in range(3)) < 5:
            await slots.run("acme", lambda: call(number), preemptible=False)

    every = [Slots(store.shares.quota(Quota, limit, "model")) for store in stores]
    async with asyncio.timeout(PATIENCE):
        await asyncio.gather(*(keep_calling(*each) for each in [*enumerate(every)] * 6))
    assert most == limit


async def test_work_under_the_limit_does_not_wait_for_the_database(stores):
    gates = [store.shares.quota(Gate, 10_000, "streams") for store in stores]
    assert all([await gate.enter() for gate in gates])
    assert all(map(enters_at_once, gates * 200))


async def test_a_database_that_takes_no_writes_refuses_nothing(stores, monkeypatch):
    tries = []

    async def fetch(*args):
        tries.append(args)
        raise Unavailable("The database is read-only.")

    monkeypatch.setattr(shares, "RENEW_SECONDS", PATIENCE)
    monkeypatch.setattr(stores[0].shares, "_db", SimpleNamespace(fetch=fetch))
    gate = stores[0].shares.quota(Gate, 10_000, "streams")
    for _ in range(20):
        assert await gate.enter()
        await asyncio.sleep(0.02)
    assert len(tries) < 5
    assert all([await gate.enter() for _ in range(2000)])


@pytest.mark.parametrize("kind", [Gate, RateGate])
async def test_a_burst_over_the_limit_is_refused_at_once(stores, kind, monkeypatch):
    monkeypatch.setattr(quota, "time", SimpleNamespace(time=lambda: 1))
    gate = stores[0].shares.quota(kind, 3, "burst")
    async with asyncio.timeout(PATIENCE / 2):
        assert await asyncio.gather(*(gate.enter() for _ in range(5))) == [True] * 3 + [False] * 2


async def test_far_below_the_limit_a_newcomer_waits_for_no_other_process(stores, monkeypatch):
    """The others may be dead or frozen, or behind a pooler, where they hear of it late."""
    monkeypatch.setattr(shares, "LEAVE_SECONDS", 0)
    for store in stores:
        async with asyncio.timeout(PATIENCE / 2):
            assert await store.shares.quota(Gate, 10_000, "streams").enter()
        monkeypatch.setattr(store.shares, "_exchange", asyncio.Event().wait)


async def test_a_deploy_can_lower_a_limit(stores):
    old, new = stores[0].shares.quota(Gate, 10_000, "x"), stores[1].shares.quota(Gate, 2, "x")
    async with asyncio.timeout(PATIENCE / 2):
        assert await old.enter()
        assert [await new.enter() for _ in range(3)] == [True, True, False]


async def test_a_store_closes_while_its_exchange_gets_no_answer(database_url, monkeypatch):
    monkeypatch.setattr(quota, "ANSWER_SECONDS", 0.1)
    monkeypatch.setattr(shares, "LEAVE_SECONDS", 0.1)
    with closing(Proxy(database_url)) as proxy:
        async with asyncio.timeout(PATIENCE / 2), Store.open(proxy.url, str) as store:
            assert await store.shares.quota(Gate, 5, "before").enter()
            proxy.shutdown()  # so new connections get no answer either
            proxy.silence()
            gate = store.shares.quota(Gate, 5, "after")
            assert await gate.enter()
            assert enters_at_once(gate)


async def test_a_silent_process_loses_its_share_and_claims_it_again(stores, database_url):
    first, second = (store.shares.quota(Gate, 2, "streams") for store in stores[:2])
    assert await first.enter()
    await asyncio.to_thread(sql, database_url, "delete from share_holders")
    in_use = "select from shares where wanted = 1"
    await asyncio.to_thread(eventually, lambda: sql(database_url, in_use))
    assert [await second.enter(), await second.enter()] == [True, False]
    await wait_until_nobody_is_short(database_url)

    await asyncio.to_thread(
        sql,
        database_url,
        "with dead as (insert into share_holders values (gen_random_uuid(), now() - interval '1h')"
        " returning id) insert into shares select distinct quota, id, 2, 2 from shares, dead",
    )
    first.give_back()
    assert await second.enter()


def test_two_servers_share_every_limit(cluster):
    limits = {
        "HWE_REQUESTS_PER_SECOND": "20",
        "HWE_STREAMS_PER_TENANT": "3",
        "HWE_MODEL_CONCURRENCY": "2",
    }
    with ModelServer() as model, ExitStack() as stack:
        env, port = model.env() | limits, free_port()
        other = Process(["serve", f"--port={port}"], cluster.env | env, cluster.folder / "other")
        cluster.processes.append(other)
        cluster.serve(env=env)
        other.wait_for("The API is at")

        def apis(tenant):
            urls = cluster.url, f"http://127.0.0.1:{port}/api/v1"
            return [stack.enter_context(Api(url, cluster.token(tenant))) for url in urls]

        def admitted_in(api):
            """The second, or None if it is unclear which."""
            second, answer = int(time.time()), api.get("/secrets")
            return second if answer.is_success and second == int(time.time()) else None

        with ThreadPoolExecutor(16) as pool:
            admitted = Counter(filter(None, pool.map(admitted_in, apis("flood") * 100)))
        assert 0 < max(admitted.values()) <= 20

        both = apis("streams")
        path = f"{both[0].start(definition()).path}/events/stream"
        streams = [stack.enter_context(api.stream("GET", path)) for api in both * 3]
        assert [each.status_code for each in streams] == [200] * 3 + [429] * 3

        gate = threading.Event()
        model.respond = lambda request: Say("Hello.", gate=gate)
        chats = [Chat(api, api.start(definition()).id) for api in apis("model") * 2]
        for chat in chats:
            chat.tell("Hi")
        short = "select count(*) from shares where wanted > share"
        eventually(lambda: len(model.requests) > 2 or cluster.sql(short)[0][0])
        model.wait_for_requests(2)
        started = "select count(*) from events where type = 'step_started' and name like 'model:%'"
        eventually(lambda: cluster.sql(started)[0][0] == 4)
        assert len(model.requests) == 2
        gate.set()
        model.wait_for_requests(4)
