"""Nothing goes ahead on a rejection or a failure that no task has looked at."""

import pytest

from tests.definitions.building import WAIT_ALL, WAIT_ONE, WORK, error_of, ran
from tests.rig import eventually
from tests.rig.api import data


def task(function, *args, after=(), **fields):
    kind = {"operator_type": "task", "function": function, "args": list(args)}
    return kind | {"dependencies": list(after)} | fields


def ask(*after, **fields):
    return task("tools.approval.request", "key", "Pay?", after=after, **fields)


def pay(*after, **fields):
    return task(WORK, after=after, kwargs={"iterations": 0}, **fields)


def show(template, *after):
    return task("tools.variables.set", "shown", template, after=after)


def pay_with(template, *after):
    return task("tools.variables.set", "paid", template, after=after)


def operator(kind, *after, **fields):
    return {"operator_type": kind, "dependencies": list(after), **fields}


def fork(**branches):
    return operator("parallel", branch_workflows={n: {"tasks": t} for n, t in branches.items()})


def flow(**tasks):
    return {"name": "flow", "tasks": tasks}


def reject(run, count=1):
    for _ in range(count):
        key = eventually(run.approvals)[0]["approval_key"]
        data(run.api.post(f"/approvals/{key}/reject", json={"comment": "Too dear"}))
    return run


FORK = fork(a={"ask": ask()}, b={"other": pay()})
ONE = task(WAIT_ONE, "{{p}}", "a", after=["p"])
ALL = task(WAIT_ALL, "{{p}}", after=["p"])
JOIN = operator("join", "p", join_tasks=["ask", "other"])
LOOP = operator("foreach", items=[1], loop_body=[ask(task_id="ask")])
ACTIVITY = {
    "ask": ask(operator_type="activity"),
    "w": operator("wait_for_event", "ask", event_name="activity_ask_completed"),
}
CHILD = operator("child_workflow", children={"kid": {"workflow_name": "asking"}})

UNREAD = {
    "plain": flow(ask=ask(), pay=pay("ask")),
    "kept under a key": flow(ask=ask(result_key="verdict"), pay=pay("ask")),
    "only who decided": flow(ask=ask(), pay=pay_with("{{ask.approver}}", "ask")),
    "with a retry policy": flow(ask=ask(retry_policy={"delay": 0}), pay=pay("ask")),
    "before an activity": flow(ask=ask(), pay=pay("ask", operator_type="activity")),
    "before a hook": flow(ask=ask(on_success_task_id="pay"), pay=pay()),
    "read too early": flow(s=show("{{default(ask.status, 0)}}"), ask=ask("s"), pay=pay("ask")),
    "overwritten": flow(
        ask=ask(result_key="r"), pay=pay("ask", result_key="r"), s=show("{{r}}", "pay")
    ),
    "a branch that is only awaited": flow(p=FORK, w=ONE, pay=pay("w")),
    "another branch is read": flow(p=FORK, w=ALL, pay=pay_with("{{w.b}}", "w")),
    "not the branch's result": flow(
        p=fork(a={"ask": ask(), "pay": pay("ask")}), w=ONE, s=show("{{w}}", "w")
    ),
    "a namesake is read": flow(
        p=fork(a={"ask": ask(), "pay": pay("ask")}, b={"ask": pay(), "s": show("{{ask}}", "ask")}),
        w=ALL,
    ),
    "a join's own status": flow(p=FORK, j=JOIN, pay=pay_with("{{j.ask.status}}", "j")),
    "a join that ends the run": flow(
        ask=ask(), pay=pay("ask"), j=operator("join", join_tasks=["ask", "pay"])
    ),
    "a loop": flow(each=LOOP, pay=pay("each")),
    "an activity": flow(**ACTIVITY, pay=pay("w")),
    "a child": flow(c=CHILD, pay=pay_with("{{c.kid.status}}", "c")),
    "a grandchild": flow(c=task("tools.workflow.execute", "middle"), pay=pay("c")),
}

READ = {
    "by its id": flow(ask=ask(), s=show("{{ask.output.status}}", "ask")),
    "by its key": flow(ask=ask(result_key="r"), s=show("{{workflow.r.status}}", "ask")),
    "one branch": flow(p=FORK, w=ONE, s=show("{{w.status}}", "w")),
    "all branches": flow(p=FORK, w=ALL, s=show("{{w.a.status}}", "w")),
    "a branch's name": flow(p=FORK, w=ALL, s=show("{{ask.status}}", "w")),
    "one arm of a branch": flow(
        p=fork(
            a={
                "large": operator("condition", condition="true", if_true="ask", if_false="skip"),
                "ask": ask(),
                "skip": pay(),
            }
        ),
        w=ONE,
        s=show("{{w.status}}", "w"),
    ),
    "a join": flow(p=FORK, j=JOIN, s=show("{{j.ask.result.status}}", "j")),
    "a loop": flow(each=LOOP, s=show("{{each[0].status}}", "each")),
    "an activity": flow(**ACTIVITY, s=show("{{w.result.status}}", "w")),
    "a child": flow(c=CHILD, s=show("{{c.kid.result.status}}", "c")),
}


