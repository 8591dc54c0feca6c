"""The operator's own code quotes a secret, and it goes no further."""

import json

import pytest

from tests.agents.leaky import MARK, SECRET
from tests.rig.api import data
from tests.rig.model import Call


@pytest.fixture(scope="module")
def stage(shared_stage):
    """Its worker logs the text of exceptions, and is replaced afterwards."""
    data(shared_stage.api.put("/secrets/crm", json={"value": SECRET}))
    shared_stage.kill_and_replace_worker(HWE_LOG_LEVEL="debug")
    yield shared_stage
    shared_stage.kill_and_replace_worker()


@pytest.mark.parametrize("way", ["raise", "url", "return", "unstorable"])
def test_a_tool_quotes_a_secret(stage, model, way):
    model.script(Call("leak", {"way": way}), "Done.")
    chat = stage.chat({"name": "leak", "function": "leak"})
    chat.say(way)
    assert "[secret]" in model.requests[-1].last["content"]
    assert MARK not in json.dumps([chat.events(), chat.query("history"), model.requests[-1].body])
    assert MARK not in stage.worker.log


def test_a_step_quotes_a_secret_that_another_worker_read(stage):
    run = stage.api.start("sign_in_later")
    run.wait_event("wait_started")
    stage.kill_and_replace_worker(HWE_LOG_LEVEL="debug")
    run.signal("go")
    error = run.ended()["error"]
    assert (error["type"], error["message"]) == ("ConnectionError", "Refused '[secret]'")
    assert MARK not in json.dumps(run.payloads("step_failed"))
    assert "KeyError: '[secret]'" in stage.worker.log
    assert MARK not in stage.worker.log
