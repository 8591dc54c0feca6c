"""Schemathesis against every operation: no 5xx, and every answer as the document says.

No worker runs meanwhile, so nothing that the generator makes up is ever executed or called.
"""

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from highway_engine.api.routes import openapi_document
from tests.api.conftest import WORKFLOWS
from tests.rig import eventually
from tests.rig.api import data
from tests.rig.model import ModelServer

pytestmark = pytest.mark.slow

EXAMPLES = 25
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
# A generator never guesses these, and without them a request stops at its first check.
SOURCES = ("workflow_definition", "python_dsl", "definition_id", "definition_hash", "tasks")
MEANINGFUL = {
    "/workflows": [{"workflow_name": "real"}],
    "/workflows/{run_id}/updates": [{"update_name": "say"}],
    "/workflows/{run_id}/signals": [{"signal_name": "say"}],
    "/workflows/{run_id}/fork": [{"step_id": "echo"}],
    "/schedules": [
        {"workflow_name": "real", "version_pin": 1},
        {"workflow_name": "real", "version_pin": 1, "schedule_cron": "0 0 1 1 *"},
    ],
}
# What removes things comes last, so that the others find them.
OPERATIONS = sorted(
    ((method, path) for path, item in openapi_document()["paths"].items() for method in item),
    key=lambda operation: operation[0] == "delete" or operation[1].endswith("/cancel"),
)


@pytest.fixture(scope="module")
def target(new_cluster):
    """The schema as served, a token, and real values for the places in a path."""
    with new_cluster() as cluster, ModelServer() as model, cluster.api() as api:
        server = cluster.serve(worker=False, env=model.env())
        worker = cluster.worker(imports=WORKFLOWS, env=model.env())
        model.script("Hello.", "They said hello.")
        agent = {"name": "real", "tasks": {"chat": {"task_id": "chat", "operator_type": "agent"}}}
        chat, asking = api.start(agent), api.start("asks")
        chat.update("user_message", {"message": "Hi"})
        chat.signal("end_chat")
        ended = [chat, api.start("identity"), api.start("raising", message="no")]
        for run in ended:
            run.ended()
        (approval,) = eventually(asking.approvals)
        worker.kill()
        stored = data(api.get("/workflows/real/versions/1"))
        cron = {"workflow_name": "real", "schedule_cron": "0 0 1 1 *", "job_name": "real"}
        data(api.post("/schedules", json=cron))
        hook = data(api.put("/webhooks/real", json={"workflow_name": "real"}))
        real = {
            "run_id": [run.id for run in (*ended, asking)],
            "step": ["echo", "refuse"],
            "key": [approval["approval_key"]],
            "definition_id": [stored["definition_id"]],
            "digest": [stored["definition_hash"]],
            "name": ["real"],
            "version": [1],
            "schedule": ["real"],
            "webhook_id": [hook["webhook_id"]],
        }
        schema = schemathesis.openapi.from_dict(api.get("/openapi.json").json())
        yield schema, cluster, real
        assert "Traceback" not in server.log


def without_waiting(case):
    """With no worker, a long wait would only run out."""
    if isinstance(case.query, dict) and "wait" in case.query:
        case.query["wait"] = 0.01
    if case.path.endswith("/updates") and case.method == "POST" and isinstance(case.body, dict):
        case.body["timeout_seconds"] = 0.01


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_an_operation_answers_as_documented(target, method, path):
    schema, cluster, real = target
    operation = schema[path][method]
    is_stream = "text/event-stream" in str(operation.definition.raw["responses"])
    takes_input = "requestBody" in operation.definition.raw or operation.query
    modes = list(GenerationMode) if takes_input else [GenerationMode.POSITIVE]
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes])

    @given(cases, st.data())
    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    def check(case, choices):
        for name in case.path_parameters or ():
            values = real.get(name, [])
            if is_stream:
                values = values[:-1]  # the last run has not ended, so its stream would not
            case.path_parameters[name] = choices.draw(
                st.sampled_from([*values, *values, case.path_parameters[name]])
            )
        if isinstance(case.body, dict) and path in MEANINGFUL and choices.draw(st.booleans()):
            kept = {key: value for key, value in case.body.items() if key not in SOURCES}
            case.body = kept | choices.draw(st.sampled_from(MEANINGFUL[path]))
        without_waiting(case)
        headers = {"Authorization": f"Bearer {cluster.token()}"}
        case.call_and_validate(base_url=cluster.url, headers=headers, checks=CHECKS, timeout=30)

    check()
