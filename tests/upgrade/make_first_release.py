"""Has 0.1.0 itself leave runs half way, on each runtime, and writes `0.1.0-RUNTIME.zip`.

    git worktree add ../first-release 23a0333
    python -m tests.upgrade.make_first_release ../first-release

Each is a backup, with the runs' ids added, and for Temporal its histories and its own database.
"""

import json
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from highway_engine.store.embedded import embedded_database
from tests.agents.stage import Chat
from tests.rig import eventually
from tests.rig.api import Api, data
from tests.rig.bookings import Bookings
from tests.rig.cluster import Cluster
from tests.rig.model import Call, ModelServer, Say
from tests.rig.temporal import TemporalServer
from tests.upgrade.first_release import (
    ANNOUNCEMENT,
    LENIENT_JOIN,
    PACED,
    PENDING_CALL,
    UNREAD_APPROVAL,
)

WORKFLOWS = ["tests.upgrade.first_release"]
SK42 = {"flight_id": "SK42"}


def fixture_path(runtime):
    return Path(__file__).with_name(f"0.1.0-{runtime}.zip")


def settings_for(model, bookings):
    return model.env() | bookings.env | {"BOOKINGS_URL": bookings.url}


def wait_for_finish(run):
    eventually(lambda: any("finish" in wait["events"] for wait in run.payloads("wait_started")))


def leave_workflows(start):
    (payroll := start("payroll")).approve()
    start("sign_off").pending()

    (seat := start("seat")).wait_event("step_started")
    seat.do("cancel")
    (race := start("race")).wait_event("step_started")
    race.signal("give_up")

    rejected = start("rejected", UNREAD_APPROVAL)
    data(rejected.decide(rejected.pending()[0], "reject"))
    start("undecided", UNREAD_APPROVAL).pending()
    joined = start("joined", LENIENT_JOIN)
    announcement = start("announcement", ANNOUNCEMENT)
    for run in (payroll, seat, race, rejected, joined, announcement):
        wait_for_finish(run)
    for label, definition in PACED.items():
        wait_for_finish(start(label, definition))


def leave_chats(start, model):
    model.script(Say("I will book it now", hang_after=2, gate=threading.Event()), "Hello.")
    (stopped := start("stopped", "booker")).tell("Book QF12")
    stopped.wait_event("message_delta")
    stopped.signal("stop")
    stopped.turn(1)
    stopped.say("Hello")

    model.script(Call("Book", SK42), Call("Book", SK42), "Booked.", Call("Book", SK42))
    confirming = start("confirming", "booker")
    confirming.say("Book SK42")
    confirming.say("Yes, SK42")  # which supersedes the first request
    confirming.approve(arguments={"flight_id": "SK43"})
    confirming.turn(3)
    confirming.say("And now SK42")
    confirming.do("tokens")

    model.script(Call("Desk", {"task": "Reserve a seat"}), Call("Reserve", {}))
    start("delegating", "delegator").say("Reserve a seat")

    model.script("Hello.")
    start("announcer").say("Hello")

    model.script(Say("Which one is it", hang_after=2, gate=threading.Event()))
    model.script(json.dumps(SK42), "They fly SK42.")
    (survey := start("survey")).tell("I fly SK42")
    survey.wait_event("message_delta")
    survey.signal("stop")
    survey.turn(1)
    survey.signal("end_chat")
    wait_for_finish(survey)


def leave_requests(start, model, bookings, restart_worker):
    """A POST that was sent again after a kill, and one that is still on its way."""

    def hold_and_hang(label):
        bookings.hang()
        count = bookings.count
        (chat := start(label, "booker")).tell("Hold SK42")
        bookings.wait_for_calls(count + 1)
        return chat

    model.script(Call("Hold", SK42), "Held.", Call("Hold", SK42))
    resent = hold_and_hang("resent")
    restart_worker()
    bookings.release()
    resent.turn(1)
    hold_and_hang("in_flight")


def make(source, runtime, stack):
    folder = Path(stack.enter_context(TemporaryDirectory()))
    url = stack.enter_context(embedded_database(folder))
    cluster = stack.enter_context(closing(Cluster(url, folder)))
    model, bookings = stack.enter_context(ModelServer()), stack.enter_context(Bookings())
    cluster.env |= settings_for(model, bookings) | {"PYTHONPATH": str(source / "src")}
    if runtime == "temporal":
        temporal = stack.enter_context(TemporalServer(folder, durable=True))
        cluster.env |= temporal.env

    def hwe(*arguments):  # the cluster's own ways would bring the schema up to date
        command = [sys.executable, "-m", "highway_engine", *arguments]
        return subprocess.check_output(command, env=cluster.env, text=True).strip()

    def start(label, workflow=None):
        ids[label] = api.start(workflow or label).id
        return Chat(api, ids[label])

    def restart_worker():
        cluster.processes[-1].kill()
        cluster.worker(imports=WORKFLOWS)

    ids = {}
    token = hwe("rbac", "generate-token", "--tenant-id", "acme", "--email", "ops@acme.example")
    api = Api(cluster.url, token)
    cluster.serve(worker=False, imports=WORKFLOWS)
    cluster.worker(imports=WORKFLOWS)
    leave_workflows(start)
    leave_chats(start, model)
    leave_requests(start, model, bookings, restart_worker)
    start("pending_call", PENDING_CALL).wait_event("step_started")
    every_id = [run["workflow_run_id"] for run in data(api.get("/workflows"))["workflows"]]
    cluster.processes[-1].kill()

    fixture_path(runtime).unlink(missing_ok=True)
    hwe("backup", fixture_path(runtime))
    with ZipFile(fixture_path(runtime), "a", ZIP_DEFLATED) as archive:
        archive.writestr("runs.json", json.dumps(ids))
        if runtime == "temporal":
            histories = {run_id: temporal.workflow("show", run_id) for run_id in every_id}
            archive.writestr("histories.json", json.dumps(histories))
            temporal.kill()
            with closing(sqlite3.connect(folder / "temporal.db")) as database:
                database.execute("vacuum into ?", [str(folder / "copy.db")])
            archive.write(folder / "copy.db", "temporal.db")


if __name__ == "__main__":
    for runtime in ("native", "temporal"):
        with ExitStack() as stack:
            make(Path(sys.argv[1]).resolve(), runtime, stack)
