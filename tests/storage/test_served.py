"""What clients get of streamed replies, before and after a worker has compacted them."""

from itertools import islice

import pytest

from tests.agents.stage import Stage
from tests.rig import eventually
from tests.rig.api import Api, data
from tests.rig.cluster import sql
from tests.rig.model import ModelServer, Say

STORY = " ".join(f"word{number}" for number in range(30))


@pytest.fixture(scope="module")
def stage(new_cluster):
    with new_cluster() as cluster:
        stage = Stage(cluster)
        with ModelServer(stage.model_port) as stage.model:
            stage.model.respond = lambda request: Say(STORY, delay=0.02)
            yield stage
        assert not [process.log for process in cluster.processes if "Traceback" in process.log]


@pytest.fixture(scope="module")
def story(stage):
    """A chat whose two replies are compacted, and its events as they were streamed."""
    chat, live = stage.chat(), []
    chat.tell("Tell a story")
    for event in chat.stream():
        live.append(event)
        if event["event_type"] == "turn_ended":
            if sum(each["event_type"] == "turn_ended" for each in live) == 2:
                break
            chat.tell("Another")
    copies = f"select from events where run_id = '{chat.id}' and payload::text like '%{STORY}%'"
    eventually(lambda: len(sql(stage.cluster.database_url, copies)) == 2)
    return chat, live


def deltas(events):
    return [event for event in events if event["event_type"] == "message_delta"]


def test_a_client_resumes_in_the_middle_of_a_packed_reply(story):
    chat, live = story
    assert chat.events()[: len(live)] == live
    for seen in deltas(live)[:4]:
        missed = live[seen["seq"] :]
        assert list(islice(chat.stream(seen["seq"]), len(missed))) == missed
        page = chat.get("/events", after=seen["seq"], after_at=seen["timestamp"], limit=2)
        assert page == {"events": missed[:2], "has_more": True}


def test_a_chat_opens_with_each_message_and_no_piece(stage, story):
    chat, live = story
    rest = [event for event in live if event["event_type"] != "message_delta"]
    assert list(islice(chat.stream(deltas="unfinished"), len(rest))) == rest
    assert chat.get("/events", deltas="unfinished")["events"][: len(rest)] == rest
    with Api(chat.api.base_url, chat.do("tokens")["token"]) as user:
        shown = data(user.get(f"{chat.path}/events", params={"deltas": "unfinished"}))["events"]
    replies = [event["payload"] for event in shown if event["event_type"] == "update_replied"]
    assert [reply["result"]["response"]["response"] for reply in replies] == [STORY, STORY]
    assert not deltas(shown)


def test_another_choice_of_deltas_is_refused(story):
    chat, _ = story
    refusal = chat.api.get(f"{chat.path}/events", params={"deltas": "some"})
    assert (refusal.status_code, "deltas" in refusal.json()["message"]) == (400, True)


def test_a_compacted_chat_is_replayed_and_shows_its_steps_whole(stage, story):
    chat, _ = story
    steps = [step for step in chat.get("/steps")["steps"] if step["kind"] == "model"]
    assert [step["output"]["message"]["content"] for step in steps] == [STORY, STORY]
    stage.restart_native_worker()
    stage.model.script("Done.")
    assert chat.say("Thanks") == "Done."
    said = [m["content"] for m in stage.model.requests[-1].messages if m["role"] == "assistant"]
    assert said == [STORY, STORY]
