"""Each limit in `docs/reference/settings.md`: it can be reached, and passing it names it."""

import json
import time
from contextlib import ExitStack

import pytest

from tests.rig import eventually
from tests.rig.api import data
from tests.safety.conftest import agent, capped

MIB = 2**20

pytestmark = pytest.mark.timeout(60)


def refusal(response, status):
    assert response.status_code == status, response.text[:500]
    return response.json()["message"]


def test_the_size_of_a_body(api):
    body = json.dumps({"workflow_name": "identity"}).encode()
    data(api.post("/workflows", content=body.ljust(8 * MIB)))
    assert "8,388,608" in refusal(api.post("/workflows", content=body.ljust(8 * MIB + 1)), 413)
    endless = (b" " * MIB for _ in range(64))  # with no Content-Length
    assert "8,388,608" in refusal(api.post("/workflows", content=endless), 413)


def test_the_nesting_of_a_body(api):
    def submit(levels):
        value = b"[" * (levels - 2) + b"]" * (levels - 2)
        body = b'{"workflow_name": "identity", "inputs": {"value": %b}}' % value
        return api.post("/workflows?wait=30", content=body)

    assert data(submit(100))["status"] == "completed"
    for levels in (101, 4_000_000):
        assert "100 levels" in refusal(submit(levels), 400)


@pytest.mark.parametrize("place", ["step", "variable", "snapshot"])
def test_the_size_of_a_value(api, place):
    assert api.start("store", place=place, size=16 * MIB - 1000).output() is None
    assert "16,777,216" in api.start("store", place=place, size=16 * MIB + 1).output()


@pytest.mark.parametrize(
    ("way", "fitting", "limit"),
    [("append", 1, "16,777,216"), ("snapshot", 1, "16,777,216"), ("set", 7, "67,108,864")],
)
def test_the_size_of_variables_that_add_up(api, way, fitting, limit):
    count, message = api.start("hoard", way=way).output()
    assert (count, limit in message) == (fitting, True)


@pytest.mark.parametrize("place", ["step", "variable", "event", "wait"])
def test_the_length_of_a_name(api, place):
    assert api.start("store", place=place, name="n" * 255).output() is None
    for name in ("n" * 256, "two\nlines"):
        assert "255 printable" in api.start("store", place=place, name=name).output()


def test_messages_that_a_run_has_not_taken(server, api):
    run = api.start("chat")
    run.wait_status("sleeping")
    run.do("pause")
    server.sql("update runs set queued = 9999 where id = $1", run.id)
    run.signal("say", "the last that fits")
    assert "10,000" in refusal(run.post("/signals", signal_name="say"), 429)
    run.do("resume")
    run.wait_event("answered")
    run.signal("end")
    assert run.output() == ["the last that fits"]


def test_large_messages_fill_an_inbox_sooner_and_leave_it_empty(server, api):
    run = api.start("chat")
    run.wait_status("sleeping")
    run.do("pause")
    server.sql("update runs set queued = 9950 where id = $1", run.id)
    run.signal("say", "x" * MIB)
    assert "16 KB" in refusal(run.post("/signals", signal_name="say"), 429)
    run.do("resume")
    run.wait_event("answered")
    assert server.sql("select queued from runs where id = $1", run.id)[0][0] == 9950


def test_children_within_children(api):
    deepest, too_deep = api.start("descend", levels=50), api.start("descend", levels=51)
    assert deepest.output() == "bottom"
    assert "at most 50 deep" in too_deep.ended()["error"]["message"]


def test_the_length_of_a_wait(api):
    run = api.start("chat")
    assert run.update("say", "hi", timeout_seconds=3600)["text"] == "hi"
    assert "3600" in refusal(run.post("/updates", update_name="say", timeout_seconds=3601), 400)
    assert "3600" in refusal(api.get(run.path, params={"wait": 3601}), 400)


def test_the_rate_of_requests(cluster):
    capped(cluster.serve(worker=False, env={"HWE_REQUESTS_PER_SECOND": "2"}))
    with cluster.api() as api, cluster.api("globex") as other:
        headers = api.get("/secrets").headers
        assert (headers["x-ratelimit-limit"], headers["x-ratelimit-remaining"]) == ("2", "1")
        refused = eventually(lambda: (answer := api.get("/secrets")).is_error and answer)
        assert "2 requests a second" in refusal(refused, 429)
        assert refused.headers["x-ratelimit-remaining"] == "0"
        data(other.get("/secrets"))
        eventually(lambda: time.time() >= int(refused.headers["x-ratelimit-reset"]))
        data(api.get("/secrets"))


def test_open_streams(server, api):
    run = api.start("chat")

    def status_of_stream(stack, client=api, path=run.path):
        return stack.enter_context(client.stream("GET", f"{path}/events/stream")).status_code

    with ExitStack() as stack, server.api("globex") as other:
        assert [status_of_stream(stack) for _ in range(3)] == [200] * 3
        assert "3 open streams" in refusal(api.get(f"{run.path}/events/stream"), 429)
        assert status_of_stream(stack, other, other.start("identity").path) == 200
    with ExitStack() as stack:
        eventually(lambda: status_of_stream(stack) == 200)


def test_a_days_model_tokens(server, model):
    with server.api("frugal") as api:
        limited = server.hwe("rbac", "set-limit", "--tenant-id", "frugal", "--daily-tokens", "1")
        assert limited.returncode == 0, limited.stderr
        model.script("Hello.")
        run = api.start(agent())
        assert run.update("user_message", {"message": "Hi"})["response"]["response"] == "Hello."
        asked = len(model.requests)
        assert "its limit is 1" in json.dumps(run.update("user_message", {"message": "More"}))
        assert len(model.requests) == asked
