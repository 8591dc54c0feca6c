"""The whole engine behind PgBouncer in transaction mode."""

import asyncio
import os
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from highway_engine.devtools.drill.proxy import Proxy
from highway_engine.store.store import Store
from tests.faults.conftest import WORKFLOWS
from tests.faults.test_connections import until_it_works
from tests.rig import eventually, free_port, require_program
from tests.rig.api import data
from tests.rig.cluster import sql
from tests.rig.model import Call

pytestmark = pytest.mark.slow

# Few server connections, shared by all, and each replaced after a second.
SETTINGS = """
[databases]
* = host=127.0.0.1 port={database_port} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
server_lifetime = 1
"""


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@pytest.fixture
def settings():
    return SETTINGS


@pytest.fixture
def pooled_url(cluster, settings):
    """PgBouncer refuses to be root, and only the proxy lets another user reach the database."""
    program, port = require_program("pgbouncer"), free_port()
    proxy = Proxy(cluster.database_url)
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as file:
        file.write(settings.format(database_port=proxy.port, port=port))
        file.flush()
        Path(file.name).chmod(0o644)
        as_user = ["--user", "nobody"] if os.geteuid() == 0 else []
        with subprocess.Popen([program, "--quiet", *as_user, file.name]) as pooler:
            try:
                eventually(lambda: is_listening(port))
                database = urlsplit(cluster.database_url).path
                cluster.env["HWE_DATABASE_URL"] = (
                    f"postgresql://postgres@127.0.0.1:{port}{database}"
                )
                yield cluster.env["HWE_DATABASE_URL"]
            finally:
                pooler.kill()
                proxy.close()


def test_a_booking_survives_a_killed_worker(cluster, pooled_url, model, bookings):
    cluster.env |= model.env() | bookings.env
    model.script(Call("BookTicket", {"flight_id": "SK42"}), "You are booked.", "They booked.")
    cluster.serve(worker=False)
    first = cluster.worker()
    api = cluster.api()
    agent = {"task_id": "chat", "operator_type": "agent", "tools": [bookings.tool()]}
    chat = api.start({"name": "booking", "tasks": {"chat": agent}})
    chat.update("user_message", {"message": "Book SK42"})
    (approval,) = chat.approvals()
    cluster.worker()

    first.kill()
    data(api.post(f"/approvals/{approval['approval_key']}/approve", json={}))
    bookings.wait_for_calls(1)
    chat.wait_event("turn_ended", 2)
    chat.signal("end_chat")

    assert list(chat.stream()) == chat.events()
    assert chat.output()["response"] == "You are booked."
    assert bookings.count == 1


def test_workers_keep_their_runs_as_the_pooler_replaces_connections(cluster, pooled_url, notes):
    cluster.serve(imports=WORKFLOWS)
    cluster.worker(imports=WORKFLOWS)
    api = cluster.api()
    run = api.start("gated", path=notes.path, repeatable=False)
    notes.wait_for("second")

    backends = set()
    eventually(
        lambda: backends.add(sql(pooled_url, "select pg_backend_pid()")[0]) or len(backends) > 16
    )
    assert data(api.get("/health"))["checks"]["workers"] == 2
    notes.release("second")

    assert run.output() == "second"


@pytest.mark.parametrize("settings", [SETTINGS.partition("server_round_robin")[0]], ids=["lasting"])
async def test_a_pooler_keeps_no_session_that_began_read_only(cluster, pooled_url, new_database):
    other, ((name,),) = new_database(), cluster.sql("select current_database()")
    async with Store.open(pooled_url, str) as store:

        def on_every_session(statement):
            return asyncio.gather(*(store.db.fetch(statement) for _ in range(4)))

        sql(other, f"alter database {name} set default_transaction_read_only = on")
        sessions = f"pg_stat_activity where datname = '{name}'"
        sql(other, f"select pg_terminate_backend(pid, 10000) from {sessions}")
        await until_it_works(lambda: on_every_session("select pg_sleep(0.1)"))
        sql(other, f"alter database {name} reset default_transaction_read_only")

        slow_write = "with none as (delete from workers) select pg_sleep(0.1)"
        await until_it_works(lambda: on_every_session(slow_write))
