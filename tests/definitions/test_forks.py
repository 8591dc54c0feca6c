"""Branches, joins, activities and child workflows."""

import pytest
from highway_dsl import JoinMode

from tests.definitions.building import (
    WAIT_ALL,
    WAIT_ONE,
    WORK,
    error_of,
    fail,
    flow,
    give,
    ran,
    register,
    start,
    steps,
    work,
)
from tests.rig import eventually


def gated(task_id, value=None):
    return lambda b: give(b.wait_for_event(f"{task_id}_gate", task_id), task_id, value)


def test_a_fork_goes_on_at_once_and_the_run_waits_for_its_branches(api):
    run = start(api, give(flow().parallel("p", {"late": gated("go")}), "next", "mine"))
    run.wait_status("sleeping")
    assert run.query("next_value") == "mine"
    run.signal("go")
    assert run.output() == "mine"


def test_branches_nest_and_may_share_task_ids(api):
    def nested(b):
        return b.parallel_with_join("q", {"x": lambda b: give(b, "t", "{{inputs.n}}")})

    b = flow().parallel_with_join("p", {"a": lambda b: give(b, "t", 1), "b": nested})
    assert start(api, b, n=2).output() == {"a": 1, "b": {"x": 2}}


def test_a_parents_task_may_be_the_same_as_a_branchs(api):
    b = flow().parallel_with_join("p", {"a": steps("notify"), "b": steps("other")})
    assert sorted(ran(start(api, work(b, "notify")))) == ["notify", "notify", "other"]


def test_a_branch_never_overwrites_its_parents_variable(api):
    b = give(flow(), "t", "parent", result_key="v")
    b.parallel_with_join("p", {"a": lambda b: give(b, "u", "{{v}} and branch", result_key="v")})
    assert start(api, give(b, "out", ["{{v}}", "{{p_results.a}}"])).output() == [
        "parent",
        "parent and branch",
    ]


def test_each_pass_sees_the_variables_of_its_own_fork(api):
    def body(b):
        return give(
            b.parallel_with_join("p", {"a": lambda b: give(b, "t", "{{item}}")}),
            "out",
            "{{t_value}}{{t}}",
        )

    assert start(api, flow().foreach("each", "[1, 2]", body)).output() == ["11", "22"]


def test_a_failure_in_a_fork_that_nobody_awaits_fails_the_run(api):
    run = start(api, work(flow().parallel("p", {"a": lambda b: fail(b, "bad")}), "next"))
    assert "'bad' failed" in error_of(run)["message"]


def test_time_limits_of_a_fork_and_of_a_wait(api):
    b = flow().parallel("p", {"a": gated("never")}, result_key="f")
    run = start(api, b.task("w", WAIT_ALL, args=["{{f}}"], timeout_seconds=0.05))
    assert error_of(run)["message"] == "Task 'w' failed: The branches did not end within 0.05 s."
    run = start(api, flow().parallel_with_join("p", {"a": gated("never")}, timeout=0))
    assert error_of(run)["code"] == "timeout"


def test_cancelling_a_branch_withdraws_its_approval(api):
    asking = {"a": lambda b: b.task("ask", "tools.approval.request", message="Go?")}
    b = flow().parallel("p", asking, result_key="f").wait_for_event("gate", "go")
    b.task("stop", "tools.workflow.cancel_branch", args=["{{f}}", "a"]).wait_for_event("end", "end")
    run = start(api, b.task("w", WAIT_ONE, args=["{{f}}", "a"]))
    eventually(run.approvals)
    run.signal("go")
    assert run.wait_event("approval_resolved")["status"] == "cancelled"
    run.signal("end")
    assert error_of(run)["code"] == "cancelled"


def test_the_older_form_lists_branch_tasks_in_the_parent(api):
    def task(*needs):
        return {"operator_type": "task", "function": WORK, "args": [0], "dependencies": needs}

    fork = {"operator_type": "parallel", "branches": {"one": ["a", "b"], "two": ["c"]}}
    tasks = {"p": fork, "a": task("p"), "b": task("a"), "c": task("p"), "z": task("b", "c")}
    order = ran(api.start({"name": "old", "tasks": tasks}))
    assert (sorted(order), order[-1]) == (["a", "b", "c", "z"], "z")


