import itertools

import pytest

from tests.rig.api import data


def test_updates_get_replies_and_variables_can_be_queried(api):
    run = api.start("chat")
    assert run.update("say", "a") == {"turn": 1, "text": "a"}
    assert run.update("say", "b") == {"turn": 2, "text": "b"}
    assert run.query("said") == ["a", "b"]
    assert run.payloads("answered") == [{"text": "a"}, {"text": "b"}]
    assert run.wait_status("sleeping")["current_step"] == "say|end"


def test_messages_cross_snapshots_in_order_and_once_each(api):
    run = api.start("chat", snapshot_every=7)
    run.do("pause")
    for n in range(25):
        run.signal("say", n, key=f"k{n}")
    run.signal("unheard")
    run.do("resume")
    for n in [*range(15, 25), *range(25, 50)]:
        run.signal("say", n, key=f"k{n}")
    run.signal("end")
    assert run.output() == list(range(50))
    assert len(run.events("snapshot_taken")) == 7
    step_ids = [step["step_id"] for step in run.payloads("step_completed")]
    assert len(set(step_ids)) == 50
    assert [signal["name"] for signal in run.get("/signals")["signals"]] == ["unheard"]
    assert run.post("/signals", signal_name="say").status_code == 409


def test_the_latest_updates_are_listed_with_their_replies(api):
    run = api.start("chat")
    replies = [run.update("say", n) for n in range(3)]
    run.do("updates", update_name="unheard", wait=False)

    def listed(path, **query):
        return [(u["status"], u["result"]) for u in run.get(path, **query)["updates"]]

    assert listed("/updates") == [("PENDING", None)]
    assert listed("/updates/history", update_name="say", limit=2) == [
        ("COMPLETED", reply) for reply in replies[1:]
    ]
    run.do("cancel", force=True)
    assert listed("/updates/history", status="FAILED") == [("FAILED", None)]


def test_a_resent_update_gets_the_first_reply_even_after_the_end(api):
    run = api.start("chat")
    first = run.update("say", "a", key="once")
    run.signal("end")
    assert run.output() == ["a"]
    assert run.update("say", "a", key="once") == first
    assert run.post("/updates", "once", update_name="say", update_payload="b").status_code == 409


def test_an_update_that_times_out_is_still_handled(api):
    run = api.start("chat")
    run.do("pause")
    late = run.post("/updates", update_name="say", update_payload="a", timeout_seconds=0.05)
    queued = run.post("/updates", update_name="say", update_payload="b", wait=False)
    assert (late.status_code, queued.status_code) == (408, 202)
    assert [update["payload"] for update in run.get("/updates")["updates"]] == ["a", "b"]
    run.do("resume")
    reply = run.wait_event("update_replied", 2)
    assert reply == {"update_id": data(queued)["update_id"], "result": {"turn": 2, "text": "b"}}


def test_an_update_is_refused_if_the_run_ends_without_replying(api):
    assert api.start("chat").post("/updates", update_name="end").status_code == 409


def test_a_wait_times_out_after_a_sleep(api):
    output = api.start("timed", seconds=0.1).output()
    assert output["got"] == "timeout"
    assert output["elapsed"] >= 0.2


def test_a_message_that_came_before_the_wait_is_kept(api):
    run = api.start("timed", seconds=0.5)
    run.signal("go", "early")
    assert run.output()["got"] == "early"


@pytest.mark.parametrize("order", list(itertools.permutations("abc")), ids="".join)
def test_branches_replay_in_the_order_in_which_they_finished(api, order):
    run = api.start("branches", names=list("abc"))
    replies = [run.update(name) for name in order]
    expected = [f"{name}{position}" for position, name in enumerate(order)]
    assert replies == [expected[:1], expected[:2], expected]
    assert run.output() == {"results": list("abc"), "order": expected}


def test_time_and_chance_repeat_on_replay_and_differ_between_runs(api):
    one, other = api.start("dice"), api.start("dice")
    assert one.update("show") == one.update("show") == one.update("show")
    assert not set(one.update("show")) & set(other.update("show"))
