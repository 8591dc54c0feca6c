"""Conditions, switches, trigger rules and hooks: the edges that a plain graph would misread."""

import pytest
from highway_dsl import JoinMode

from tests.definitions.building import (
    document,
    error_of,
    fail,
    flow,
    give,
    problems,
    ran,
    start,
    steps,
    work,
)


@pytest.mark.parametrize(("n", "arm"), [(1, ["t1", "t2"]), (9, ["f1", "f2", "f3"])])
def test_the_task_after_a_condition_waits_for_the_chosen_arm(api, n, arm):
    b = work(flow(), "first").condition(
        "c", "{{n}} < 5", steps("t1", "t2"), steps("f1", "f2", "f3")
    )
    assert ran(start(api, work(b, "a_last"), n=n)) == ["first", *arm, "a_last"]


def test_an_empty_arm_goes_straight_on(api):
    b = flow().condition("c", "{{go}}", steps("t"), lambda b: b)
    assert ran(start(api, work(b, "z"), go=False)) == ["z"]


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [(True, True, ["u1", "u2", "y"]), (True, False, ["v", "y"]), (False, True, ["f"])],
)
def test_nested_conditions(api, x, y, expected):
    def inner(b):
        return work(b.condition("inner", "{{y}}", steps("u1", "u2"), steps("v")), "y")

    b = work(flow().condition("outer", "{{x}}", inner, steps("f")), "z")
    assert ran(start(api, b, x=x, y=y)) == [*expected, "z"]


@pytest.mark.parametrize(
    ("go", "expected"), [(True, ["t", "merge", "only_t"]), (False, ["f", "merge"])]
)
def test_a_task_that_depends_on_both_arms_runs_after_either(api, go, expected):
    b = flow().condition("c", "{{go}}", steps("t"), steps("f"))
    work(b, "merge", dependencies=["t", "f"])
    work(b, "only_t", dependencies=["merge", "t"])
    assert ran(start(api, b, go=go)) == expected


def test_a_lenient_rule_does_not_run_a_task_of_the_other_arm(api):
    def arm(b):
        return work(work(b, "t1"), "t2", trigger_rule="all_done")

    assert ran(start(api, flow().condition("c", "false", arm, steps("f")))) == ["f"]


@pytest.mark.parametrize("targets_first", [False, True])
@pytest.mark.parametrize(
    ("value", "target"), [("one", "a"), ("2\n", "b"), (2, "b"), (True, "a"), (None, "d")]
)
def test_a_switch_runs_only_its_target_wherever_that_is_declared(api, targets_first, value, target):
    b = work(flow(), "before")
    if targets_first:
        work(b, "a", "b", "d")
    b.switch("s", "{{value}}", {"one": "a", "2": "b", "True": "a"}, default="d")
    if not targets_first:
        work(b, "a", "b", "d")
    work(b, "after", dependencies=["s"])
    assert ran(start(api, b, value=value)) == ["before", target, "after"]


def test_two_switches_whose_targets_are_all_declared_first(api):
    b = work(flow(), "a", "b", "c", "d")
    b.switch("s1", "{{x}}", {"a": "a", "b": "b"}).switch("s2", "{{y}}", {"c": "c", "d": "d"})
    assert ran(start(api, b, x="b", y="c")) == ["b", "c"]


def test_a_switch_with_no_match_runs_nothing(api):
    run = start(api, work(flow().switch("s", "{{x}}", {"a": "a"}), "a"), x="other")
    assert (run.output(), ran(run)) == (None, [])
    assert run.payloads("route_chosen") == [{"task_id": "s", "result": "other", "next_task": None}]


@pytest.mark.parametrize(
    ("rule", "runs"),
    [
        ("all_success", False),
        ("none_failed", False),
        ("all_done", True),
        ("one_success", True),
        ("one_done", True),
    ],
)
def test_trigger_rules_after_one_failure_and_one_success(api, rule, runs):
    b = work(fail(flow(), "bad"), "good", dependencies=[])
    run = start(api, work(b, "z", dependencies=["bad", "good"], trigger_rule=rule))
    assert ("z" in ran(run), run.ended()["status"]) == (runs, "completed" if runs else "failed")


