from uuid import uuid4

from highway_engine.agents.transcript import Piece, Slot
from highway_engine.core.runs import RunInfo
from highway_engine.store.services import RunServices
from highway_engine.store.store import Store


async def test_two_workers_of_a_sub_agent_may_both_add_pieces_but_one_message(database_url):
    async with Store.open(database_url, str) as store:
        root = RunInfo(str(uuid4()), "acme", "chat")
        await store.control.start(root, {}, "native")
        child = RunInfo(str(uuid4()), "acme", "helper", None, root.id, root.id)
        slot = Slot("reply", root.id, "helper")
        for text in "from the new owner", "from the old one":
            services = RunServices(store, child)
            await services.publish(root.id, slot.piece(Piece("text", text)).entry)
            await services.publish(root.id, slot.completed("assistant", text).entry, key="step")
        types = [entry.type for entry in await store.events.page(root.id, 1)]
        assert types == ["message_delta", "message_completed", "message_delta"]
