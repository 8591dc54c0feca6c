from pathlib import Path

import pytest

from highway_engine.definitions.files import read_definition
from tests.definitions.building import WAIT_ONE, error_of, fail, flow, give, ran, start, steps, work

INCREMENT = "tools.simple_counter.increment_counter"


def counting(builder, limit, body=lambda b: b):
    builder.task("init", "tools.simple_counter.init_counter", result_key="n")
    return builder.while_loop(
        "loop",
        f"{{{{n.counter}}}} < {limit}",
        lambda b: body(b).task("add", INCREMENT, result_key="n"),
    )


def test_while_tests_before_each_pass(api):
    assert ran(start(api, work(counting(flow(), 3, steps("x")), "z"))) == ["x", "x", "x", "z"]
    assert ran(start(api, work(counting(flow(), 0, steps("x")), "z"))) == ["z"]


def test_the_counter_may_be_its_own_result_key(api):
    b = flow().task(
        "init", "tools.simple_counter.init_counter", start=4, max_value=6, result_key="counter"
    )
    b.while_loop(
        "loop", "not counter.reached_max", lambda b: b.task("add", INCREMENT, result_key="counter")
    )
    assert start(api, b).output()["counter"] == 6


def test_nested_loops_with_a_condition_inside(api):
    def keep(b):
        return b.task("keep", "tools.variables.append", args=["kept", "{{row_value}}{{item}}"])

    def rows(b):
        give(b, "row", "{{item}}")
        b.foreach(
            "cells", "[1, 2, 3]", lambda b: b.condition("odd", "{{item}} % 2", keep, lambda b: b)
        )
        return work(b, "row_done")

    run = start(api, flow().foreach("rows", "{{rows}}", rows), rows='["a", "b"]')
    assert ran(run) == ["row_done", "row_done"]
    assert run.query("kept") == ["a1", "a3", "b1", "b3"]


def test_parallel_passes_run_at_once_with_their_own_variables(api, service):
    def body(b):
        give(b, "mine", "{{current_item}}")
        return give(
            b.task("call", "tools.http.request", args=[service.url]), "out", "{{mine_value}}"
        )

    service.hang()
    run = start(api, flow().foreach("each", "{{xs}}", body, parallel=True), xs=[3, 1, 2])
    service.wait_for_calls(3)
    service.release()
    assert run.output() == [3, 1, 2]


def test_a_failed_pass_fails_the_loop(api):
    def body(b):
        return b.condition("c", "{{item}} == 2", lambda b: fail(b, "bad"), steps("ok"))

    run = start(api, work(flow().foreach("each", "[1, 2, 3]", body), "never"))
    assert ran(run) == ["ok"]
    assert error_of(run)["message"].startswith("Task 'bad' failed")


def test_items_must_be_a_list(api):
    run = start(api, flow().foreach("each", "{{xs}}", steps("x")), xs="abc")
    assert "must be a list" in error_of(run)["message"]


def test_templates_in_a_written_list_are_items_and_not_text(api):
    b = flow().foreach("each", '[{{a}}, "{{a}}!"]', lambda b: give(b, "out", "{{item}}"))
    assert start(api, b, a='x", "y').output() == ['x", "y', 'x", "y!']


def test_results_too_large_to_keep_fail_a_loop_only_if_they_are_named(engine):
    def run(**fields):
        b = flow().foreach(
            "each", str([0] * 9), lambda b: give(b, "t", "{{big}}"), parallel=True, **fields
        )
        return start(engine.api(), b, big="x" * 2**20)

    assert run().output() == {"passes": 9, "results": "too large"}
    assert error_of(run(result_key="all"))["code"] == "limit_exceeded"


@pytest.mark.slow
def test_a_loop_that_never_ends_is_stopped(engine):
    run = start(engine.api(), flow().while_loop("spin", "true", lambda b: give(b, "t", 1)))
    assert "100,000 passes" in run.get(wait=100)["error"]["message"]


