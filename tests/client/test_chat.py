"""The handle on a conversation, and the records, in both forms of the client."""

import asyncio
import inspect
import json
import pickle
from datetime import datetime

import pytest

from highway_engine.chat.events import MessageCompleted, MessageDelta
from highway_engine.client import (
    AsyncChatHandle,
    AsyncClient,
    ChatHandle,
    Client,
    ClientToolResult,
    Reply,
    TurnFailed,
    WaitTimeout,
)
from highway_engine.core.errors import Conflict
from highway_engine.testing import Call, Fail, LocalEngine, Say, ScriptedModel
from tests.web.stage import CASHIER


@pytest.fixture(scope="module")
def model():
    return ScriptedModel()


@pytest.fixture(scope="module")
def engine(model):
    with LocalEngine(model=model) as engine:
        yield engine


@pytest.mark.parametrize(
    ("plain", "awaited"), [(Client, AsyncClient), (ChatHandle, AsyncChatHandle)]
)
def test_both_forms_have_the_same_methods(plain, awaited):
    def methods(kind):
        found = inspect.getmembers(kind, inspect.isfunction)
        return {n: inspect.signature(f).parameters for n, f in found if not n.startswith("_")}

    assert methods(plain) == methods(awaited)


def test_a_record_is_a_dict_with_typed_attributes(engine):
    run = engine.client.submit(CASHIER)
    assert run.created_at == datetime.fromisoformat(run["created_at"])
    assert json.loads(json.dumps(run)) == run == pickle.loads(pickle.dumps(run))
    assert next(engine.client.events(run.workflow_run_id)).data.workflow_name == "cashier"
    with pytest.raises(AttributeError, match="staus"):
        _ = run.staus


def test_a_chat_sends_streams_and_decides(engine, model):
    chat = engine.client.start_chat(CASHIER)
    model.script(Say("How much\u2028is it?", delay=0.04))
    *events, reply = chat.stream("Pay")
    assert reply == Reply("How much\u2028is it?")
    assert "".join(e.text for e in events if isinstance(e, MessageDelta)) == reply.text

    model.script([Call("Pay", {"amount": 1}), Call("Pay", {"amount": 2})], "One is paid.")
    reply = chat.send("1 and 2")
    one, two = sorted(reply.approvals, key=lambda each: each.shown_arguments["amount"])
    assert chat.reject(one).approvals == [two] == chat.approvals()
    *events, reply = chat.stream_decision(two.approval_key, approved=True, arguments={"amount": 3})
    assert reply == Reply("One is paid.")
    assert next(e.content for e in events if isinstance(e, MessageCompleted)) == '{"paid":3}'
    with pytest.raises(Conflict):
        chat.approve(one)
    assert [m.content for m in chat.history() if m.role == "user"] == ["Pay", "1 and 2"]
    chat.end()
    assert engine.client.result(chat.run_id)


def test_a_chat_edits_regenerates_and_runs_its_own_tools(engine, model):
    chat = engine.client.start_chat(CASHIER)
    model.script("A.", "A again.", "B.", [Call("Where", {}), Call("Pay", {"amount": 1})], "Oslo.")
    chat.send("a")
    assert list(chat.stream_regenerate())[-1] == Reply("A again.")
    assert chat.send("b", replaces="last") == Reply("B.")
    assert [message.content for message in chat.history()] == ["b", "B."]

    asked = chat.send("Where am I?", client_tools=[{"name": "Where"}])
    reply = chat.reject(*asked.approvals)
    assert (reply.status, reply.client_calls) == ("waiting", asked.client_calls)
    assert chat.send_results(ClientToolResult(reply.client_calls[0].id, "Oslo")) == Reply("Oslo.")


def test_a_failed_turn_raises_and_the_chat_goes_on(engine, model):
    chat, down = engine.client.start_chat(CASHIER), Fail(404, "no such model")
    model.script(down, down, Call("Pay", {"amount": 1}), down, "Back.")
    with pytest.raises(TurnFailed):
        chat.send("One")
    with pytest.raises(TurnFailed):
        list(chat.stream("Two"))
    with pytest.raises(TurnFailed):
        chat.approve(chat.send("Three").approvals[0])
    assert chat.send("Four").text == "Back."


def test_a_stream_times_out_and_a_resent_message_gets_its_reply(engine, model):
    chat = engine.client.start_chat(CASHIER)
    engine.client.pause(chat.run_id)
    with pytest.raises(WaitTimeout):
        list(chat.stream("Hello", timeout=0.2, idempotency_key="first"))
    model.script("Hi.")
    engine.client.resume(chat.run_id)
    assert list(chat.stream("Hello", idempotency_key="first"))[-1] == Reply("Hi.")


async def test_async_chats_share_a_client_and_one_is_stopped(engine, model):
    async with AsyncClient(engine.client.url, engine.token) as client:
        chats = await asyncio.gather(*[client.start_chat(CASHIER) for _ in range(3)])
        model.script(*["Hi."] * 3, Say("word " * 500, delay=0.05))
        assert await asyncio.gather(*[chat.send("Hello") for chat in chats]) == [Reply("Hi.")] * 3
        async for event in chats[0].stream("Go on"):
            if isinstance(event, MessageDelta):
                await chats[0].stop()
        assert event.status == "stopped"
        assert chats[0].run_id in [run.workflow_run_id async for run in client.runs()]


def test_a_blocking_iterator_outlives_an_event_loop_that_used_it(engine):
    run_id = engine.client.start_chat(CASHIER).run_id
    events = engine.client.follow(run_id)

    async def first():
        return next(events)

    assert asyncio.run(first()).seq == 1
    engine.client.cancel(run_id, force=True)
    assert list(events)[-1].event_type == "workflow_cancelled"
