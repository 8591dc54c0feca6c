"""The chat app's server, over HTTP."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack

import httpx2
import pytest

from tests.rig import PATIENCE, eventually, free_port
from tests.rig.api import Run, data
from tests.web.stage import APP_FOLDER, SEARCH, WISH, ChatApp, book_chosen_flight


@pytest.fixture
def visitor():
    with ExitStack() as clients:
        options = {"timeout": PATIENCE, "trust_env": False}
        yield lambda app: clients.enter_context(httpx2.Client(base_url=app.url, **options))


def start(client, **options):
    started = data(client.post("/api/conversations", json={"agent": "travel_agent"}, **options))
    return started["workflow_run_id"]


def test_a_visitor_reaches_only_their_own_runs_also_after_a_restart(stage, visitor):
    owner, stranger = visitor(stage.app), visitor(stage.app)
    run_id, own_id = start(owner), start(stranger)
    stage.app.restart()

    path = f"/api/workflows/{run_id}"
    for read in ("", "/events", "/events/stream"):
        assert stranger.get(path + read).status_code == 404
    for act in ("messages", "signals", "pause", "resume", "cancel", "approve", "reject"):
        assert stranger.post(f"{path}/{act}", json={}).status_code == 404
    assert data(owner.get(path))["ended_at"] is None

    assert [run["workflow_run_id"] for run in data(stranger.get("/api/conversations"))] == [own_id]


def test_an_erased_visitor_starts_afresh(stage, visitor):
    client = visitor(stage.app)
    start(client)
    (run,) = data(client.get("/api/conversations"))
    data(stage.api.delete(f"/users/{run['user_id']}"))
    assert data(client.get("/api/conversations")) == []


def test_a_file_is_its_visitors_own_and_never_a_page(stage, visitor):
    owner, stranger = visitor(stage.app), visitor(stage.app)
    headers = {"Content-Type": "text/html", "X-File-Name": "caf%C3%A9.html"}
    file = data(owner.post("/api/files", content=b"<p>" * 2**20, headers=headers))
    assert file["name"] == "café.html"
    served = owner.get(f"/api/files/{file['file_id']}")
    assert (served.content, served.headers["Content-Type"][:10]) == (b"<p>" * 2**20, "text/plain")

    assert stranger.get(f"/api/files/{file['file_id']}").status_code == 404
    path, message = f"/api/workflows/{start(stranger)}", {"attachments": [file["file_id"]]}
    signal = {"signal_name": "user_message", "signal_payload": message}
    assert stranger.post(f"{path}/messages", json=message).status_code == 404
    assert stranger.post(f"{path}/signals", json=signal).status_code == 404
    assert owner.post("/api/files", content=b"from a form").status_code == 400
    too_large = owner.post("/api/files", content=bytes(60 * 2**20), headers=headers)
    assert (too_large.status_code, "limit" in too_large.text) == (413, True)


def test_an_approval_is_decided_only_through_its_own_conversation(stage, visitor):
    owner, stranger = visitor(stage.app), visitor(stage.app)
    run, other_id = Run(stage.api, start(owner)), start(stranger)
    stage.model.script(SEARCH, "Pick one.", book_chosen_flight)
    run.update("user_message", {"message": WISH})
    flight = json.loads(run.query("history")[2]["content"])["flights"][0]
    run.update("user_message", {"message": f"Book {flight['flight_id']}"})
    body = {"approval_key": run.approvals()[0]["approval_key"]}

    assert stranger.post(f"/api/workflows/{other_id}/approve", json=body).status_code == 404
    assert len(run.approvals()) == 1
    stage.model.script("Booked.")
    assert data(owner.post(f"/api/workflows/{run.id}/approve", json=body))["status"] == "approved"
    run.wait_event("turn_ended", 3)


def test_an_idempotency_key_is_the_visitors_own(stage, visitor):
    first, second = visitor(stage.app), visitor(stage.app)
    key = {"headers": {"X-Idempotency-Key": "same"}}
    assert start(first, **key) == start(first, **key) != start(second, **key)


def test_hundreds_of_open_streams_all_hear_an_event_and_block_nothing(stage, visitor):
    client = visitor(stage.app)
    run = Run(stage.api, start(client))
    cookie = client.cookies["agentic_bot_visitor"]
    request = (
        f"GET /api/workflows/{run.id}/events/stream HTTP/1.0\r\n"
        f"Cookie: agentic_bot_visitor={cookie}\r\n\r\n"
    )
    with ExitStack() as stack:
        streams = []
        for _ in range(300):
            connection = socket.create_connection(("127.0.0.1", stage.app.port), PATIENCE)
            stack.enter_context(connection).sendall(request.encode())
            streams.append(stack.enter_context(connection.makefile("rb")))
        assert all(any(b"workflow_started" in line for line in stream) for stream in streams)

        signal = {"signal_name": "knock", "signal_payload": "event: a\nline"}
        data(client.post(f"/api/workflows/{run.id}/signals", json=signal))
        for stream in streams:
            line = next(line for line in stream if b"signal_received" in line)
            assert (
                json.loads(line.removeprefix(b"data: "))["payload"]["payload"] == "event: a\nline"
            )


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"data": {"agent": "travel_agent"}}, 415),
        ({"content": "{", "headers": {"Content-Type": "application/json"}}, 400),
        ({"json": []}, 400),
        ({"json": {"agent": "nobody"}}, 400),
        ({"json": {"agent": "x" * 2**20}}, 413),
    ],
)
def test_a_bad_request_gets_a_message(stage, visitor, body, status):
    response = visitor(stage.app).post("/api/conversations", **body)
    assert (response.status_code, bool(response.json()["message"])) == (status, True)


def test_only_the_components_files_are_passed_through(stage, visitor):
    client = visitor(stage.app)
    assert "hwe-timeline" in client.get("/engine/timeline.js").text
    for path in ("index.html", "missing.js", "%2e%2e/workflows", "%2e%2e/workflows%3F.js"):
        assert client.get(f"/engine/{path}").status_code == 404


@pytest.mark.parametrize("fault", ["API_URL", "API_TOKEN", "/api/v1"])
def test_a_wrong_setting_is_named(stage, visitor, fault):
    url, token = {
        "API_URL": (f"http://127.0.0.1:{free_port()}/api/v1", stage.cluster.token()),
        "API_TOKEN": (stage.cluster.url, "hw_k1_wrong"),
        "/api/v1": (stage.cluster.url.removesuffix("/api/v1"), stage.cluster.token()),
    }[fault]
    with ChatApp(url, token) as app:
        response = visitor(app).post("/api/conversations", json={"agent": "travel_agent"})
    assert response.is_error
    assert fault in response.json()["message"]
    assert token not in response.text


@pytest.mark.parametrize(
    ("env", "remedy"),
    [({"API_URL": ""}, "Set API_URL"), ({"API_TOKEN": ""}, "Set API_TOKEN"), ({}, "--port")],
)
def test_a_start_that_cannot_work_ends_with_one_line(stage, env, remedy):
    command = [sys.executable, "app.py", "--port", str(stage.app.port)]
    result = subprocess.run(
        command, cwd=APP_FOLDER, env=stage.app.env | env, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert remedy in result.stderr


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_app_installs_and_runs_without_the_engine(stage, visitor, tmp_path):
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", APP_FOLDER], check=True)
    assert subprocess.run([python, "-c", "import highway_engine"], cwd=tmp_path).returncode

    command = [python.with_name("agentic-bot")]
    with ChatApp(stage.cluster.url, stage.cluster.token(), command, tmp_path) as app:
        client = visitor(app)
        assert client.get("/static/js/main.js").is_success
        run = Run(stage.api, start(client))
    assert eventually(lambda: run.events("wait_started"))


def test_a_proxy_setting_is_not_used_for_an_engine_on_this_machine(stage, visitor):
    app = ChatApp(stage.cluster.url, stage.cluster.token())
    app.env["HTTP_PROXY"] = f"http://127.0.0.1:{free_port()}"
    with app:
        assert start(visitor(app))


def test_stopping_with_a_stream_open_is_quiet(stage, visitor, capfd):
    with ExitStack() as streams, ChatApp(stage.cluster.url, stage.cluster.token()) as app:
        client = visitor(app)
        path = f"/api/workflows/{start(client)}/events/stream"
        assert streams.enter_context(client.stream("GET", path)).is_success
    assert (app.process.returncode, capfd.readouterr().err) == (0, "")
