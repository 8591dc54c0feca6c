"""Names, secrets, and the tools that the interpreter provides."""

import json

import pytest

from tests.definitions.building import error_of, flow, give, register, start
from tests.rig import eventually
from tests.rig.api import data
from tests.rig.model import Call, Fail

HTTP = "tools.http.request"


def test_names_and_their_precedence(api):
    b = give(flow(), "task", {"k": 1}, result_key="both")
    b.workflow.set_variables({"plain": "variable", "given": "variable", "both": "variable"})
    names = ["plain", "inputs.plain", "given", "both.k", "inputs.both", "task.k", "task.output.k"]
    names += ["workflow.plain", "workflow.run_id", "workflow_run_id", "run.id", "len(ds)"]
    run = start(
        api, give(b, "out", [f"{{{{ {name} }}}}" for name in names]), given="input", both="input"
    )
    assert run.output() == [
        "variable",
        "variable",
        "input",
        1,
        "input",
        1,
        1,
        "variable",
        *[run.id] * 3,
        10,
    ]


def test_an_input_cannot_stand_in_for_a_result(api):
    b = give(flow(), "check", "rejected")
    b.parallel_with_join("p", {"a": lambda b: give(b, "t", "rejected", result_key="verdict")})
    b = give(b, "out", ["{{check}}", "{{verdict}}"])
    assert start(api, b, check="approved", verdict="approved").output() == ["rejected"] * 2


def test_secrets_reach_the_tool_and_never_the_log(api, service):
    api.put("/secrets/KEY", json={"value": "s3cret-value"})
    b = flow().task("get", "tools.secrets.get_secret", args=["KEY"], result_key="key")
    body = {"echoed": "{{key}}", "user": "{{text}}"}
    b.task(
        "t",
        HTTP,
        args=[service.url],
        headers={"Authorization": "Bearer {{secrets.KEY}}"},
        json_data=body,
    )
    run = start(api, b, text="{{secrets.KEY}}")
    run.output()
    assert service.calls[0].headers["Authorization"] == "Bearer s3cret-value"
    assert service.calls[0].json == {"echoed": "s3cret-value", "user": "{{secrets.KEY}}"}
    assert "s3cret-value" not in json.dumps(run.events())


def test_a_secret_cannot_be_stored_or_tested(api):
    for b in (
        give(flow(), "t", "{{secrets.KEY}}"),
        flow().switch("s", "{{secrets.KEY < 'm'}}", {}),
    ):
        assert "is a secret" in error_of(start(api, b))["message"]


def test_values_in_shell_and_python_text_are_data(api):
    text = 'a\'; echo "$(id)" {{x}}'
    b = flow().task("sh", "tools.shell.run", args=["printf %s {{text}}"])
    b.task("py", "tools.code.exec", args=["print({{n}} + 1, '{{sh.stdout}}', f'{{1: {2}}}')"])
    assert start(api, b, text=text, n=1).output()["stdout"] == f"2 {text} {{1: 2}}"


def test_append_logs_only_the_item_and_can_keep_the_last_few(api):
    def body(b):
        b.task("all", "tools.variables.append", args=["every", "{{item}}"])
        return b.task("few", "tools.variables.append", args=["recent", "{{item}}"], keep_last=2)

    run = start(api, flow().foreach("each", "[1, 2, 3]", body), every=[0])
    run.output()
    assert (run.query("every"), run.query("recent")) == ([0, 1, 2, 3], [2, 3])
    assert [p["item"] for p in run.payloads("variable_appended") if p["name"] == "every"] == [2, 3]
    assert (
        "is text" in error_of(start(api, flow().foreach("e", "[1]", body), every="no"))["message"]
    )


