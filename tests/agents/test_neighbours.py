"""One tenant's long model calls do not hold up another's turn."""

import threading

from tests.agents.stage import Chat, definition, said
from tests.rig.model import ModelServer, Say


def test_a_turn_does_not_wait_for_another_tenants_model_calls(cluster):
    gate = threading.Event()
    slow = Say("One two three.", hang_after=1, gate=gate)
    with ModelServer() as model, cluster.api("loud") as loud, cluster.api("quiet") as quiet:
        model.respond = lambda request: slow if said(request, "user") == ["Slow"] else "Quick."
        cluster.serve(env=model.env() | {"HWE_MODEL_CONCURRENCY": "4", "HWE_BUSY_RUNS": "10"})
        # Runs that wake in memory go past the worker's limit, and its reserve too.
        crowd = [Chat(loud, loud.start(definition()).id) for _ in range(16)]
        for chat in crowd:
            chat.wait_status("sleeping")
        for chat in crowd:
            chat.tell("Slow")
        model.wait_for_requests(4)

        assert Chat(quiet, quiet.start(definition()).id).say("Hello") == "Quick."

        gate.set()
        for chat in crowd:
            assert chat.turn(1) == "answered"
            assert chat.on_screen() == ["One two three."]
        assert len(model.requests) == 16 + 2  # the other tenant's, and the one that it preempted
