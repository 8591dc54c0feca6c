"""Compaction changes nothing that a reader of the log can see."""

import asyncio
import random
from datetime import timedelta
from uuid import uuid4

import pytest

from highway_engine.chat.events import MessageCompleted, MessageDelta, MessageDiscarded
from highway_engine.chat.reducer import Conversation
from highway_engine.chat.writer import publish
from highway_engine.core.events import (
    LogEvent,
    StepCompleted,
    StepStarted,
    UpdateReplied,
    WorkflowCompleted,
)
from highway_engine.core.runs import RunInfo, Status
from highway_engine.store.log import compaction
from highway_engine.store.log.fences import Fence
from highway_engine.store.log.reader import Position
from highway_engine.store.log.writer import Append
from highway_engine.store.runs.forks import Forks
from highway_engine.store.runs.placement import PLAIN
from tests.storage.conftest import compact, new_run

PIECES = ["word ", "the quick fox ", '"', "\\", "\n", "\0", "é", "😀", "", " ", "\\u0041", "u00"]
PIECES += ['"text":"', '"channel":"thinking"', "%s{}"]
WORDS = [f"word{number} " for number in range(40)]


def reply(pieces, agent=None, thinking=()):
    """A model's step, as the agent logs it."""
    id, text = uuid4().hex, "".join(pieces)
    step = {"name": "model", "kind": "model", "attempt": 1, "worker": "w", "input": None}
    return [
        StepStarted(f"model:{id}", **step),
        *[MessageDelta(id, "thinking", piece, agent=agent) for piece in thinking],
        *[MessageDelta(id, "text", piece, agent=agent) for piece in pieces],
        StepCompleted(f"model:{id}", "model", {"message": {"content": text}}),
        MessageCompleted(id, "assistant", text, agent=agent),
        UpdateReplied(1, {"response": text}),
    ]


def random_reply(rng):
    pieces, thinking = (rng.choices(PIECES, k=rng.choice([0, 1, 5, 40])) for _ in range(2))
    events = reply(pieces, rng.choice([None, 'sub"agent']), thinking)
    if rng.random() < 0.3 and len(events) > 4:
        events.insert(rng.randrange(2, len(events) - 2), MessageDiscarded(events[1].message_id))
    return events[: rng.randrange(len(events))] if rng.random() < 0.2 else events


def random_log(rng):
    """Replies that stream at the same time, are discarded part of the way, or never finish."""
    for _ in range(4):
        replies = [each for _ in range(rng.choice([1, 1, 3])) if (each := random_reply(rng))]
        while replies:
            yield rng.choice(replies).pop(0)
            replies = [each for each in replies if each]


async def write(store, run, payloads, **fields):
    events = [LogEvent.new(payload) for payload in payloads]
    assert await store.log.append(Append(run.id, run.tenant_id, events, **fields))
    return events


async def whole(store, run_id, after=0):
    return [event async for event in store.events.scan(run_id, after)]


async def brief(store, run_id, after, limit):
    events = []
    while page := await store.events.page(run_id, after, limit, skips_replaced=True):
        events, after = events + page, page[-1].seq
    return events


def folded(events):
    conversation = Conversation()
    for event in events:
        conversation.apply(event)
    return [
        {id: (message.content, message.thinking) for id, message in messages.items()}
        for messages in (conversation.messages, conversation.streaming)
    ]


async def stored(store, run_id):
    sql = """select count(*) as rows, count(shared_text) as sharing,
        coalesce(string_agg(payload::text, ''), '') as text from events where run_id = $1"""
    return await store.db.fetchrow(sql, run_id)