def test_an_approval_answers_to_its_tasks_key_unless_another_has_it_too(new_tenant):
    b = flow().task("ask", "tools.approval.request", args=["order_{{n}}", "Pay?"])
    with new_tenant() as api:
        first = start(api, b, n=1)
        eventually(first.approvals)
        assert api.post("/approvals/order_1/approve", json={}).status_code == 200
        assert first.output()["approved"] is True

        second = start(api, b, n=1)
        eventually(second.approvals)
        resent = api.post("/approvals/order_1/approve", json={})
        assert (resent.status_code, "Several" in resent.text) == (409, True)
        token = second.do("tokens", permissions=["approve_workflows"])["token"]
        within_run = {"Authorization": f"Bearer {token}"}
        assert api.post("/approvals/order_1/reject", headers=within_run).status_code == 200
        assert second.output()["approved"] is False


def test_a_rejection_is_a_result_and_an_expiry_is_a_failure(api):
    b = flow().task(
        "ask",
        "tools.approval.request",
        args=["key", "Pay {{n}}?"],
        approval_data={"n": "{{n}}"},
        timeout_seconds="{{t}}",
    )
    run = start(api, b, n=5, t=600)
    (approval,) = eventually(run.approvals)
    assert (approval["title"], approval["approval_data"]) == ("Pay 5?", {"n": 5})
    api.post(f"/approvals/{approval['approval_key']}/reject", json={"comment": "no"})
    assert (
        run.output().items() >= {"status": "rejected", "approved": False, "comment": "no"}.items()
    )
    assert error_of(start(api, b, n=5, t=0.05))["code"] == "approval_expired"


def reflexive(**fields):
    check = "print('PASS' if 'rejected' in '{{output}}' else 'too short')"
    return flow().reflexive(
        "r",
        "tools.llm.call",
        "tools.code.exec",
        {"prompt": "Say {{word}}"},
        {"code": check},
        **fields,
    )


def test_reflexive_feeds_the_verifiers_words_back(api, model):
    assert start(api, reflexive(), word="{{hi}}").output()["turns"] == 2
    correction = model.requests[1].last["content"]
    assert all(part in correction for part in ("Say {{hi}}", "echo: Say", "too short"))


def test_reflexive_fails_when_its_turns_are_used_up(api, model):
    run = start(
        api, reflexive(max_turns=2, correction_prompt_template="Mend: {{feedback}}"), word="hi"
    )
    assert (error_of(run)["code"], model.requests[1].last["content"]) == (
        "not_verified",
        "Mend: too short",
    )


def test_reflexive_as_a_tool_with_a_verifier_that_raises(api, model):
    model.script("1", "2")
    verifier = {
        "verifier": "tools.code.exec",
        "verifier_kwargs": {"code": "assert '{{output}}' == '2'"},
    }
    b = flow().task(
        "r",
        "tools.agent.reflexive_loop",
        generator="tools.llm.call",
        generator_kwargs={"prompt": "Two?"},
        **verifier,
    )
    assert start(api, b).output()["output"] == "2"


@pytest.mark.parametrize("gated", ["tools.http.request", "http"])
def test_a_goal_in_the_shape_that_highways_mcp_server_sends(api, model, service, gated):
    model.script(Call("http_request", {"url": service.url}), "It is up.")

    def turn(b):
        return b.task(
            "turn",
            "tools.agent.run_goal",
            goal="{{goal}}",
            route="agent",
            max_turns=5,
            tool_catalog=["search", "http", "gmail", "mcp", "delegate"],
            approval_required_tools=[gated],
        )

    b = flow().task("init", "tools.agent.init_goal", goal="{{goal}}")
    b.while_loop("loop", "{{agent_done}} == 0", turn).task(
        "end", "tools.shell.run", args=["echo done"]
    )
    run = start(api, b, goal=f"Is {service.url} up?")
    (approval,) = eventually(run.approvals)
    assert (service.count, model.requests[0].tools) == (0, ["http_request", "delegate"])
    api.post(f"/approvals/{approval['approval_key']}/approve", json={})
    assert (run.output()["result"], run.query("agent_result"), service.count) == (
        "It is up.",
        "It is up.",
        1,
    )


