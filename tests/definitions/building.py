"""Short ways to build definitions with Highway's own builder, and to see what a run did."""

import json

from highway_dsl import WorkflowBuilder

from highway_engine.core.errors import InvalidInput
from highway_engine.definitions import compile_definition

WORK = "tools.long_running.execute_no_manual_heartbeat"
WAIT_ALL = "tools.workflow.wait_for_parallel_branches"
WAIT_ONE = "tools.workflow.wait_for_branch"


def flow(name="flow", **options):
    return WorkflowBuilder(name, **options)


def document(builder):
    """As `to_json` writes it, but with the keys in another order, since that means nothing."""
    written = json.loads(builder.workflow.to_json())
    return written | {"tasks": dict(sorted(written["tasks"].items(), reverse=True))}


def start(api, builder, /, **inputs):
    return api.start(document(builder), **inputs)


def work(builder, *task_ids, **fields):
    """Steps that do nothing."""
    for task_id in task_ids:
        builder.task(task_id, WORK, kwargs={"iterations": 0}, **fields)
    return builder


def steps(*task_ids):
    return lambda builder: work(builder, *task_ids)


def give(builder, task_id, value, **fields):
    """A task whose result is a value."""
    return builder.task(task_id, "tools.variables.set", args=[f"{task_id}_value", value], **fields)


def fail(builder, task_id, **fields):
    return builder.task(task_id, "tools.secrets.get_secret", args=["missing"], **fields)


def ran(run):
    """The steps that completed, in order, once the run has ended."""
    run.ended()
    events = run.payloads("step_started", "step_completed")
    internal = {event["step_id"] for event in events if event.get("kind") == "internal"}
    return [e["name"] for e in events if "output" in e and e["step_id"] not in internal]


def error_of(run):
    ended = run.ended()
    assert ended["status"] == "failed", ended
    return ended["error"]


def register(api, builder):
    response = api.post(
        "/workflows", json={"workflow_definition": document(builder), "execute": False}
    )
    return response.json()["data"]["definition_id"]


def problems(definition):
    """Field to message, for a definition that is refused."""
    try:
        compile_definition(definition)
    except InvalidInput as error:
        return {detail["field"]: detail["message"] for detail in error.details}
    raise AssertionError("The definition was accepted.")


def warnings(builder):
    return {w["field"]: w["message"] for w in compile_definition(document(builder)).warnings}