@pytest.fixture(scope="module", autouse=True)
def children(api):
    handles = operator("condition", "ask", condition="ask.approved", if_true="go")
    for name, tasks in {
        "asking": {"ask": ask()},
        "middle": {"c": CHILD},
        "fine": {"step": pay()},
        "broken": {"step": task("tools.secrets.get_secret", "missing")},
        "careful": {"ask": ask(), "check": handles, "go": pay()},
    }.items():
        document = {"name": name, "tasks": tasks}
        data(api.post("/workflows", json={"workflow_definition": document, "execute": False}))


@pytest.mark.parametrize("case", UNREAD)
def test_a_rejection_that_nothing_can_read_fails_its_task(api, case):
    run = reject(api.start(UNREAD[case]))
    error = error_of(run)
    assert (error["code"], "Too dear" in error["message"]) == ("approval_rejected", True)
    assert "pay" not in ran(run)
    assert "paid" not in [change["name"] for change in run.payloads("variable_set")]


@pytest.mark.parametrize("case", READ)
def test_a_rejection_that_is_read_is_a_result(api, case):
    assert reject(api.start(READ[case])).output() == "rejected"


def test_a_parent_goes_on_if_its_child_has_dealt_with_the_rejection(api):
    run = api.start(flow(c=task("tools.workflow.execute", "careful"), pay=pay("c")))
    assert ran(reject(run)) == ["pay"]


def test_a_rejection_kept_under_an_idempotency_key_still_fails(api):
    definition = flow(ask=ask(idempotency_key="order-1"), pay=pay("ask"))
    assert error_of(reject(api.start(definition)))["code"] == "approval_rejected"
    assert error_of(api.start(definition))["code"] == "approval_rejected"


@pytest.mark.parametrize(("mode", "shipped"), [(None, []), ("all_of", ["ship"])])
def test_a_join_with_no_mode_needs_all_to_succeed(api, service, mode, shipped):
    charge = task("tools.http.request", f"{service.url}/403")
    joining = operator("join", join_tasks=["charge"], join_mode=mode)
    run = api.start(flow(charge=charge, j=joining, ship=pay("j")))
    assert ran(run) == shipped
    assert run.ended()["status"] == ("completed" if shipped else "failed")


def test_a_failed_branch_is_not_lost_because_another_was_awaited(api, service):
    charge = task("tools.http.request", f"{service.url}/403")
    run = api.start(flow(p=fork(a={"pack": pay()}, b={"charge": charge}), w=ONE))
    assert "'charge' failed" in error_of(run)["message"]


def test_reading_one_childs_status_forgives_no_other(api):
    children = {"fine": {"workflow_name": "fine"}, "broken": {"workflow_name": "broken"}}
    for read, status in ("fine", "failed"), ("broken", "completed"):
        check = operator("condition", "c", condition=f"c.{read}.status == 'completed'")
        run = api.start(flow(c=operator("child_workflow", children=children), check=check))
        assert run.ended()["status"] == status


def test_an_input_stands_for_no_decision_and_no_secret(api):
    definition = flow(
        ask=ask(kwargs={"timeout_seconds": 0}),
        s=show("{{default(ask.approved, false)}}", "ask") | {"trigger_rule": "all_done"},
    )
    assert api.start(definition, ask={"approved": True}).output() is False
    posting = flow(post=task("tools.http.request", "{{secrets.HOOK}}"))
    assert error_of(api.start(posting, secrets={"HOOK": "mine"}))["code"] == "not_found"


@pytest.mark.parametrize(("verdict", "status"), [("no", "failed"), ("Yes.", "completed")])
def test_a_verifier_may_give_its_verdict_in_words(api, verdict, status):
    loop = operator(
        "reflexive",
        generator="tools.variables.set",
        generator_kwargs={"name": "draft", "value": "text"},
        verifier="tools.variables.set",
        verifier_kwargs={"name": "said", "value": {"passed": verdict, "of": "{{output}}"}},
    )
    assert api.start(flow(loop=loop)).ended()["status"] == status
