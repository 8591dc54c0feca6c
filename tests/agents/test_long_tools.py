"""Progress and checkpoints."""

import pytest

from highway_engine.store.scheduling.claims import MAX_CRASHES
from highway_engine.tools.progress import BURST
from tests.agents.stage import Chat
from tests.rig import eventually
from tests.rig.api import Api
from tests.rig.model import Call


def start_export(stage, model, folder, pages):
    model.script(Call("export_pages", {"folder": str(folder), "pages": pages}), "Exported.")
    chat = stage.start("equipped")
    chat.tell("Export it.")
    return chat


def export(chat, folder, page):
    (folder / str(page)).touch()
    chat.wait_event("step_checkpointed", page + 1)


def test_an_export_reports_to_the_chat_and_goes_on_after_a_deploy_and_a_kill(
    stage, model, tmp_path
):
    stage.kill_and_replace_worker(HWE_DRAIN_SECONDS="0")
    chat = start_export(stage, model, tmp_path, 3)
    page = Chat(Api(stage.cluster.url, chat.do("tokens")["token"]), chat.id)
    progress = page.wait_event("tool_progress")
    call = chat.query("history")[1]["tool_calls"][0]
    assert progress == {
        "tool_call_id": call["id"],
        "name": "export_pages",
        "message": "Page 0",
        "done": 0,
        "total": 3,
    }

    export(chat, tmp_path, 0)
    stage.worker.stop()
    stage.start_worker()
    export(chat, tmp_path, 1)
    stage.kill_and_replace_worker()
    export(chat, tmp_path, 2)
    assert chat.replies(1)[0]["response"]["response"] == "Exported."
    assert (tmp_path / "exported").read_text() == "0 1 2 "
    assert page.events("step_checkpointed") == []


@pytest.mark.slow
@pytest.mark.long
def test_an_export_that_gets_further_is_no_crash_loop(stage, model, tmp_path):
    chat = start_export(stage, model, tmp_path, MAX_CRASHES + 2)
    for page in range(MAX_CRASHES + 1):
        export(chat, tmp_path, page)
        stage.kill_and_replace_worker()
    export(chat, tmp_path, MAX_CRASHES + 1)
    assert chat.replies(1)[0]["status"] == "success"
    assert chat.events("workflow_parked") == []


def test_a_flood_of_reports_is_thinned_and_the_last_comes_before_the_result(stage, model):
    model.script(
        Call("equipped_helper", {"task": "Chatter."}),
        Call("chatter", {"reports": 500}),
        "Ok.",
        "Ok.",
    )
    chat = stage.start("equipped")
    chat.say("Go.")
    events = eventually(lambda: chat.payloads("tool_progress", "message_completed"))
    done = [event["done"] for event in events if "done" in event]
    assert done[: BURST - 1] == list(range(1, BURST))
    assert done == sorted(done)
    assert len(done) < 2 * BURST
    result = next(n for n, event in enumerate(events) if event.get("role") == "tool")
    assert (events[result - 1]["done"], events[result - 1]["agent"]) == (500, "equipped_helper")
    assert events[result]["content"] == "500"