def test_one_approved_delegation_researches_each_task_with_http(api, model, service):
    def respond(request):
        said = request.last["content"]
        if request.tools == ["delegate"]:
            is_first = request.last["role"] == "user"
            return Call("delegate", {"tasks": ["a", "b", "broken"]}) if is_first else said
        if said == "broken":
            return Fail(401)
        is_first = request.last["role"] == "user"
        return Call("http_request", {"url": f"{service.url}/{said}"}) if is_first else "Found."

    model.respond = respond
    fields = {"tool_catalog": ["delegate", "gmail"], "goal": "Research"}
    gated = ["tools.agent.spawn_subgoals"]
    run = start(
        api, flow().task("t", "tools.agent.run_goal", approval_required_tools=gated, **fields)
    )
    (approval,) = eventually(run.approvals)
    api.post(f"/approvals/{approval['approval_key']}/approve", json={})
    a, b, broken = json.loads(run.output()["result"])["results"]
    assert [(r["task"], r["response"]) for r in (a, b)] == [("a", "Found."), ("b", "Found.")]
    assert "401" in broken["error"]
    assert sorted(call.path[-1] for call in service.calls) == ["a", "b"]
    assert all("lacks these tools: gmail" in r.messages[0]["content"] for r in model.requests)

    trace = data(api.get(f"/workflows/{run.id}/trace"))
    callers = {span["run_id"] for span in trace["spans"] if span["step_name"] == "http_request"}
    assert (len(callers), trace["totals"]["tool_calls"], len(trace["agents"])) == (2, 2, 3)


def test_a_goals_result_names_the_absent_tools_whatever_task_is_last(api, model):
    b = flow().task("t", "tools.agent.run_goal", goal="Go", tool_catalog=["gmail", "http"])
    run = start(api, b.task("end", "tools.shell.run", args=["echo done"]))
    assert run.output()["unavailable_tools"] == ["gmail"]


def test_a_goal_does_not_start_if_a_gated_tool_is_misspelt(api, model):
    def goal(*gated):
        fields = {"goal": "Go", "tool_catalog": ["http"], "approval_required_tools": list(gated)}
        return start(api, flow().task("t", "tools.agent.run_goal", **fields)).ended()

    assert "Did you mean 'tools.http.request'" in goal("tools.http.requests")["error"]["message"]
    assert model.requests == []
    highways = "tools.shell.run", "tools.mcp.call", "apps.platform.gmail.send_email"
    assert goal(*highways)["status"] == "completed"


def test_a_goal_with_function_schemas_and_a_tool_map(api, model, service):
    model.script(Call("fetch", {"url": service.url}), "Fetched.")
    schema = {"type": "object", "properties": {"url": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "fetch", "parameters": schema}}]
    b = flow().task(
        "t",
        "tools.agent.run_goal",
        goal=f"Get {service.url}",
        tools=tools,
        tool_map={"fetch": HTTP},
    )
    assert (start(api, b).output()["result"], service.count) == ("Fetched.", 1)


def test_a_submitted_schedule_starts_one_run_and_is_listed(new_tenant):
    api = new_tenant()
    assert start(api, give(flow("nightly"), "t", 1).set_schedule("0 3 * * *")).output() == 1
    (schedule,) = api.get("/schedules").json()["data"]["schedules"]
    assert (schedule["job_name"], schedule["schedule_cron"]) == ("nightly", "0 3 * * *")
    register(api, give(flow("held"), "t", 1).set_schedule("0 3 * * *").set_paused(True))
    assert api.get("/schedules/held").json()["data"]["is_active"] is False


def test_a_verifier_with_no_arguments_runs_the_generated_code(api, model):
    model.script("print(1 / 0)", "```python\nprint(55)\n```")
    b = flow().reflexive("write", "tools.llm.call", "tools.python.run", {"prompt": "Fibonacci"})
    assert start(api, b).output()["turns"] == 2
    assert "ZeroDivisionError" in model.requests[-1].last["content"]


def test_code_that_is_one_template_is_run(api):
    b = flow().task("t", "tools.code.exec", args=["{{source}}"])
    assert start(api, b, source="print(6 * 7)").output()["stdout"] == "42"
