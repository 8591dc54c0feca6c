"""The Python client's handle on a conversation, with a user's token and through faults."""

import threading

import pytest

from highway_engine import AsyncClient, NotFound
from highway_engine.client import MessageDelta, MessageDiscarded, Reply
from tests.rig.model import Call, Say


@pytest.mark.slow
@pytest.mark.parametrize("approves", [True, False])
async def test_a_users_stream_goes_on_through_a_restart_and_a_workers_kill(site, approves):
    cut_off = Say("Cut off here.", hang_after=1, gate=threading.Event())
    site.model.script(Call("Pay", {"amount": 1}), cut_off, "It is paid.")
    async with AsyncClient(site.url, site.token_of("ada")) as client:
        chat, text = await client.start_chat("cashier"), ""
        (approval,) = (await chat.send("Pay")).approvals
        events = chat.stream_decision(approval, approved=True) if approves else chat.stream("Paid?")
        async for event in events:
            if isinstance(event, MessageDiscarded):
                text = ""
            elif isinstance(event, MessageDelta) and (text := text + event.text) == "Cut ":
                site.server.kill()
                site.worker.kill()
                site.start()
    assert event == Reply(text) == Reply("It is paid.")
    async with AsyncClient(site.url, site.token_of("bob")) as client:
        with pytest.raises(NotFound):
            await client.chat(chat.run_id).history()
