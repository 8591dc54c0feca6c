import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest

from highway_engine import Client
from highway_engine.client import RunFailed, WaitTimeout
from highway_engine.core.errors import (
    Conflict,
    EngineError,
    InvalidInput,
    NotFound,
    Unauthenticated,
    Unavailable,
)
from tests.rig import eventually, free_port

WORKFLOWS = ["tests.client.workflows"]


@pytest.fixture(scope="module")
def engine(new_cluster):
    with new_cluster() as cluster:
        cluster.serve(imports=WORKFLOWS)
        yield cluster


@pytest.fixture
def client(engine, request):
    with engine.client(request.node.originalname) as client:
        yield client


@contextmanager
def server(answer):
    """A server that gives `answer(request)` to each request, and hangs up."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            head = b"".join(iter(self.rfile.readline, b"\r\n"))
            length = head.lower().partition(b"content-length:")[2].split()[:1] or [0]
            head = head.replace(b"keep-alive", b"close")
            self.wfile.write(answer(head + b"\r\n" + self.rfile.read(int(length[0]))))

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_address[1]}"
        listener.shutdown()


def start(client, name, /, **inputs):
    return client.submit(name, inputs)["workflow_run_id"]


def test_a_run_gives_its_output(client):
    assert client.result(start(client, "greet", name="straße")) == "STRASSE"


def test_a_failed_run_raises_and_can_be_retried(client, tmp_path):
    run_id = start(client, "needs_file", path=str(tmp_path / "late"))
    with pytest.raises(RunFailed, match="not there yet"):
        client.result(run_id)
    (tmp_path / "late").write_text("here")
    assert client.result(client.retry(run_id)["workflow_run_id"]) == "here"


def test_waiting_can_time_out(client):
    run_id = start(client, "collect")
    with pytest.raises(WaitTimeout):
        client.result(run_id, timeout=0.05)
    client.pause(run_id)
    with pytest.raises(WaitTimeout):
        client.update(run_id, "user_message", {"message": "kept"}, timeout=0.05)
    client.resume(run_id)
    assert client.update(run_id, "user_message", {"message": "too"}) == "heard 2"


def test_lists_go_past_one_page(client):
    started = [start(client, "greet") for _ in range(105)]
    assert [run["workflow_run_id"] for run in client.runs()] == started[::-1]
    run_id = start(client, "many_steps", count=1001)
    client.result(run_id)
    assert len({step["step_id"] for step in client.steps(run_id)}) == 1001
    numbers = [event["seq"] for event in client.events(run_id)]
    assert numbers == list(range(1, client.run(run_id)["last_seq"] + 1))


@pytest.mark.parametrize("lost_as", [b"", b"HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n"])
def test_a_request_whose_answer_is_lost_counts_once(engine, lost_as):
    seen = set()

    def lose_each_first_answer(request):
        with socket.create_connection(("127.0.0.1", engine.port)) as upstream:
            upstream.sendall(request)
            answer = upstream.makefile("rb").read()
        is_new = request not in seen
        seen.add(request)
        return lost_as if is_new else answer

    with server(lose_each_first_answer) as url:
        client = Client(url, engine.token(f"lossy{len(lost_as)}"))
        chat = start(client, "collect")
        client.signal(chat, "user_message", {"message": "one"})
        assert client.update(chat, "user_message", {"message": "two"}) == "heard 2"
        with pytest.raises(Conflict):
            client.delete(chat)
        client.cancel(chat, force=True)
        client.delete(chat)

        refund = start(client, "ask")
        key = eventually(client.approvals)[0]["approval_key"]
        client.approve(key, arguments={"amount": 7})
        assert client.result(refund) == ["approved", {"amount": 7}, ""]
        with pytest.raises(Conflict):
            client.reject(key)
        for edits in {"amount": 8}, None:
            with pytest.raises(Conflict):
                client.approve(key, arguments=edits)
        assert [run["workflow_run_id"] for run in client.runs()] == [refund]


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_follower_misses_nothing_across_a_restart(cluster, ending):
    api, client = cluster.serve(imports=WORKFLOWS), cluster.client()
    run_id = start(client, "collect")
    events = client.follow(run_id)
    first = next(events)
    getattr(api, ending)()
    with ThreadPoolExecutor() as pool:
        rest = pool.submit(list, events)
        sent = pool.submit(client.signal, run_id, "user_message", {"message": "done"})
        cluster.serve(imports=WORKFLOWS)
        sent.result()
        assert [first, *rest.result()] == list(client.events(run_id))


def test_a_filtered_follower_ends_with_the_run(client):
    events = client.follow(start(client, "greet"), types=["step_completed"])
    assert [event["payload"]["output"] for event in events] == ["WORLD"]


def test_a_follower_ends_though_a_proxy_drops_the_type_of_an_empty_answer():
    def answer(request):
        if b"/events/stream" in request:
            return b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n"
        return b'HTTP/1.0 200 OK\r\n\r\n{"data": {"status": "completed", "last_seq": 2}}'

    with server(answer) as url:
        assert list(Client(url, "token", retry_seconds=0).follow("run", after=2)) == []


def test_an_event_may_be_large(client):
    run_id = start(client, "greet", name="x" * 1_500_000)
    assert len(list(client.follow(run_id))[-1]["payload"]["output"]) == 1_500_000


@pytest.mark.parametrize("name", ["a b", "a?b#c", "é%2F"])
def test_a_name_stays_a_name_in_the_path(client, name):
    with pytest.raises(NotFound) as refusal:
        client.delete_secret(name)
    assert name in str(refusal.value)


def test_a_name_cannot_leave_its_route(client):
    with pytest.raises(InvalidInput):
        client.delete_secret("..")


def test_faults_in_a_definition_keep_their_fields(client):
    with pytest.raises(InvalidInput) as refusal:
        client.submit({"name": "x", "tasks": {"a": {"operator_type": "nope"}}})
    assert "tasks.a" in refusal.value.details[0]["field"]


def test_token_faults_name_the_remedy(engine, monkeypatch):
    monkeypatch.delenv("API_TOKEN", raising=False)
    expired = engine.new_token(lifetime=timedelta(days=-1))
    for token, cause in (None, "not set"), (expired, "expired"), ("é\n1", "does not hold"):
        with pytest.raises(Unauthenticated, match=f"{cause}.*generate-token"):
            next(Client(engine.url, token).runs())


def test_address_faults_name_the_remedy():
    with pytest.raises(InvalidInput, match="API_URL"):
        Client("localhost:7822", "token")
    with pytest.raises(Unavailable, match="hwe serve"):
        Client(f"http://127.0.0.1:{free_port()}", "token", retry_seconds=0).secrets()
    page = b"HTTP/1.1 200 OK\r\ncontent-length: 6\r\n\r\n<html>"
    with server(lambda request: page) as url, pytest.raises(EngineError, match="Check API_URL"):
        Client(url, "token").secrets()
