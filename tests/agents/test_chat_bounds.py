"""The log states when each chat starts and ends."""

from tests.agents.stage import is_summary


def bounds(chat):
    types = [event["event_type"] for event in chat.events()]
    return [each for each in types if each.startswith(("chat_", "workflow_c", "snapshot_"))]


def test_each_chat_starts_once_and_ends_once_whatever_snapshots_and_crashes_lie_between(
    stage, model
):
    model.respond = lambda request: "A summary." if is_summary(request) else "Yes."
    chat = stage.start("long_chat")
    while not chat.events("snapshot_taken"):
        for _ in range(20):
            chat.say("More")
    stage.kill_and_replace_worker()
    chat.signal("end_chat")
    chat.wait_event("chat_started", 2)
    chat.signal("end_chat")
    chat.output()
    first, second = ["chat_started", "snapshot_taken", "chat_ended"], ["chat_started", "chat_ended"]
    assert bounds(chat) == [*first, *second, "workflow_completed"]

    *_, summary = [e for e in chat.events("variable_set") if e["payload"]["value"] == "A summary."]
    assert summary["seq"] < chat.events("chat_ended")[0]["seq"]


def test_a_cancel_ends_the_chat(stage):
    chat = stage.chat()
    chat.wait_event("chat_started")
    chat.do("cancel")
    chat.ended()
    assert bounds(chat) == ["chat_started", "chat_ended", "workflow_cancelled"]


def test_an_agent_that_works_for_the_code_has_no_chat(stage, model):
    model.script("Dear customer.")
    run = stage.start("letter")
    run.output()
    assert bounds(run) == ["workflow_completed"]
