"""Faults and pains that Highway's users have recorded, each with what must happen instead."""

import threading
from datetime import timedelta

from tests.definitions.building import (
    WAIT_ALL,
    WAIT_ONE,
    WORK,
    document,
    error_of,
    fail,
    flow,
    give,
    problems,
    ran,
    register,
    start,
    steps,
    warnings,
    work,
)
from tests.rig import eventually
from tests.rig.api import data
from tests.rig.model import Say

HTTP, LLM = "tools.http.request", "tools.llm.call"


def asking(b, task_id="wait_approval"):
    return b.task(task_id, "tools.approval.request", args=["same_key", "Go?"])


def handling(b, **options):
    prompt = {"prompt": "{{update_payload.message}}"}
    return b.task(
        "handle",
        "tools.update.handle",
        update_name="chat",
        response_tool=LLM,
        response_kwargs=prompt,
        **options,
    )


def chatting(b):
    return b.while_loop("chat", "true", handling)


def decide(run, verdict="approve"):
    (approval,) = eventually(run.approvals)
    return data(run.api.post(f"/approvals/{approval['approval_key']}/{verdict}", json={}))


def test_waiting_on_a_failed_branch_fails(api):
    b = flow().parallel("p", {"main": lambda b: asking(fail(b, "bad"))}, result_key="f")
    run = start(api, work(b.task("w", WAIT_ONE, args=["{{f}}", "main"]), "book"))
    assert (ran(run), error_of(run)["code"]) == ([], "not_found")


def test_a_crash_neither_forks_twice_nor_repeats_a_recorded_call(cluster, settings, service, model):
    def branch(b):
        b.task("think", LLM, prompt="hi").task("act", HTTP, args=[service.url])
        return b.wait_for_event("gate", "go")

    server = cluster.serve(env=settings)
    run = start(cluster.api(), flow().parallel_with_join("p", {"a": branch, "b": steps("other")}))
    run.wait_status("sleeping")
    server.kill()
    cluster.serve(env=settings)
    run.signal("go", "on")
    assert run.output()["a"] == "on"
    assert sorted(ran(run)) == ["act", "other", "think"]
    assert (len(model.requests), service.count) == (1, 1)


def test_skips_reach_the_tasks_behind_a_target(api):
    b = flow().switch("s", "{{x}}", {"yes": "book", "no": "decline"})
    work(b, "book", "tell_booked", "decline", "tell_declined")
    assert ran(start(api, b, x="yes")) == ["book", "tell_booked"]
    assert ran(start(api, b, x="no")) == ["decline", "tell_declined"]


def test_in_works_and_a_broken_condition_takes_no_arm(api):
    b = flow().condition("c", "'ok' in {{x}}", steps("yes"), steps("no"))
    assert ran(start(api, b, x=["ok"])) == ["yes"]
    broken = start(api, b, x=5)
    assert (ran(broken), error_of(broken)["code"]) == ([], "expression_failed")
    unparsed = document(flow().condition("c", "{{x}} ~ 1", steps("yes"), steps("no")))
    assert "tasks.c.condition" in problems(unparsed)


def test_a_private_variable_in_a_switch_is_an_error_not_the_default(api):
    b = flow().parallel("p", {"a": lambda b: give(b, "t", {"status": "no"}, result_key="verdict")})
    work(b, "pause").switch("s", "{{verdict.status}}", {"no": "stop"}, default="book")
    run = start(api, work(b, "stop", "book"))
    assert ran(run) == ["pause"]
    assert "Cannot resolve 'verdict.status'" in error_of(run)["message"]


def test_a_reused_approval_key_asks_again(api):
    run = start(api, flow().foreach("each", "[1, 2]", asking))
    decide(run, "approve")
    decide(run, "reject")
    assert [decision["status"] for decision in run.output()] == ["approved", "rejected"]


