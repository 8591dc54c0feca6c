"""What one tenant's definitions can do to the operator's code, and to a shared worker."""

import psutil
import pytest

from highway_engine.core.errors import InvalidInput
from highway_engine.core.json_schema import check_schema, violations
from highway_engine.core.regex_cost import states_of
from highway_engine.definitions import compile_definition
from highway_engine.tools import prepare_arguments
from tests.rig import eventually
from tests.rig.api import data
from tests.rig.model import Call
from tests.safety.conftest import SETTINGS, agent, definition, task

pytestmark = pytest.mark.timeout(60)

AGAIN = {"properties": {"x": {"$ref": "#"}}}
DOUBLING = {"type": "object", "allOf": [AGAIN, AGAIN]}


def nested(levels):
    return {"x": nested(levels - 1)} if levels else {}


def test_a_tenant_starts_only_the_python_workflows_granted_to_it(server, api):
    with server.api("globex") as globex, server.api("initech") as initech:
        assert globex.start("identity", value=1).output() == 1
        assert data(globex.get("/workflows/definitions"))["python_workflows"] == ["identity"]
        for tenant, name in ((globex, "chat"), (initech, "identity")):
            body = {"workflow_name": name}
            assert tenant.post("/workflows", json=body).status_code == 404
            assert tenant.put("/webhooks/sly", json=body).status_code == 404
            cron = {"schedule_cron": "* * * * *"}
            assert tenant.post("/schedules", json=body | cron).status_code == 404
        earlier = api.start("raising", message="no")
        earlier.ended()
        server.sql("update runs set tenant_id = 'globex' where id = $1", earlier.id)
        assert globex.post(f"{earlier.path}/retry").status_code == 403


@pytest.mark.parametrize("prefix", ["", "tests.safety.workflows."])
def test_a_tenant_calls_only_the_tools_granted_to_it(server, api, prefix):
    def call(tenant, name):
        return tenant.start(definition(task("tools.python.run") | {"args": [prefix + name]}))

    with server.api("globex") as globex:
        assert call(api, "payroll").output() == "paid"
        assert call(globex, "public_weather").output() == "rain"
        assert "HWE_PYTHON_TENANTS" in call(globex, "payroll").ended()["error"]["message"]


def test_a_model_is_not_told_of_a_tool_that_its_tenant_may_not_call(server, model):
    tools = [{"name": name, "function": name} for name in ("payroll", "public_weather")]
    model.script(Call("payroll", {}), "I cannot.")
    with server.api("globex") as globex:
        globex.start(agent(*tools)).update("user_message", {"message": "Pay me"})
    assert model.requests[-1].tools == ["public_weather"]
    assert "unknown_tool" in model.requests[-1].last["content"]


def test_a_task_does_not_repeat_a_function_that_is_unrepeatable(api):
    call = task("tools.python.run") | {"args": ["transfer"], "retry_policy": {"delay": 0}}
    failure = api.start(definition(call)).wait_event("step_failed")
    assert (failure["error"]["code"], failure["retry_at"]) == ("outcome_unknown", None)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (DOUBLING, nested(60)),
        ({"anyOf": [AGAIN | {"required": ["a"]}, AGAIN | {"required": ["b"]}]}, nested(60)),
        ({"patternProperties": {"x": {"$ref": "#"}, ".": {"$ref": "#"}}}, nested(60)),
        ({"allOf": [{"$ref": "#"}]}, {}),
        ({"properties": {"x": {"allOf": [{"uniqueItems": True}] * 999}}}, {"x": [*range(99_999)]}),
        ({"properties": {"x": {"items": {"enum": [*range(50_000)]}}}}, {"x": [-1] * 50_000}),
    ],
)
def test_a_validation_that_would_take_long_is_refused(schema, value):
    assert "100,000 checks" in violations(schema, value)[0]["message"]
    assert "100,000 checks" in prepare_arguments(schema, value).error_message


def test_ordinary_recursion_and_long_lists_are_validated():
    tree = {"type": "object", "properties": {"x": {"$ref": "#"}, "rows": {"items": {"$ref": "#"}}}}
    assert violations(tree, nested(90) | {"rows": [{}] * 10_000}) == []
    assert violations(tree, {"x": {"rows": [{}, 1]}})[0]["field"] == "x.rows.1"
    assert "does not fit" in violations(tree, {"rows": [1] * 10_000})[0]["message"]


@pytest.mark.parametrize(
    ("pattern", "states"),
    [
        ("abc", 3),
        ("a{900}", 900),
        ("[a-z)]{2,30}x{4,}", 34),
        (r"(\({3}b){10}", 40),
        ("((a{10}){10}){10}", 1000),
        ("(a{4}:){7}|(b{4}:){6}", 66),  # side by side, as in an IPv6 address, they only add up
        ("(a{1000}){1000}", 100_001),
    ],
)
def test_the_states_of_a_pattern(pattern, states):
    assert states_of(pattern) == states


def test_a_short_pattern_with_many_states_is_counted_in_full():
    costly = {"pattern": "a.{900}c"}
    assert violations(costly, "a" + "b" * 900 + "c") == []
    assert "100,000 checks" in violations(costly, "ab" * 100_000)[0]["message"]
    keyed = {"patternProperties": {"a.{900}c": {}}}
    assert "100,000 checks" in violations(keyed, {"ab" * 100_000: 1})[0]["message"]
    with pytest.raises(InvalidInput, match="patterns spelt out"):
        check_schema({"allOf": [{"pattern": rf"\p{{L}}{{200}}{n}"} for n in range(20)]})
    guard = {"variable": "x", "check": "matches_regex", "value": r"\p{L}{200}"}
    with pytest.raises(InvalidInput, match="100,000 characters"):
        compile_definition(
            definition(task("tools.secrets.list_secrets") | {"preconditions": [guard] * 20})
        )


def test_a_reference_cannot_be_given_another_meaning():
    with pytest.raises(InvalidInput, match=r"\$id"):
        check_schema({"properties": {"inner": DOUBLING | {"$id": "urn:inner"}}})


def test_neither_a_model_nor_an_approver_can_stall_the_server_with_a_schema(api, model):
    source = "def run(**arguments): return 1"
    run = api.start(agent({"name": "T", "parameters": DOUBLING, "confirm": True, "python": source}))
    model.script(Call("T", nested(60)), Call("T", nested(2)))
    run.update("user_message", {"message": "Go"})
    assert "100,000 checks" in model.requests[-1].last["content"]
    (approval,) = run.approvals()
    edit = {"arguments": nested(60)}
    refused = api.post(f"/approvals/{approval['approval_key']}/approve", json=edit)
    assert (refused.status_code, "100,000 checks" in refused.text) == (400, True)


def test_a_shell_command_dies_with_its_worker(cluster, tmp_path):
    server = cluster.serve(env=SETTINGS)
    note = tmp_path / "note"
    command = f"sleep 50 & echo $! $PWD > {note}; wait"
    with cluster.api() as api:
        api.start(definition(task("tools.shell.run", command=command)))
    pid, folder = eventually(lambda: note.exists() and note.read_text().split())
    sleeper = psutil.Process(int(pid))
    server.kill()

    def has_ended():
        try:
            return sleeper.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(has_ended, timeout=10)
    eventually(lambda: not (tmp_path / folder).exists())
