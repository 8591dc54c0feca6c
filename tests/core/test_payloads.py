"""The events' structs, against the logs that earlier versions stored."""

import importlib
import json
import pkgutil
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from zipfile import ZipFile

import msgspec
import pytest

import highway_engine
from highway_engine.chat.events import TurnEnded
from highway_engine.core.errors import describe
from highway_engine.core.events import (
    ApprovalResolved,
    AttemptFailed,
    LogEvent,
    Payload,
    StepResolved,
    StepStarted,
    WaitStarted,
)
from highway_engine.core.step_state import StepState
from highway_engine.core.steps import StepCall
from highway_engine.event_catalog import ENGINE_EVENTS

FIXTURES = sorted((Path(__file__).parents[1] / "upgrade").glob("*.zip"))
RESERVED_IN_FIRST_RELEASE = """
    workflow_started workflow_paused workflow_resumed workflow_parked workflow_completed
    workflow_failed workflow_cancelled workflow_forked cancel_requested cancel_delivered
    snapshot_taken patch_applied variable_set variable_appended step_started step_completed
    step_failed step_cancelled step_resolved wait_started wait_completed wait_cancelled
    signal_received update_received update_replied child_started child_ended approval_requested
    approval_resolved message_delta message_discarded message_completed
""".split()  # noqa: SIM905


def descendants(kind):
    return [each for child in kind.__subclasses__() for each in (child, *descendants(child))]


def stored_events(path):
    with ZipFile(path) as archive:
        dump = archive.read("database.sql").decode()
    rows = re.search(r"^COPY public.events .*?\n(.*?)^\\\.$", dump, re.DOTALL | re.MULTILINE)[1]
    for row in rows.split("\n")[:-1]:
        *_, type, name, _, payload = row.split("\t")
        data = payload.replace("\\\\", "\\").encode()
        yield LogEvent(type, data, None, None if name == r"\N" else name)


def raw(type, payload):
    return LogEvent(type, json.dumps(payload).encode(), None)


def test_a_fresh_process_reserves_the_type_of_every_struct():
    for module in pkgutil.walk_packages(highway_engine.__path__, "highway_engine."):
        if not re.search(r"__main__|cli|devtools", module.name):  # some act when imported
            importlib.import_module(module.name)
    declared = [struct.type for struct in descendants(Payload) if "type" in vars(struct)]
    code = "from highway_engine.event_catalog import ENGINE_EVENTS; print(*ENGINE_EVENTS)"
    reserved = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert sorted(declared) == sorted(reserved)


def test_every_type_that_came_after_the_first_release_is_marked_as_once_unreserved():
    unmarked = [type for type, struct in ENGINE_EVENTS.items() if not struct.was_unreserved]
    assert sorted(unmarked) == sorted(RESERVED_IN_FIRST_RELEASE)


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_stored_payloads_fit_their_structs_and_are_written_again_as_they_were(path):
    own = [e for e in stored_events(path) if e.type in ENGINE_EVENTS and b"foreign" not in e.data]
    assert own
    for event in own:
        struct = ENGINE_EVENTS[event.type]
        again = LogEvent.new(msgspec.json.decode(event.data, type=struct))
        assert again.name == event.name or event.type == "workflow_paused"
        if struct.__struct_config__.omit_defaults:
            assert again.payload == event.payload
        else:  # these are always written whole, so only a newer field may differ, and is null
            stored = event.payload
            assert again.payload == {name: stored.get(name) for name in again.payload}


@pytest.mark.parametrize("payload", [None, "done", [], {"status": 7}, {"status": "answered"}])
def test_a_workflows_own_payload_is_not_taken_for_the_engines(payload):
    assert raw("turn_ended", payload).read_if(TurnEnded) is None


def test_an_event_of_another_type_is_not_decoded():
    assert LogEvent("step_started", b"not JSON", None).read_if(TurnEnded, WaitStarted) is None


def test_a_value_of_the_wrong_type_from_a_workflow_does_not_make_its_event_unreadable():
    started = StepCall("a:1", "a", print, (), [1], kind=7).started(1, "worker")
    assert (started.read(StepStarted).kind, started.read(StepStarted).input) == (7, [1])
    error = {"code": 404, "type": "Missing", "message": ""}
    failed = {"step_id": "a:1", "name": "a", "attempt": 1, "error": error}
    read = raw("step_failed", failed | {"retry_at": "2030-01-01T00:00:00Z"}).read_if(AttemptFailed)
    assert (read.error, read.retry_at.year, read.undelivered) == (error, 2030, False)


def test_a_workflow_may_keep_decisions_in_a_set():
    decision = ApprovalResolved("key", "approved", datetime(2030, 1, 1, tzinfo=UTC))
    assert {decision, LogEvent.new(decision).read(ApprovalResolved)} == {decision}


def test_a_steps_state_follows_its_events():
    call, state = StepCall("a:1", "a", print, (), repeatable=False), StepState()
    later = datetime(2030, 1, 1, tzinfo=UTC)

    def after(event):
        state.apply(event)
        return state.status, state.attempts, state.failures, state.under_way

    assert after(call.started(1, "w")) == ("running", 1, 0, True)
    assert after(call.failed(1, OSError("busy"), later)) == ("sleeping", 1, 1, False)
    assert after(call.started(2, "w")) == ("running", 2, 1, True)
    assert state.error == describe(OSError("busy"))
    assert after(call.failed(2, call.cut_off(), None)) == ("outcome_unknown", 2, 2, False)
    resolved = LogEvent.new(StepResolved("a:1", "completed", None, "", "ops"))
    assert after(resolved) == ("succeeded", 2, 2, False)
