"""A definition does a bounded amount of work between any two outcomes, whatever its shape."""

import cProfile
from datetime import UTC, datetime
from uuid import uuid4

import pytest

from highway_engine.core.events import LogEvent, SnapshotTaken, WorkflowStarted
from highway_engine.core.registry import Registry
from highway_engine.core.runs import RunInfo
from highway_engine.definitions import compile_definition
from highway_engine.definitions.interpret import memory_budget, throttle
from highway_engine.definitions.operators import loops
from highway_engine.language import meter
from highway_engine.runtimes.shared.execution import Execution
from tests.definitions.building import WAIT_ALL, WORK, error_of, problems

IDLE = {"operator_type": "condition", "condition": "true"}
SEARCH = {"operator_type": "condition", "condition": "1 in rows"}
GUARD = {"variable": "1 in rows", "check": "exists"}
STEP = {"operator_type": "task", "function": WORK, "args": [0]}
ROWS = [0] * 2000


def loop(*body, **fields):
    return {"loop_body": [task | {"task_id": f"t{n}"} for n, task in enumerate(body)], **fields}


def at_once(count, *body):
    return loop(*body, operator_type="foreach", items=[0] * count, parallel=True)


def begin(tasks, **inputs):
    """With no runtime, so that the test decides each outcome."""
    program = compile_definition({"name": "busy", "tasks": tasks}).run
    started = LogEvent.new(WorkflowStarted("busy", inputs, seed=""))
    run = RunInfo(str(uuid4()), "acme", "busy")
    return Execution(program, run, started, SnapshotTaken(), datetime.now(UTC), Registry())


def finish_all(execution):
    for step, _ in list(execution.open.values()):
        if step.id in execution.open:
            execution.apply(step.completed(None))


def calls_in(function, *args):
    profile = cProfile.Profile()
    profile.runcall(function, *args)
    return sum(each.callcount for each in profile.getstats())


@pytest.mark.parametrize(
    "tasks",
    [
        {"a": loop(SEARCH, operator_type="while", condition="true")},
        {"a": loop(IDLE, operator_type="while", condition="not 1 in rows")},
        {f"t{n}": SEARCH for n in range(300)},
        {f"t{n}": SEARCH | {"dependencies": [f"t{n - 1}"] * bool(n)} for n in range(300)},
        {"a": at_once(300, SEARCH)},
        {"a": at_once(300, *[IDLE] * 60)},
        {"a": at_once(300, STEP | {"postconditions": [GUARD]})},
        {"a": at_once(100, at_once(100, at_once(100, IDLE) | {"task_id": "c"}))},
    ],
    ids=["body", "test", "wide", "chain", "lanes", "long lanes", "after steps", "nested"],
)
def test_work_comes_in_slices(tasks, monkeypatch):
    monkeypatch.setattr(throttle, "SLICE", 400_000)
    execution = begin(tasks, rows=ROWS)
    slices = [calls_in(execution.start)]
    slices += [calls_in(finish_all, execution) for _ in range(4)]
    assert execution.ending is None
    assert max(slices) < 200_000  # without pauses, each of these shapes makes millions at once
    execution.abandon()


def test_parallel_loops_within_each_other_share_a_limit(monkeypatch):
    monkeypatch.setattr(loops, "MAX_PARALLEL_TASKS", 100)
    execution = begin({"a": at_once(20, at_once(20, STEP))})
    execution.start()
    steps = []
    while execution.ending is None:
        steps.append(sum(step.name != "pause" for step, _ in execution.open.values()))
        finish_all(execution)
    assert (sum(steps), 20 <= max(steps) <= 100) == (400, True)


def keep(name, value="{{text}}!"):
    return {"operator_type": "task", "function": "tools.variables.set", "args": [name, value]}


APPEND = keep("list") | {"function": "tools.variables.append"}
POST = {"operator_type": "task", "function": "tools.http.request", "args": ["{{text}}!"]}


