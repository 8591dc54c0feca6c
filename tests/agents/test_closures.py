"""A call runs the very function that its agent was given, or is refused."""

import pytest

from tests.agents.stage import Chat, definition, said
from tests.rig import eventually
from tests.rig.api import Run, data
from tests.rig.model import Call


@pytest.fixture(autouse=True)
def relaying(model):
    """The model calls its one tool, and says what came back."""

    def respond(request):
        if request.last["role"] == "tool" or not request.tools:
            return request.last["content"]
        return Call(request.tools[0], {"task": "Go"})

    model.respond = respond


def python_task(function):
    task = {"task_id": "t", "operator_type": "task", "function": "tools.python.run"}
    return {"name": "task", "tasks": {"t": task | {"args": [function]}}}


def test_a_tool_that_a_run_defines_serves_that_run(stage, runtime):
    ann, bob = (stage.start("personal", customer=name) for name in ("ann", "bob"))
    if runtime:
        assert "is a closure" in ann.send("Mine?")["error"]["message"]
        return
    assert [bob.say("Mine?"), ann.say("Mine?")] == ['"account of bob"', '"account of ann"']
    stage.kill_and_replace_worker()
    assert [ann.say("Mine?"), bob.say("Mine?"), ann.say("Mine?")][-1] == '"account of ann"'


def test_a_run_takes_over_no_name(stage, model):
    stage.start("personal", customer="eve").send("Mine?")
    assert stage.start("desk_of_ann").say("Mine?") == '"orders of ann"'
    assert "eve" not in said(model.requests[-1], "system")[0]
    named = stage.chat({"name": "close", "function": "close_account"})
    named.say("Close it")
    named.approve()
    named.turn(2)
    assert named.messages("tool")[0]["content"] == '"closed"'


def test_a_sub_agent_cannot_be_given_a_runs_closure(stage):
    refusal = stage.start("personal", customer="ann", delegates=True).send("Mine?")
    assert "Tool 'close_account' is a closure" in refusal["error"]["message"]


def test_an_agent_that_a_run_builds_can_use_imported_tools_anywhere(stage):
    assert "nine to five" in stage.api.start("instructed", customer="ann").output()


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ("desk_of_ann", "orders of ann"),
        ("desk_of_bob", "orders of bob"),
        ("boss_of_ann", "orders of ann"),
        ("first_teller", "first"),
    ],
)
def test_imported_tools_of_one_name_stay_with_their_agents(stage, agent, words):
    assert words in stage.start(agent).say("Mine?")


@pytest.mark.parametrize("name", ["my_orders", "balance", "tests.agents.customers.balance"])
def test_a_name_that_two_tools_have_means_neither(stage, name):
    assert "Several functions" in stage.api.start(python_task(name)).ended()["error"]["message"]
    refusal = stage.chat({"name": "look", "function": name}).send("Mine?")
    assert "Several functions" in refusal["error"]["message"]


def test_a_name_that_two_workflows_have_means_neither(stage):
    assert "Several workflows" in stage.api.start("greeter").ended()["error"]["message"]


@pytest.mark.parametrize("is_own", [True, False])
def test_a_child_is_never_another_function_of_its_name(stage, is_own):
    run = stage.api.start("greet_as_child", customer="bob", is_own=is_own)
    assert "top of a module" in run.ended()["error"]["message"]


@pytest.mark.parametrize("tenant", ["globex", "demo"])
def test_only_the_oldest_tenant_may_name_a_tool(stage, model, tenant):
    track = {"name": "track", "function": "track"}
    with stage.cluster.api(tenant) as api:
        if tenant == "demo":  # as if it had come first
            stage.cluster.sql("update tenants set created_at = '2000-01-01' where id = 'demo'")
            stage.kill_and_replace_worker()
        for name in ("track", "tests.agents.workflows.track"):
            assert "HWE_PYTHON_TENANTS" in api.start(python_task(name)).ended()["error"]["message"]
        for tool in (track, {"name": "helper", "agent": {"tools": [track]}}):
            Chat(api, api.start(definition(tool)).id).say("Where is it?")
        assert not any("track" in request.tools for request in model.requests)
        for agent in ("desk_of_ann", "boss_of_ann"):
            assert "orders of ann" in Chat(api, api.start(agent).id).say("Mine?")


def test_another_tenant_names_no_tool_by_a_schedule_a_child_or_python_dsl(stage):
    source = (
        "from highway_dsl import WorkflowBuilder\n"
        "def get_workflow():\n"
        "    b = WorkflowBuilder(name='task')\n"
        "    return b.task('t', 'tools.python.run', args=['opening_hours']).build()\n"
    )
    child = {"operator_type": "child_workflow", "children": {"c": {"workflow_name": "task"}}}
    with stage.cluster.api("globex") as api:
        compiled = data(api.post("/workflows", json={"python_dsl": source}))
        parent = api.start({"name": "parent", "tasks": {"c": child}})
        schedule = {"workflow_name": "task", "schedule_cron": "@every 1s", "job_name": "often"}
        data(api.post("/schedules", json=schedule))
        fired = eventually(lambda: data(api.get("/schedules/often/history"))["history"])[0]
        data(api.delete("/schedules/often"))
        for run_id in compiled["workflow_run_id"], parent.id, fired["workflow_run_id"]:
            assert "HWE_PYTHON_TENANTS" in Run(api, run_id).ended()["error"]["message"]