def test_any_number_of_waits_may_be_ready_together(api):
    b, names = flow(), [f"w{n}" for n in range(20)]
    for name in names:
        b.wait(name, timedelta(milliseconds=20), dependencies=[])
    assert ran(start(api, work(b, "z", dependencies=names))) == ["z"]


def test_model_calls_go_back_to_back_and_can_be_cancelled(api, model):
    model.script("one", "two", Say("never ends", hang_after=1))
    run = start(
        api, flow().task("a", LLM, prompt="1").task("b", LLM, prompt="2").task("c", LLM, prompt="3")
    )
    model.wait_for_requests(3)
    run.do("cancel")
    assert (ran(run), run.ended()["status"]) == (["a", "b"], "cancelled")
    assert model.requests[2].disconnected.wait(30)


def test_a_pending_approval_wins_current_step(api, model):
    b = flow().parallel("p", {"main": asking, "chat": chatting}, result_key="f")
    run = start(api, b.task("w", WAIT_ONE, args=["{{f}}", "main"], timeout_seconds=600))
    assert run.wait_status("sleeping")["current_step"] == "wait_approval"
    run.update("chat", {"message": "hello"})
    assert run.wait_status("sleeping")["current_step"] == "wait_approval"


def test_a_run_sleeps_at_its_approval_while_another_branch_works(api, model):
    gate = threading.Event()
    model.respond = lambda request: Say("Done.", gate=gate)
    branches = {"main": asking, "busy": lambda b: b.task("think", LLM, prompt="Hi")}
    run = start(api, flow().parallel_with_join("p", branches))
    eventually(lambda: model.requests and run.get()["current_step"] == "wait_approval")
    (approval,) = eventually(run.approvals)
    assert run.get()["status"] == "sleeping"
    assert run.id in api.get("/workflows?status=sleeping").text
    assert run.id not in api.get("/workflows?status=running").text
    api.post(f"/approvals/{approval['approval_key']}/approve", json={})
    assert run.get()["status"] == "running"
    gate.set()
    run.output()


def test_current_step_is_a_tasks_id_whatever_the_task_is_doing(api, model):
    gate = threading.Event()
    model.respond = lambda request: Say("Done.", gate=gate)
    b = asking(flow(), "ask").task("pursue", "tools.agent.run_goal", kwargs={"goal": "Go."})
    run, seen = start(api, b), set()

    def is_at(task_id):
        seen.add(step := run.get()["current_step"])
        return step == task_id

    eventually(lambda: is_at("ask") and run.approvals())
    api.post(f"/approvals/{run.approvals()[0]['approval_key']}/approve", json={})
    eventually(lambda: is_at("pursue") and model.requests)
    assert is_at("pursue")
    gate.set()
    eventually(lambda: is_at(None))
    assert seen == {None, "ask", "pursue"}


def test_an_awaited_branchs_variables_become_visible(api):
    b = flow().parallel(
        "p", {"a": lambda b: give(b, "t", {"response": "x"}, result_key="options")}, result_key="f"
    )
    b.task("w", WAIT_ONE, args=["{{f}}", "a"])
    assert start(api, give(b, "out", "{{options.response}}")).output() == "x"


def test_results_in_branches_can_be_read_and_posted_to_a_permitted_host(api, service):
    post = {
        "a": lambda b: b.task(
            "post", HTTP, url=service.url, method="POST", json_data={"n": 1}, allow_internal=True
        )
    }
    run = start(api, flow().parallel_with_join("p", post))
    run.output()
    assert run.get("/steps/post")["checkpoint_data"]["response"] == {"n": 1}


def test_an_updates_text_is_resolved_once(api, model):
    run = start(api, handling(flow()), secret="not for the model")
    answer = run.update("chat", {"message": "{{secret}} {{"})
    assert (answer["status"], answer["response"]["response"]) == ("success", "echo: {{secret}} {{")


