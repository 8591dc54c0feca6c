"""What 0.1.0 left in Temporal's histories can still be read, replayed and carried out."""

import json
from base64 import b64decode
from zipfile import ZipFile

import msgspec
import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowHistory
from temporalio.exceptions import ApplicationError
from temporalio.worker import Replayer

from highway_engine.core.steps import StepCall
from highway_engine.engine import Engine
from highway_engine.runtimes.shared import children
from highway_engine.runtimes.temporal import calls, wire
from highway_engine.runtimes.temporal.entity import Entity
from highway_engine.runtimes.temporal.runtime import data_converter
from highway_engine.settings import Settings
from tests.rig.cluster import run_async
from tests.upgrade.first_release import echo
from tests.upgrade.make_first_release import fixture_path
from tests.upgrade.test_first_release import restore

RUN = {"id": "r", "tenant_id": "t", "workflow_name": "w"}
RUN |= dict.fromkeys(["definition_id", "parent_id", "root_id"])
AT = "2026-01-01T00:00:00Z"
RARE_PAYLOADS = {
    "Carry": {"batch": 3, "read": 9, "unread": [8], "paused": True, "cancel_reason": "why"}
    | {"read_at": AT, "seen": [[9, AT]]},
    "Seen": [9, AT],
    "Sent": {"run": RUN, "kind": "signal_received", "name": "go", "payload": 1, "key": "k"},
    "Lookup": {"run_id": "r", "variable": "history"},
    "InLog": {"run": RUN, "seqs": [1, 4], "has_definition": True},
    "InParcel": {"run": RUN, "digest": "d"},
}


def histories():
    with ZipFile(fixture_path("temporal")) as archive:
        return json.loads(archive.read("histories.json"))


def payloads_in(value):
    if isinstance(value, dict) and "kind" in value.get("metadata", ()):
        yield b64decode(value["metadata"]["kind"]), b64decode(value["data"])
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from payloads_in(part)


def holds(new, old):
    """Whether the two are equal, but for fields that have been added."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_every_payload_keeps_its_kind_and_its_fields():
    others = [(kind.encode(), json.dumps(v).encode()) for kind, v in RARE_PAYLOADS.items()]
    stored = [*payloads_in(histories()), *others]
    assert {kind for kind, _ in stored} == set(wire._KINDS)
    for kind, data in stored:
        again = wire.to_payload(wire.value_of(Payload(metadata={"kind": kind}, data=data)))
        assert again.metadata["kind"] == kind
        assert holds(json.loads(again.data), json.loads(data)), data


def packed(function, *, by_first_release):
    fields = json.loads(msgspec.json.encode(calls.pack(StepCall("s:1", "s", function, ("x",)))))
    if by_first_release:
        del fields["version"]
    return msgspec.json.decode(json.dumps(fields), type=wire.Invocation)


def test_an_old_call_to_one_of_the_engines_functions_goes_back_to_be_packed_again():
    assert calls.function_of(packed(children._cancel, by_first_release=False)) is children._cancel
    with pytest.raises(ApplicationError) as refusal:
        calls.function_of(packed(children._cancel, by_first_release=True))
    assert refusal.value.non_retryable


def test_an_old_call_to_a_users_function_is_made_as_it_is():
    assert calls.function_of(packed(echo, by_first_release=True)) is echo


@pytest.mark.slow
def test_the_first_manuals_example_replays_the_histories(new_database, tmp_path, monkeypatch):
    async def check(run_id: str, history: str) -> None:
        async with Engine.open(Settings.from_environment()) as engine:
            replayer = Replayer(workflows=[Entity], data_converter=data_converter(engine.store))
            await replayer.replay_workflow(WorkflowHistory.from_json(run_id, history))

    for name, value in restore("temporal", new_database("template0"), tmp_path).env.items():
        monkeypatch.setenv(name, str(value))
    with ZipFile(fixture_path("temporal")) as archive:
        runs = json.loads(archive.read("runs.json"))
    for label in ("payroll", "joined", "delegating"):  # a workflow, a definition and an agent
        run_async(check(runs[label], json.dumps(histories()[runs[label]])))
