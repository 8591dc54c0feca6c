"""Uploads: where they are kept, who reaches them, and when they go."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from uuid import uuid4

import pytest

from highway_engine.store.files.catalog import MAX_UNUSED_UPLOADS
from tests.files.samples import PDF, png, post, upload
from tests.rig import eventually
from tests.rig.api import Api, data
from tests.rig.s3 import S3Server
from tests.users.conftest import sign_in, start

LIMIT = 3_000_000
IDLE = {"name": "idle", "tasks": {"t": {"task_id": "t", "operator_type": "agent"}}}


@pytest.fixture(scope="module", params=["postgres", pytest.param("s3", marks=pytest.mark.slow)])
def server(request, new_cluster, tmp_path_factory):
    with ExitStack() as stack:
        cluster = stack.enter_context(new_cluster())
        cluster.s3 = None
        if request.param == "s3":
            cluster.s3 = stack.enter_context(S3Server(tmp_path_factory.mktemp("s3")))
            cluster.env |= cluster.s3.env
        cluster.env["HWE_MAX_FILE_BYTES"] = str(LIMIT)
        cluster.process = cluster.serve()
        with cluster.api() as api:
            data(api.post("/workflows", json={"workflow_definition": IDLE, "execute": False}))
        yield cluster


@pytest.fixture
def api(server):
    with server.api() as api:
        yield api


def places(server, file_id):
    """Where the file's bytes or its row are."""
    found = {
        "row": server.sql("select from files where id = $1", file_id),
        "postgres": server.sql("select from file_chunks where file_id = $1", file_id),
        "s3": server.s3 and f"engine/{file_id}" in server.s3.names(),
    }
    return {place for place, is_there in found.items() if is_there}


def attach(run, *file_ids):
    """The run is paused, so that no model is asked."""
    run.post("/pause")
    payload = {"message": "See this.", "attachments": file_ids}
    return run.post("/signals", signal_name="user_message", signal_payload=payload)


def delete(run):
    data(run.post("/cancel", force=True))
    run.ended()
    data(run.api.delete(run.path))


@pytest.mark.parametrize("padding", [0, 2**19 - len(png()), 2**20 + 1])
def test_a_file_comes_back_as_it_was_sent(server, api, padding):
    content = png(padding=padding)
    file = data(post(api, content, name="C:\\fakepath\\żółw\r\n.png"))
    assert (file["name"], file["size"]) == ("żółw.png", len(content))
    response = api.get(f"/files/{file['file_id']}")
    assert (response.content, response.headers["content-type"]) == (content, "image/png")
    assert places(server, file["file_id"]) == {"row", "s3" if server.s3 else "postgres"}

    data(api.delete(f"/files/{file['file_id']}"))
    assert api.get(f"/files/{file['file_id']}").status_code == 404
    assert places(server, file["file_id"]) == set()


def test_the_same_upload_is_stored_once_even_at_the_same_time(server, api):
    content = png("twins", 1_000_000)
    with ThreadPoolExecutor(6) as pool:
        (file_id,) = set(pool.map(lambda _: upload(api, content, name="twin"), range(6)))
    adas = upload(api, content, name="twin", user_id="ada")
    data(api.delete(f"/files/{adas}"))  # which also sweeps away the uploads that lost the race
    left = server.sql("select id::text from files where name = 'twin'")
    assert [row["id"] for row in left] == [file_id]


def test_a_file_over_the_limit_is_refused_before_it_is_sent(server, api):
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(
            f"POST /api/v1/files HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {server.token()}\r\n"
            f"Content-Length: {LIMIT + 1}\r\n\r\n".encode()
        )
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")
    unannounced = post(api, iter([b"x" * LIMIT, b"x"]))
    assert unannounced.status_code == 413
    assert "3,000,000 bytes" in unannounced.json()["message"]
    assert post(api, png(padding=LIMIT - len(png()))).status_code == 201


@pytest.mark.parametrize(
    ("content", "content_type", "complaint"),
    [
        (b"", "image/png", "empty"),
        (b"--x", "multipart/form-data; boundary=x", "not a form"),
        (b"x", "picture", "not a media type"),
        (png(padding=4000)[8:], "text/plain", "not text"),
    ],
    ids=["empty", "form", "type", "binary"],
)
def test_a_bad_upload_is_refused(api, content, content_type, complaint):
    response = post(api, content, content_type)
    assert response.status_code == 400
    assert complaint in response.json()["message"]


