"""A replica that lacks the last commits is promoted, and the API and the worker stay up.

There is one failover. Each test has runs of its own in it.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from threading import Thread
from types import SimpleNamespace

import pytest

from highway_engine.core.errors import EngineError
from tests.rig import PATIENCE, eventually
from tests.rig.api import Run, data
from tests.rig.failover import replicated_cluster
from tests.runtime.conftest import Notes

WORKFLOWS = ["tests.runtime.workflows", "tests.faults.payments"]


def started(api, workflow, **inputs):
    run = api.start(workflow, **inputs)
    run.wait_status("sleeping")
    return run


def approve(run):
    (approval,) = eventually(run.approvals)
    data(run.api.post(f"/approvals/{approval['approval_key']}/approve", json={}))


def submit(api, key, workflow, **inputs):
    body = {"workflow_name": workflow, "inputs": inputs}
    answer = api.post("/workflows", json=body, headers={"X-Idempotency-Key": key})
    return Run(api, data(answer)["workflow_run_id"])


def reading(client, run):
    """What a reader has been given so far, and the error that stopped it."""
    events = []

    def read():
        try:
            for event in client.follow(run.id):
                events.append(event)
        except EngineError as error:
            events.append(error)
        except RuntimeError:  # the client was closed
            pass

    Thread(target=read, daemon=True).start()
    return events


def frames(run, count, last_event_id=None, **query):
    """The id and the type of the first events of one connection."""
    headers = {"Last-Event-ID": last_event_id} if last_event_id else {}
    url, found = f"{run.path}/events/stream", []
    with run.api.stream("GET", url, params=query, headers=headers) as response:
        assert response.status_code == 200, response.read()
        lines = response.iter_lines()
        while len(found) < count:
            if (line := next(lines)).startswith("id: "):
                found.append((line.removeprefix("id: "), next(lines).removeprefix("event: ")))
    return found


@pytest.fixture(scope="module")
def after(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failover")
    with ExitStack() as stack:
        cluster = stack.enter_context(replicated_cluster(folder))
        s = SimpleNamespace(cluster=cluster, notes=Notes(folder / "notes"))
        s.server = cluster.serve(worker=False)
        cluster.worker(imports=WORKFLOWS)
        api = s.api = stack.enter_context(cluster.api())
        client, path = stack.enter_context(cluster.client()), s.notes.path

        s.chat, s.intact, s.resumed = (started(api, "chat") for _ in range(3))
        s.cashier, s.asker = started(api, "cashier", path=path), started(api, "asks_for_each")
        s.approved = started(api, "pays_if_approved", path=path, payee="approved")
        s.quoted = started(api, "pays_a_quote", path=path, payee="quoted")
        s.slow = {
            payee: started(api, "pays_slowly", path=path, payee=payee)
            for payee in ("start_lost", "end_lost", "untouched")
        }
        for payee in "end_lost", "untouched":
            s.slow[payee].signal("go")
            s.notes.wait_for(payee)
        for run in s.chat, s.intact, s.resumed:
            run.update("say", "kept")
        s.unanswered, s.patient = started(api, "stubborn"), started(api, "chat")
        s.patient.do("pause")
        waiting = stack.enter_context(ThreadPoolExecutor())
        body = {"update_name": "say", "update_payload": "early", "timeout_seconds": PATIENCE}
        s.kept_update = waiting.submit(s.patient.post, "/updates", **body)
        s.patient.wait_event("update_received")
        deleted = submit(api, "deleted", "pays_at_once", path=path, payee="deleted")
        deleted.output()
        data(api.delete(deleted.path))
        eventually(lambda: cluster.sql("select from workers where steps_begun = 3"))

        cluster.replica.lag()
        for run in s.chat, s.resumed:
            run.update("say", "lost")
        s.lost_event = s.resumed.wait_status("sleeping") and s.resumed.events()[-1]
        for payee in "ann", "bob", "declined":
            s.cashier.update("pay", payee)
        s.lost_approval = s.asker.update("ask", {"amount": 1})
        approve(s.approved)
        s.quoted.signal("go")
        s.slow["start_lost"].signal("go")
        s.notes.release("end_lost")
        s.vanished = submit(api, "vanished", "pays_at_once", path=path, payee="vanished")
        for run in s.approved, s.quoted, s.slow["end_lost"], s.vanished:
            run.output()
        s.notes.wait_for("start_lost")
        s.patient.signal("noise")
        s.lost_update = waiting.submit(s.unanswered.post, "/updates", **body)
        s.unanswered.wait_event("update_received")
        s.read = {run: reading(client, run) for run in (s.chat, s.intact, started(api, "chat"))}
        for run, events in s.read.items():
            eventually(lambda run=run, events=events: events == run.events())

        cluster.fail_over()
        yield s
        with suppress(Exception):
            s.patient.do("resume")


def test_messages_sent_afterwards_are_handled_and_a_reader_starts_again(after):
    chat, read = after.chat, after.read[after.chat]
    for number in range(15):
        assert chat.update("say", number) == {"turn": number + 2, "text": number}
    chat.signal("end")
    assert chat.output() == ["kept", *range(15)]

    eventually(lambda: read[-1]["event_type"] == "workflow_completed")
    (reset,) = [n for n, event in enumerate(read) if event["event_type"] == "stream_reset"]
    assert read[reset + 1 :] == chat.events()


def test_a_run_that_lost_nothing_and_its_reader_notice_nothing(after):
    assert after.intact.update("say", "more") == {"turn": 2, "text": "more"}
    eventually(lambda: after.read[after.intact] == after.intact.events())
    after.notes.release("untouched")
    assert after.slow["untouched"].output() == "untouched"


def test_the_reader_of_a_run_that_vanished_is_told(after):
    *_, read = after.read.values()
    eventually(lambda: isinstance(read[-1], EngineError))
    assert read[-1].code == "not_found"


def test_an_update_fails_if_it_was_lost_and_goes_on_waiting_if_not(after):
    assert after.lost_update.result().status_code == 503
    after.patient.do("resume")
    assert data(after.kept_update.result())["result"] == {"turn": 1, "text": "early"}


def test_a_payment_whose_approval_was_lost_is_asked_for_again_and_made_once(after):
    approve(after.approved)
    assert after.approved.output() == "paid approved"
    assert after.notes.calls().count("approved") == 1


def test_a_new_request_is_paid_and_a_lost_one_sent_again_is_not(after):
    replies = [after.cashier.update("pay", to) for to in ("cat", "bob", "declined", "ann", "ann")]
    assert replies == ["paid cat", "paid bob", "The card was declined.", "paid ann", "paid ann"]
    payments = [
        line for line in after.notes.lines() if line[0] in ("ann", "bob", "cat", "declined")
    ]
    assert [payee for payee, _ in payments] == ["ann", "bob", "declined", "cat", "ann"]
    assert len({key for _, key in payments}) == len(payments)


def test_the_same_step_with_another_input_is_left_to_an_operator(after):
    after.quoted.signal("go")
    assert after.quoted.wait_event("step_failed")["error"]["code"] == "outcome_unknown"
    assert after.notes.calls().count("quoted") == 1


@pytest.mark.parametrize("payee", ["start_lost", "end_lost"])
def test_a_step_under_way_is_seen_through_and_its_result_is_used(after, payee):
    run = after.slow[payee]
    if payee == "start_lost":
        run.signal("go")
        run.wait_event("step_started")
        after.notes.release(payee)
    assert run.output() == payee
    assert after.notes.calls().count(payee) == 1
    assert "interrupted" not in after.notes.calls()


@pytest.mark.parametrize(("key", "payments"), [("vanished", 1), ("deleted", 2)])
def test_a_key_starts_a_vanished_run_again_without_paying_again(after, key, payments):
    run = submit(after.api, key, "pays_at_once", path=after.notes.path, payee=key)
    assert run.output() == f"paid {key}"
    assert after.notes.calls().count(key) == payments


def test_the_key_of_a_lost_approval_decides_no_other(after):
    assert after.asker.update("ask", {"amount": 1000}) != after.lost_approval
    assert after.api.post(f"/approvals/{after.lost_approval}/approve", json={}).status_code == 404


def test_a_reader_who_returns_to_a_new_api_from_the_lost_tail_is_told(after):
    run, seq, at = after.resumed, after.lost_event["seq"], after.lost_event["timestamp"]
    reset = [("0", "stream_reset"), ("1", "workflow_started")]
    after.server.kill()
    after.cluster.serve(worker=False)
    assert frames(run, 2, str(seq)) == reset

    for text in "new", "newer":
        run.update("say", text)
    assert frames(run, 2, str(seq)) == frames(run, 2, after=seq, after_at=at) == reset
    assert run.get("/events", after=seq, after_at=at)["events"][0]["event_type"] == "stream_reset"

    sent = frames(run, seq + 1)
    assert [int(event_id) for event_id, _ in sent] == list(range(1, seq + 2))
    for position in 1, seq - 1:
        assert frames(run, 1, sent[position][0]) == [sent[position + 1]]