def test_multi_choice_runs_and_awaits_the_branches_that_hold(api):
    choices = {name: (f"{{{{n}}}} > {n}", steps(name)) for n, name in enumerate(["a", "b", "c"])}
    b = work(flow().multi_choice("m", choices), "z")
    *chosen, last = ran(start(api, b, n=2))
    assert (sorted(chosen), last) == (["a", "b"], "z")
    assert error_of(start(api, b, n=0))["code"] == "too_few_branches"


@pytest.mark.parametrize(
    ("mode", "first", "status"),
    [
        ("all_of", "bad", "completed"),
        ("any_of", "good", "completed"),
        ("any_of", "bad", "failed"),
        ("all_success", "bad", "failed"),
        ("one_success", "bad", "completed"),
    ],
)
def test_join_modes_over_tasks_in_branches(api, mode, first, status):
    branches = {"x": gated("good", 1), "y": lambda b: fail(b.wait_for_event("gate", "bad"), "bad")}
    run = start(api, flow().parallel("p", branches).join("j", ["good", "bad"], JoinMode(mode)))
    run.wait_status("sleeping")
    run.signal(first)
    if first == "bad":
        run.wait_event("step_failed")
    run.post("/signals", signal_name="bad" if first == "good" else "good")
    assert run.ended()["status"] == status
    if status == "completed":
        assert run.output()["good"] == {"status": "completed", "result": 1}
        assert ("bad" in run.output()) == (mode != "any_of")


def test_a_join_forgives_a_neighbour_that_it_also_depends_on(api):
    b = fail(give(flow(), "good", 1), "bad", dependencies=[])
    run = start(api, b.join("j", ["good", "bad"], JoinMode.ALL_OF))
    assert run.output()["bad"]["error"]["code"] == "not_found"


def test_an_activity_only_queues_and_its_event_brings_the_result(api, service):
    service.hang()
    b = flow().activity(
        "a", "tools.http.request", args=[service.url], json_data={"n": 1}, result_key="q"
    )
    work(b, "meanwhile").wait_for_event("w", "activity_a_completed")
    b.wait_for_event("again", "{{q.completion_event}}")
    run = start(api, give(b, "out", ["{{w.status}}", "{{again.payload.result.response.n}}"]))
    assert run.wait_event("step_completed")["name"] == "meanwhile"
    service.release()
    assert run.output() == ["completed", 1]


def test_a_failed_activity_fires_its_hook_and_fails_the_waiter(api):
    b = flow().activity("a", "tools.secrets.get_secret", args=["missing"]).on_failure("hook")
    run = start(api, work(b.wait_for_event("w", "activity_a_completed"), "never", "hook"))
    assert (ran(run), error_of(run)["code"]) == (["hook"], "not_found")


def test_children_are_runs_of_their_own(api):
    doubler = register(api, give(flow("doubler"), "t", "{{n * 2}}"))
    children = {n: {"workflow_name": "doubler", "inputs": {"n": f"{{{{{n}}}}}"}} for n in "ab"}
    b = flow().child_workflows("kids", children)
    b.task(
        "by_id", "tools.workflow.execute", definition_id=doubler, inputs={"n": "{{kids.b.result}}"}
    )
    run = start(api, b, a=1, b=2)
    assert run.output() == {"status": "completed", "result": 8}
    assert (
        len(api.get("/workflows", params={"parent_run_id": run.id}).json()["data"]["workflows"])
        == 3
    )


def test_a_failed_child_fails_its_task_unless_a_condition_looks(api):
    register(api, fail(flow("broken"), "bad"))
    b = flow().child_workflow("kid", "broken", result_key="r")
    assert "Child 'kid' failed" in error_of(start(api, b))["message"]
    b.condition("c", "{{r.kid.status}} == 'failed'", steps("mend"), lambda b: b)
    assert ran(start(api, b)) == ["mend"]


def test_a_late_child_is_cancelled(api):
    register(api, flow("stuck").wait_for_event("w", "never"))
    run = start(
        api, flow().task("kid", "tools.workflow.execute", args=["stuck"], timeout_seconds=0.2)
    )
    assert error_of(run)["code"] == "timeout"
    assert run.payloads("child_ended")[0]["status"] == "cancelled"