def test_none_failed_runs_after_a_skip(api):
    b = work(flow().switch("s", "{{x}}", {"a": "a"}), "a")
    assert ran(start(api, work(b, "z", trigger_rule="none_failed"), x="")) == ["z"]


def test_one_success_does_not_wait_for_the_rest(api):
    b = work(flow().wait_for_event("slow", "go"), "quick", dependencies=[])
    run = start(api, work(b, "z", dependencies=["slow", "quick"], trigger_rule="one_success"))
    run.wait_status("sleeping")
    assert "z" in [step["name"] for step in run.payloads("step_completed")]
    run.signal("go")
    run.output()


def test_a_failure_ends_waits_but_lets_a_call_finish(api, service):
    service.hang()
    b = flow().task("call", "tools.http.request", args=[service.url])
    work(b, "never").wait_for_event("forever", "nothing", dependencies=[])
    run = start(api, fail(b, "bad", dependencies=[]))
    run.wait_event("step_failed")
    service.release()
    assert ran(run) == ["call"]
    assert error_of(run)["message"].startswith("Task 'bad' failed: There is no secret")


def test_a_failure_hook_and_its_followers_run_and_the_run_still_fails(api):
    b = work(fail(flow(), "bad").on_failure("hook"), "skipped")
    give(b, "hook", "{{failed_task_id}}: {{error_message}}")
    run = start(api, work(b, "follower"))
    assert (ran(run), error_of(run)["code"]) == (["follower"], "not_found")
    assert run.query("hook_value").startswith("bad: There is no secret")


def test_a_failure_is_not_held_up_by_what_follows_a_success_hook(api):
    b = fail(work(flow(), "a").on_success("hook"), "bad")
    run = start(api, work(b, "hook").wait_for_event("forever", "nothing"))
    assert error_of(run)["code"] == "not_found"


def test_a_join_sees_that_a_hook_will_not_fire(api):
    b = work(work(flow(), "a").on_failure("hook"), "hook")
    run = start(api, b.join("j", ["a", "hook"], JoinMode.ALL_OF))
    assert run.output()["hook"]["status"] == "skipped"


def test_only_the_hook_that_fires_runs_and_it_is_not_the_result(api):
    b = give(flow(), "a", 7).on_success("yes").on_failure("no")
    run = start(api, work(b, "yes", "no", "after_no"))
    assert (ran(run), run.output()) == (["yes"], 7)


def test_a_hook_named_in_a_loop_is_found_outside_and_fires_each_time(api):
    b = flow().foreach("each", "[1, 2]", lambda b: work(b, "x").on_success("hook"))
    run = start(api, b.task("hook", "tools.variables.append", args=["seen", "{{item}}"]))
    run.output()
    assert run.query("seen") == [1, 2]


def test_a_hook_named_in_a_branch_ignores_its_stray_edge(api):
    def build(branch):
        b = flow().parallel_with_join("p", {"one": lambda b: branch(b, "x").on_failure("hook")})
        return start(api, work(b, "hook"))

    assert ran(build(work)) == ["x"]
    assert ran(build(fail)) == ["hook"]


def test_hooks_may_have_hooks_but_not_go_round(api):
    b = work(flow(), "a").on_success("h1")
    work(work(b, "h1").on_success("h2"), "h2")
    assert ran(start(api, b)) == ["a", "h1", "h2"]
    assert "h1 -> h2 -> h1" in str(problems(document(b.on_success("h1"))))


@pytest.mark.parametrize("status", ["completed", "failed", "cancelled"])
def test_terminate_ends_the_run_from_inside_a_branch(api, status):
    branches = {
        "idle": lambda b: b.wait_for_event("forever", "nothing"),
        "ender": lambda b: b.terminate("end", status, {"n": "{{n}}"}, "because {{n}}"),
    }
    run = start(api, work(flow().parallel_with_join("p", branches), "never"), n=3)
    assert (ran(run), run.ended()["status"]) == ([], status)
    (last,) = run.payloads(f"workflow_{status}")
    assert last["output"] == {"n": 3} if status == "completed" else "because 3" in str(last)


def test_the_result_is_that_of_the_deepest_task(api):
    b = give(give(flow(), "b", "first"), "a", "deepest")
    assert start(api, give(b, "z", "another root", dependencies=[])).output() == "deepest"
