"""Large definitions. `benchmarks/wide.py` times them."""

import cProfile

import pytest

from highway_engine.definitions import compile_definition
from tests.definitions.building import WAIT_ALL, WORK

STEP = {"operator_type": "task", "function": WORK, "args": [0]}


def chain(size):
    return {f"t{n}": STEP | {"dependencies": [f"t{n - 1}"] * bool(n)} for n in range(size)}


def conditions(size):
    tasks = {}
    for n in range(size // 2):
        condition = {"operator_type": "condition", "condition": "true", "if_true": f"t{n}"}
        tasks[f"c{n}"] = condition | {"dependencies": [f"c{n - 1}"] * bool(n)}
        tasks[f"t{n}"] = STEP | {"dependencies": [f"c{n}"]}
    return tasks


def foreach(size, parallel=False):
    loop = {"operator_type": "foreach", "items": list(range(size)), "parallel": parallel}
    return {"each": loop | {"loop_body": [STEP | {"task_id": "t"}]}}


def parallel_foreach(size):
    return foreach(size, parallel=True)


def fan_out(size):
    branches = {f"b{n}": {"tasks": {"t": STEP | {"result_key": f"r{n}"}}} for n in range(size)}
    wait = {"operator_type": "task", "function": WAIT_ALL, "args": ["{{p}}"], "dependencies": ["p"]}
    return {"p": {"operator_type": "parallel", "branch_workflows": branches}, "w": wait}


def fan_in(size):
    tasks = {f"t{n}": STEP for n in range(size)}
    join = {"operator_type": "join", "join_tasks": list(tasks)}
    return tasks | {"j": join, "z": STEP | {"dependencies": list(tasks)}}


@pytest.mark.parametrize("shape", [chain, conditions, fan_in])
def test_compiling_takes_linear_work(shape):
    def calls(size):
        profile = cProfile.Profile()
        profile.runcall(compile_definition, {"name": "big", "tasks": shape(size)})
        return sum(function.callcount for function in profile.getstats())

    assert calls(2_000) < 1.5 * 8 * calls(250)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        (chain, 2_000),
        (conditions, 2_000),
        (foreach, 2_000),
        (parallel_foreach, 10_000),
        (fan_out, 1_000),
        (fan_in, 1_000),
    ],
)
def test_a_large_definition_runs_every_step_once(engine, shape, size):
    run = engine.api().start({"name": "big", "tasks": shape(size)})
    assert run.get(wait=50)["status"] == "completed"
    tasks = [step for step in run.payloads("step_started") if step["kind"] != "internal"]
    assert len(tasks) == {conditions: size // 2, fan_in: size + 1}.get(shape, size)


def appending(task_id, value, **fields):
    return STEP | {
        "task_id": task_id,
        "function": "tools.variables.append",
        "args": ["all", value],
        **fields,
    }


def test_a_list_that_was_read_does_not_grow_with_its_variable(api):
    keep = {"function": "tools.variables.set", "args": ["kept", "{{all}}"], "dependencies": ["b"]}
    tasks = {
        "a": appending("a", 1),
        "b": appending("b", 2, dependencies=["a"]),
        "keep": STEP | keep,
        "c": appending("c", 3, dependencies=["keep"]),
        "d": appending("d", "{{kept}}", dependencies=["c"]),
        "e": appending("e", "{{all}}", dependencies=["d"]),
    }
    run = api.start({"name": "growing", "tasks": tasks})
    run.output()
    assert run.query("all") == [1, 2, 3, [1, 2], [1, 2, 3, [1, 2]]]
