"""Large definitions. Work is measured in processor time, which a busy machine barely changes."""

import time

import psutil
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
def test_compiling_takes_linear_time(shape):
    def cost(size):
        definition, began = {"name": "big", "tasks": shape(size)}, time.process_time()
        compile_definition(definition)
        return time.process_time() - began

    assert cost(2_000) < 3 * 8 * cost(250)


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        (chain, 2_000),
        (conditions, 2_000),
        (foreach, 10_000),
        (parallel_foreach, 10_000),
        (fan_out, 1_000),
        (fan_in, 1_000),
    ],
)
def test_running_takes_linear_time(engine, shape, size):
    api, server = engine.api(), psutil.Process(engine.processes[0].pid)

    def cost(size):
        began, clock = sum(server.cpu_times()[:2]), time.monotonic()
        run = api.start({"name": "big", "tasks": shape(size)})
        assert run.get(wait=100)["status"] == "completed"
        spent = sum(server.cpu_times()[:2]) - began
        print(f"{shape.__name__}({size}): {spent:.2f} s of CPU, {time.monotonic() - clock:.2f} s")
        return spent

    cost(10)
    assert cost(size) < 2 * 4 * cost(size // 4)
