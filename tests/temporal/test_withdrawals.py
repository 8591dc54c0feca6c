"""Temporal's own tools withdraw an approval too, even while no worker is there to log that."""

from tests.agents.stage import Chat, definition
from tests.rig import eventually
from tests.rig.bookings import Bookings
from tests.rig.model import Call, ModelServer

COMMANDS = [
    ("signal", "--name", "stop"),
    ("signal", "--name", "user_message", "--input", '{"message":"Wait"}'),
    ("cancel",),
    ("signal", "--name", "unheard_of"),
]


def test_nothing_is_approved_ahead_of_what_temporal_has_taken(temporal, cluster):
    with ModelServer() as model, Bookings() as bookings, cluster.api() as api:
        book = Call("BookTicket", {"flight_id": "QF12"})
        model.respond = lambda request: book if request.last["content"] == "QF12" else "Fine."
        cluster.env |= model.env() | bookings.env
        cluster.serve(worker=False)
        worker = cluster.worker()
        chats = [Chat(api, api.start(definition(bookings.tool())).id) for _ in COMMANDS]
        for chat in chats:
            chat.say("QF12")
        worker.stop()

        statuses = []
        for chat, (verb, *options) in zip(chats, COMMANDS, strict=True):
            temporal.workflow(verb, chat.id, *options)
            statuses.append(chat.decide(chat.pending()[0]).status_code)
        assert statuses == [409, 409, 409, 200]

        cluster.worker()
        verdicts = [chat.wait_event("approval_resolved")["status"] for chat in chats]
        assert verdicts == ["cancelled", "superseded", "cancelled", "approved"]
        assert eventually(lambda: bookings.count) == 1