def test_a_signal_adds_items_to_a_dynamic_loop(api):
    def body(b):
        return give(b.wait_for_event("gate", "next"), "out", "{{item}}")

    run = start(api, flow().foreach("each", "[1]", body, dynamic=True))
    run.signal("add_items", {"items": [2, 3]})
    for _ in range(3):
        run.signal("next")
    assert run.output() == [1, 2, 3]


def test_a_long_loop_snapshots_while_its_siblings_wait(api):
    branches = {
        "busy": lambda b: counting(b, 450, steps("x")),
        "asking": lambda b: give(b, "early", "kept").task(
            "ask", "tools.approval.request", args=["k", "Go?"]
        ),
        "listening": lambda b: b.wait_for_event("hear", "word", timeout_seconds=600),
    }
    b = work(flow(), "once").parallel("p", branches, result_key="fork")
    b.task("busy_done", WAIT_ONE, args=["{{fork}}", "busy"]).emit_event("tell", "counted")
    b.task("all", "tools.workflow.wait_for_parallel_branches", args=["{{fork}}"])
    run = start(
        api,
        give(
            b,
            "out",
            ["{{all.busy.counter}}", "{{all.asking.status}}", "{{hear}}", "{{early_value}}"],
        ),
    )
    run.wait_event("counted")
    assert len(run.payloads("snapshot_taken")) == 2
    (approval,) = run.approvals()
    api.post(f"/approvals/{approval['approval_key']}/approve", json={})
    run.signal("word", "hello")
    assert run.output() == [450, "approved", "hello", "kept"]
    assert ran(run) == ["once", *["x"] * 450, "tell"]


def test_snapshots_inside_nested_loops_lose_no_pass(engine):
    b = flow().foreach(
        "outer", "[1, 2, 3]", lambda b: give(counting(b, 150, steps("x")), "out", "{{item}}")
    )
    run = start(engine.api(), b)
    assert (run.output(), len(ran(run))) == ([1, 2, 3], 450)
    assert run.payloads("snapshot_taken")


def test_a_loop_that_never_waits_leaves_its_worker_free(engine):
    api = engine.api()
    spinning = start(
        api,
        flow().while_loop(
            "spin", "true", lambda b: b.condition("c", "1", lambda b: b, lambda b: b)
        ),
    )
    assert start(api, give(flow(), "a", 1)).output() == 1
    spinning.do("cancel")
    assert spinning.ended()["status"] == "cancelled"


def test_an_agent_snapshots_when_it_is_the_only_live_task(engine, model):
    tasks = {
        "chat": {
            "operator_type": "agent",
            "instructions": "Greet {{who}}.",
            "dependencies": ["set"],
        },
        "set": {"operator_type": "task", "function": "tools.variables.set", "args": ["who", "Ada"]},
        "out": {
            "operator_type": "terminate",
            "result": "{{who}} {{chat.response}}",
            "dependencies": ["chat"],
        },
    }
    run = engine.api().start({"name": "chat", "tasks": tasks})
    turns = 0
    while not run.payloads("snapshot_taken"):
        for _ in range(20):
            run.update("user_message", {"message": f"m{(turns := turns + 1)}"})
    run.update("user_message", {"message": "last"})
    assert "Greet Ada." in model.requests[-1].messages[0]["content"]
    assert model.requests[-1].messages[-2]["content"] == f"echo: m{turns}"
    run.signal("end_chat")
    assert run.output() == "Ada echo: last"


def test_the_example_chat_loop_remembers_and_survives_a_bad_message(api, model):
    run = api.start(read_definition(Path(__file__).parents[2] / "examples/chat_loop.yaml"))
    assert run.update("user_message", {"message": "one"})["response"]["response"] == "echo: one"
    assert run.update("user_message", {"text": "?"})["status"] == "error"
    run.update("user_message", {"message": "two"})
    assert [m["content"] for m in model.requests[-1].messages[1:]] == ["one", "echo: one", "two"]
    assert len(run.query("messages")) == 4