@pytest.mark.parametrize(
    "content_type", ["text/html", "image/svg+xml", "application/xhtml+xml", "text/xsl", "a/b", ""]
)
def test_a_file_is_never_served_as_a_page(api, content_type):
    file_id = upload(api, b"<script>alert(1)</script>", content_type, name='a";.html')
    headers = api.get(f"/files/{file_id}").headers
    assert headers["content-type"].startswith(("text/plain;", "application/octet-stream"))
    assert headers["content-disposition"] == "attachment; filename*=UTF-8''a%22%3B.html"
    assert headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in headers["content-security-policy"]


def test_a_token_reaches_only_its_own_files(server, api):
    ada, bob = sign_in(api, "ada", "idle"), sign_in(api, "bob", "idle")
    own_run, plain_run = start(bob, "idle"), start(api, "idle")
    visitor = Api(server.url, data(plain_run.post("/tokens"))["token"])
    visitors_run = type(plain_run)(visitor, plain_run.id)
    plain_run.post("/pause")
    api.post(f"{own_run.path}/pause")
    adas, tenants, bobs, visitors = (upload(who, png("who")) for who in (ada, api, bob, visitor))

    for run, own in ((own_run, bobs), (visitors_run, visitors)):
        for other in {adas, tenants, bobs, visitors, str(uuid4())} - {own}:
            assert run.api.get(f"/files/{other}").status_code == 404
            assert run.api.delete(f"/files/{other}").status_code == 404
            assert attach(run, own, other).status_code == 404
        assert run.api.get(f"/files/{own}").content == png("who")
        assert attach(run, own).status_code == 200
    for other in (adas, tenants):
        first = {"workflow_name": "idle", "inputs": {"attachments": [other]}}
        assert bob.post("/workflows", json=first).status_code == 404
    assert post(bob, PDF, user_id="ada").status_code == 403
    with server.api("globex") as stranger:
        assert stranger.get(f"/files/{tenants}").status_code == 404

    # The tenant may share its own file with a user, but not one user's with another.
    as_tenant = type(own_run)(api, own_run.id)
    assert attach(as_tenant, adas).status_code == 404
    assert attach(as_tenant, tenants).status_code == 200
    assert bob.get(f"/files/{tenants}").status_code == 200
    assert bob.delete(f"/files/{tenants}").status_code == 403


def test_a_file_goes_with_the_last_run_that_has_it(server, api):
    file_id, runs = upload(api, png("shared")), [start(api, "idle"), start(api, "idle")]
    for run in runs:
        data(attach(run, file_id))
    delete(runs[0])
    assert api.get(f"/files/{file_id}").content == png("shared")
    delete(runs[1])
    assert places(server, file_id) == set()


def test_an_upload_that_no_message_uses_goes_after_a_day(server, api):
    used, unused, run = upload(api, png("used")), upload(api, png("unused")), start(api, "idle")
    data(attach(run, used))
    server.sql("update files set expires_at = expires_at - interval '25 hours'")
    delete(start(api, "idle"))  # which sweeps, as a worker would within seconds
    eventually(lambda: not places(server, unused))  # the worker's own sweep may have taken it
    assert api.get(f"/files/{used}").status_code == 200


def test_a_browser_cannot_pile_up_uploads(api):
    eve = sign_in(api, "eve", "idle")
    file_ids = [upload(eve, PDF, name=str(n)) for n in range(MAX_UNUSED_UPLOADS)]
    assert post(eve, PDF).status_code == 429
    data(eve.delete(f"/files/{file_ids[0]}"))
    assert post(eve, PDF).status_code == 201


def test_erasing_a_user_leaves_none_of_their_files(server, api):
    zoe, run = sign_in(api, "zoe", "idle"), start(api, "idle", user_id="zoe")
    visitor = Api(server.url, data(run.post("/tokens"))["token"])
    sent, unsent, for_her, by_run = (
        upload(who, png(f"zoe {n}")) for n, who in enumerate((zoe, zoe, api, visitor))
    )
    data(attach(run, sent, for_her))
    data(api.delete("/users/zoe"))
    for file_id in (sent, unsent, for_her, by_run):
        assert places(server, file_id) == set()
