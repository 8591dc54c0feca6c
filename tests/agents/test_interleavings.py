"""Impatient users and a capricious model. Whatever the order of things, the promises hold."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.agents.stage import is_summary
from tests.rig.model import Call, Fail, Say

CHATS = 4
ACTIONS = 30


def capricious(dice):
    def respond(request):
        if is_summary(request):
            return "A summary."
        if dice.random() < 0.05:
            return Fail(401)
        arguments = {"city": "Oslo", "task": "Help", "flight_id": str(dice.getrandbits(64))}
        names = dice.choices(request.tools, k=dice.choice([0, 0, 1, 1, 2]))
        return Say("Here we go.", [Call(name, arguments) for name in names], delay=0.005)

    return respond


def be_impatient(chat, dice):
    sent = []
    for _ in range(ACTIONS):
        action = dice.choice(["write", "write", "approve", "approve", "reject", "stop"])
        if action == "write":
            sent.append(chat.tell(f"Message {len(sent)}")["update_id"])
        elif action == "stop":
            chat.signal("stop")
        elif cards := chat.approvals():
            assert chat.decide(dice.choice(cards), action).status_code in (200, 409)
        time.sleep(dice.random() * 0.1)
    chat.signal("end_chat")
    return sent


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))]
)
def test_every_message_is_answered_and_only_approved_calls_run(
    stage, model, book, bookings, search, seed
):
    # With no run kept in memory, every wait ends in a replay.
    stage.kill_and_replace_worker(**{"HWE_IDLE_RUNS": "0"} if seed % 2 == 0 else {})
    model.respond = capricious(random.Random(seed))
    helper = {"tools": [book, search], "grounding": False, "max_tool_rounds": 3}
    tools = [
        book,
        search,
        {"name": "Scout", "agent": helper},
        {"name": "Talker", "agent": helper | {"talks_to_user": True, "ends_after": ["BookTicket"]}},
    ]
    chats = [stage.chat(*tools, grounding=False, max_tool_rounds=3) for _ in range(CHATS)]
    dice = [random.Random(f"{seed}:{number}") for number in range(CHATS)]
    with ThreadPoolExecutor(CHATS) as pool:
        updates = list(pool.map(be_impatient, chats, dice))

    approved = Counter()
    for chat, sent in zip(chats, updates, strict=True):
        chat.output()
        assert sorted(reply["update_id"] for reply in chat.payloads("update_replied")) == sent
        assert [message["source_seq"] for message in chat.messages("user")] == sent
        calls = [call["id"] for m in chat.messages("assistant") for call in m.get("tool_calls", [])]
        assert Counter(calls) == Counter(m["tool_call_id"] for m in chat.messages("tool"))
        approved.update(card["arguments"]["flight_id"] for card in chat.approvals("approved"))
    assert Counter(booking.json["flight_id"] for booking in bookings.calls) == approved
    stage.worker.kill()