def ending_of(task, monkeypatch):
    monkeypatch.setattr(memory_budget, "MAX_HELD_BYTES", 100_000)
    execution = begin({"a": task}, text="x" * 5_000)
    execution.start()
    while execution.ending is None:
        finish_all(execution)
    return execution.ending.payload


@pytest.mark.parametrize(
    "task",
    [
        at_once(30, POST),
        at_once(30, keep("x"), STEP),
        at_once(1, loop(APPEND, operator_type="foreach", items=[0] * 30)),
        at_once(1, loop(keep("x{{item_index}}"), STEP, operator_type="foreach", items=[0] * 30)),
        {
            "operator_type": "parallel",
            "branch_workflows": {f"b{n}": {"tasks": {"t": keep("x")}} for n in range(30)},
        },
    ],
    ids=["arguments", "passes", "appended", "many names", "branches"],
)
def test_what_a_run_holds_at_one_time_is_limited(task, monkeypatch):
    assert "100,000 bytes at one time" in ending_of(task, monkeypatch)["error"]["message"]


def test_what_a_pass_held_is_let_go(monkeypatch):
    fork = {"operator_type": "parallel", "branch_workflows": {"b": {"tasks": {"t": keep("x")}}}}
    inner = at_once(2, keep("y"), POST)
    each = loop(fork, inner, keep("z", 0), operator_type="foreach", items=[0] * 40)
    assert ending_of(each, monkeypatch) == {"output": [0] * 40}


@pytest.mark.parametrize(
    "task",
    [
        IDLE | {"preconditions": [GUARD | {"variable": "1+" * 500 + "1"}] * 5},
        {"operator_type": "task", "function": "tools.code.exec", "args": ["{{ " * 200]},
    ],
)
def test_parsing_is_limited_too(task, monkeypatch):
    monkeypatch.setattr(meter, "MAX_WORK", 200_000)
    (message,) = problems({"name": "busy", "tasks": {"a": task, "b": task}}).values()
    assert "names, values and brackets in all" in message


def test_a_chain_of_hooks_is_limited():
    tasks = {f"t{n}": IDLE | {"on_success_task_id": f"t{n + 1}"} for n in range(500)}
    execution = begin(tasks | {"t500": IDLE})
    execution.start()
    assert "at most 20 deep" in execution.ending.payload["error"]["message"]


def test_a_run_that_pauses_replays_to_the_same_end(api):
    each = at_once(10, SEARCH, {"operator_type": "wait", "wait_for": 0}, SEARCH)
    run = api.start({"name": "busy", "tasks": {"a": each}}, rows=[0] * 10_000)
    assert len(run.output()) == 10
    assert sum(step["name"] == "pause" for step in run.payloads("step_started")) >= 4


@pytest.mark.parametrize(
    "task",
    [
        IDLE | {"condition": " or ".join(["1 in rows"] * 300)},
        IDLE | {"preconditions": [GUARD] * 300},
        IDLE
        | {"preconditions": [{"variable": "text", "check": "matches_regex", "value": "a.{900}c"}]},
    ],
    ids=["one condition", "many guards", "pattern"],
)
def test_a_task_past_the_limit_fails_and_names_it(api, task):
    run = api.start({"name": "busy", "tasks": {"a": task}}, rows=ROWS, text="ab" * 50_000)
    assert "41,943,040 bytes, the limit for one task" in error_of(run)["message"]


def test_branches_cannot_multiply_a_large_value(api):
    give = {"operator_type": "task", "function": "tools.variables.set", "args": ["x", "{{text}}"]}
    branches = {f"b{n}": {"tasks": {"t": give}} for n in range(100)}
    wait = {"operator_type": "task", "function": WAIT_ALL, "args": ["{{p}}"], "dependencies": ["p"]}
    tasks = {"p": {"operator_type": "parallel", "branch_workflows": branches}, "w": wait}
    run = api.start({"name": "busy", "tasks": tasks}, text="x" * 2**19)
    assert error_of(run)["code"] == "limit_exceeded"