@pytest.mark.parametrize("pack_deltas", [7, 1000])
async def test_every_way_of_reading_gives_the_same_events(store, monkeypatch, pack_deltas):
    monkeypatch.setattr(compaction, "PACK_DELTAS", pack_deltas)
    rows = events = 0
    for seed in range(5):
        rng, run = random.Random(seed), await new_run(store)
        log, payloads = await whole(store, run.id), list(random_log(rng))
        while batch := payloads[: rng.randint(1, 60)]:
            del payloads[: len(batch)]
            is_owners = rng.random() < 0.5
            fence = {"fencing_token": 0, "seen_seq": len(log)} if is_owners else {}
            log += await write(store, run, batch, **fence)
            if rng.random() < 0.5:
                await compact(store)
        assert folded(await brief(store, run.id, 0, 50)) == folded(log)
        await compact(store)
        rows, events = rows + (await stored(store, run.id))["rows"], events + len(log)

        assert await whole(store, run.id) == log
        for seq in rng.sample(range(1, len(log)), 12):
            limit, event = rng.choice([1, 3, 100]), log[seq - 1]
            assert await store.events.page(run.id, seq, limit) == log[seq : seq + limit]
            tail = (await store.events.tails({run.id: seq}))[run.id]
            assert (tail.events, tail.previous_at) == (log[seq:], event.at)
            assert await store.events.position(run.id, seq) == Position.of(run.id, event)
            assert await store.events.at(run.id, [seq, seq + 1]) == log[seq - 1 : seq + 1]
            assert folded(log[:seq] + await brief(store, run.id, seq, limit + 5)) == folded(log)

        kept = [Position.of(run.id, event) for event in log]
        lost = {each._replace(at=each.at + timedelta(microseconds=1)) for each in kept}
        lost |= {Position(run.id, len(log) + 1, None)}
        timeless = [each._replace(at=None) for each in kept]
        assert await store.events.missing([*kept, *lost, *timeless]) == lost
    assert rows < events * 0.7


async def test_a_finished_reply_has_its_text_stored_once(store):
    run = await new_run(store)
    await write(store, run, reply(WORDS))
    assert (await stored(store, run.id))["text"].count("word7 ") == 4
    await compact(store)
    after = await stored(store, run.id)
    assert (after["rows"], after["text"].count("word7 ")) == (6, 1)


async def test_replies_that_streamed_together_share_a_pack(store):
    run, replies = await new_run(store), [reply(WORDS), reply(WORDS, "helper")]
    await write(store, run, [event for pair in zip(*replies, strict=True) for event in pair])
    await compact(store)
    assert (await stored(store, run.id))["rows"] == 1 + 2 * 4 + 2  # the first delta is apart


async def test_a_reply_under_way_stays_as_it_is(store):
    run, unfinished = await new_run(store), reply(WORDS)[:-3]
    id = unfinished[1].message_id
    await write(store, run, [*unfinished[:5], MessageDiscarded(id), *unfinished[5:], *reply(WORDS)])
    await compact(store)
    assert folded(await store.events.with_name(run.id, id))[1] == {id: ("".join(WORDS[4:]), "")}


@pytest.mark.parametrize("is_compacted", [False, True])
async def test_opening_reads_no_piece_of_a_finished_reply(store, is_compacted):
    run = await new_run(store)
    await write(store, run, [*reply(WORDS, thinking=["Hm", ", well"]), *reply(["So", " far"])[:-3]])
    if is_compacted:
        await compact(store)
    deltas = [event.read_if(MessageDelta) for event in await brief(store, run.id, 0, 1)]
    thinking = ["Hm, well"] if is_compacted else ["Hm", ", well"]
    assert [delta.text for delta in deltas if delta] == [*thinking, "So", " far"]


async def test_a_follower_in_the_middle_of_a_pack_gets_the_rest(store):
    run, received = await new_run(store), []
    log = await write(store, run, [event for _ in range(30) for event in reply(WORDS * 40)])
    await compact(store)
    store.feed.follow(Position.of(run.id, log[10]), received.extend, pytest.fail)
    await store.feed.catch_up(run.id)
    assert received == log[11:]


async def test_a_follower_whose_delta_a_failover_replaced_is_told(store):
    run, told = await new_run(store), []
    log = await write(store, run, reply(WORDS))
    await compact(store)
    other = Position(run.id, log[10].seq, log[10].at - timedelta(seconds=1))
    store.feed.follow(other, pytest.fail, lambda: told.append("lost"))
    await store.feed.catch_up(run.id)
    assert told == ["lost"]