def test_early_updates_are_queued_and_each_is_handled_once(api, model):
    run = start(api, flow().wait_for_event("gate", "go").foreach("each", "[1, 2, 3]", handling))
    for text in "abc":
        run.post("/updates", update_name="chat", update_payload={"message": text}, wait=False)
    run.signal("go")
    assert [turn["response"]["response"] for turn in run.output()] == [
        "echo: a",
        "echo: b",
        "echo: c",
    ]


def test_an_idle_or_failed_sibling_does_not_end_the_run(api):
    branches = {
        "main": asking,
        "idle": lambda b: handling(b, timeout_seconds=0),
        "broken": lambda b: fail(b, "bad"),
    }
    b = flow().parallel("p", branches, result_key="f").task("w", WAIT_ONE, args=["{{f}}", "main"])
    b.task("c1", "tools.workflow.cancel_branch", args=["{{f}}", "idle"])
    b.task("c2", "tools.workflow.cancel_branch", args=["{{f}}", "broken"])
    run = start(api, give(b, "out", ["{{w.status}}", "{{c1.status}}", "{{c2.status}}"]))
    run.wait_event("step_failed")
    decide(run)
    assert run.output() == ["approved", "completed", "failed"]


def test_the_result_is_the_same_after_a_sleep(api):
    def build():
        return give(flow(), "a", {"n": 1})

    asleep = build().wait("nap", timedelta(milliseconds=50))
    assert start(api, build()).output() == start(api, asleep).output() == {"n": 1}
    assert start(api, give(asleep, "b", "{{a}}")).output() == {"n": 1}


def test_forgotten_waits_and_early_hooks_draw_warnings(api):
    b = work(flow(), "early_hook", "a").on_failure("early_hook")
    b.parallel("fork", {"x": steps("x")}).activity("queued", WORK, args=[0])
    assert warnings(b).keys() == {"tasks.early_hook", "tasks.fork", "tasks.queued"}
    submitted = data(api.post("/workflows", json={"workflow_definition": document(b)}))
    assert len(submitted["warnings"]) == 3
    assert ran(start(api, b))[:2] == ["early_hook", "a"]
    awaited = (
        flow().parallel("p", {"x": steps("x")}, result_key="f").task("w", WAIT_ALL, args=["{{f}}"])
    )
    assert not warnings(awaited.activity("a", WORK).wait_for_event("e", "activity_a_completed"))


def test_no_transaction_stays_open_during_a_call(api, replaying_engine, service):
    service.hang()
    run = start(api, flow().task("slow", HTTP, args=[service.url], idempotency_key="{{run.id}}"))
    service.wait_for_calls(1)
    in_transaction = """select 1 from pg_stat_activity
        where datname = current_database() and state like 'idle in transaction%'"""
    assert not replaying_engine.sql(in_transaction)
    service.release()
    run.output()


def test_a_cron_outlives_its_run_and_is_cancelled_by_its_name(new_tenant, service):
    api = new_tenant()
    target = register(
        api, flow("ping").task("t", HTTP, url=service.url, json_data={"to": "{{to}}"})
    )
    b = flow().task(
        "cron",
        "tools.cron.durable_cron",
        job_name="pinger",
        cron_expression="@every 1s",
        target_task_name="tools.workflow.execute",
        definition_id=target,
        workflow_version=1,
        target_params={"inputs": {"to": "you"}},
        target_queue="default",
    )
    assert start(api, b).output()["job_name"] == "pinger"
    service.wait_for_calls(1)
    assert service.calls[0].json == {"to": "you"}
    assert [s["job_name"] for s in data(api.get("/workflows/schedules"))["schedules"]] == ["pinger"]
    data(api.post("/workflows/schedules/pinger/cancel"))
    assert data(api.get("/workflows/schedules"))["schedules"] == []


def test_the_operator_can_remap_a_hard_coded_model_and_its_server(api, model, service):
    b = flow().task(
        "t", LLM, provider="ollama", model="hosted-model", base_url=service.url, prompt="hi"
    )
    assert start(api, b).output()["response"] == "echo: hi"
    assert (model.requests[0].body["model"], service.count) == ("scripted", 0)