async def test_a_fork_that_leaves_out_a_message_keeps_the_text_that_it_shared(store):
    run, fork = await new_run(store), RunInfo(str(uuid4()), "acme", "chat")
    second, later = reply(WORDS[::-1]), reply([])[0]
    await write(store, run, [*reply(WORDS), *second[:-2], later, *second[-2:]])
    log = await whole(store, run.id)
    await compact(store)
    forks = Forks(store.db, store.events, store.creator, store.clock)
    copy = await forks.for_fork(run.id, later.step_id, force=True)
    await forks.create(fork, "native", PLAIN, copy)
    assert (await whole(store, fork.id))[:-1] == log[:-3]
    assert (await stored(store, fork.id))["sharing"] == 3


async def test_a_webhook_that_is_late_gets_each_event_whole(store):
    run, types = await new_run(store), ["message_delta", "update_replied"]
    await store.db.fetch("insert into tenants values ('acme') on conflict do nothing")
    sql = """insert into webhooks (tenant_id, name, ciphertext, event_types, is_active)
        values ('acme', 'hook', '', $1, true) returning id"""
    hook = await store.db.fetchval(sql, types)
    log = [event for event in await write(store, run, reply(WORDS)) if event.type in types]
    sql = "insert into deliveries (webhook_id, run_id, seq) select $1, $2, unnest($3::int[])"
    await store.db.fetch(sql, hook, run.id, [event.seq for event in log])
    await compact(store)
    sent = [attempt.message for attempt in await store.deliveries.claim({}, 100, 100, 30)]
    assert sorted(
        (each["data"]["seq"], each["timestamp"], bytes(each["data"]["payload"])) for each in sent
    ) == [(event.seq, event.at, event.data) for event in log]
    listed = await store.deliveries.find(hook, None, 100, 0)
    assert sorted(each.event_type for each in listed) == [event.type for event in log]


async def test_a_step_that_publishes_a_reply_again_adds_no_delta(store, monkeypatch):
    class Step:
        idempotency_key = "publish:1"

    run, events = await new_run(store), reply(WORDS)
    Step.services = store.services_for(run, Fence(run.id, fencing_token=0))
    monkeypatch.setattr("highway_engine.chat.writer.current_step", Step)
    await publish(run.id, [*events[1:-3], events[-2]])
    log = await whole(store, run.id)
    await compact(store)
    await publish(run.id, [*events[1:-3], events[-2]])
    assert await whole(store, run.id) == log


async def test_workers_that_compact_at_once_lose_nothing_and_deleting_leaves_nothing(store):
    runs, rng = [await new_run(store) for _ in range(6)], random.Random(1)
    for run in runs:
        await write(
            store, run, [*random_log(rng), WorkflowCompleted(None)], status=Status.COMPLETED
        )
    logs = [await whole(store, run.id) for run in runs[:3]]
    doomed = [await store.runs.get("acme", run.id) for run in runs[3:]]
    await asyncio.gather(*[compact(store) for _ in range(3)], *map(store.deletion.delete, doomed))
    await compact(store)
    assert [await whole(store, run.id) for run in runs] == [*logs, [], [], []]
    assert not await store.db.fetch("select from uncompacted_replies")


async def test_what_did_not_stream_is_not_queued(store):
    run = await new_run(store)
    await write(store, run, [*reply([]), *reply(["Short."]), MessageCompleted("m", "user", "Hi")])
    assert not await store.db.fetch("select from uncompacted_replies")


async def test_nothing_is_compacted_while_a_worker_of_the_first_release_runs(store):
    await write(store, await new_run(store), reply(WORDS))
    await store.db.fetch("insert into workers (name, runtime, uses_lock) values ('', '', true)")
    assert not await store.compactor.compact_batch(settle_seconds=0)
    await store.db.fetch("delete from workers")
    assert await store.compactor.compact_batch(settle_seconds=0)
