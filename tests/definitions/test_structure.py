"""Random nested programs, flattened by Highway's builder, must run as they were written.

The interpreter runs on the runtime's own replay core, with steps ending in a random order and a
snapshot at every chance.
"""

import itertools
import random
from collections import Counter
from typing import get_args
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from highway_engine.core.errors import InvalidInput
from highway_engine.core.events import (
    AttemptFailed,
    LogEvent,
    SnapshotTaken,
    WorkflowCompleted,
    WorkflowStarted,
)
from highway_engine.core.registry import Registry
from highway_engine.core.runs import RunInfo
from highway_engine.core.steps import StepCall
from highway_engine.definitions import compile_definition
from highway_engine.definitions.document import Rule
from highway_engine.definitions.interpret.run import DefinitionRun
from highway_engine.runtimes.shared.execution import Execution
from tests.definitions.building import WORK, document, flow, work


def _blocks(inner):
    block = st.lists(inner, min_size=1, max_size=3)
    return (
        st.tuples(st.just("if"), st.booleans(), block, st.lists(inner, max_size=2))
        | st.tuples(st.sampled_from(["foreach", "while"]), st.integers(0, 2), block)
        | st.tuples(st.just("fork"), block, block)
        | st.tuples(st.just("switch"), st.integers(0, 2))
    )


programs = st.lists(st.recursive(st.just(("step",)), _blocks, max_leaves=8), min_size=1, max_size=4)


def write(program, b, names):
    """Add the program to a builder. Gives its steps in order, with a tuple for a fork."""
    expected = []

    def part(statements, key):
        def build(inner):
            parts[key] = write(statements, inner, names)
            return inner

        return build

    for kind, *rest in program:
        name, parts = next(names), {}
        if kind == "step":
            work(b, name)
            expected.append(name)
        elif kind == "if":
            b.condition(name, str(rest[0]), part(rest[1], True), part(rest[2], False))
            expected += parts[rest[0]]
        elif kind == "switch":
            b.switch(name, str(rest[0]), {"0": f"{name}_0", "1": f"{name}_1"})
            work(work(b, f"{name}_0", f"{name}_1"), f"{name}_on", dependencies=[name])
            expected += [f"{name}_{rest[0]}"] * (rest[0] < 2) + [f"{name}_on"]
        elif kind == "fork":
            b.parallel_with_join(name, {"a": part(rest[0], "a"), "b": part(rest[1], "b")})
            expected.append((parts["a"], parts["b"]))
        elif kind == "foreach":
            b.foreach(name, str([0] * rest[0]), part(rest[1], "body"))
            expected += parts["body"] * rest[0]
        else:

            def counted(inner, count=f"{name}_n", body=part(rest[1], "body")):  # noqa: B008
                add = [count, f"{{{{{count} + 1}}}}"]
                return body(inner).task(f"{count}_up", "tools.variables.set", args=add)

            b.task(f"{name}_zero", "tools.variables.set", args=[f"{name}_n", 0])
            b.while_loop(name, f"{name}_n < {rest[0]}", counted)
            expected += parts["body"] * rest[0]
    return expected


def flat(expected):
    for item in expected:
        yield from [item] if isinstance(item, str) else flat(item[0] + item[1])


def check_order(expected, actual):
    for item in expected:
        size = len(list(flat([item])))
        here, actual = actual[:size], actual[size:]
        if isinstance(item, str):
            assert here == [item]
            continue
        for branch in item:
            check_order(branch, [name for name in here if name in set(flat(branch))])
    assert actual == []


def execute(definition, seed, failure_rate=0):
    """The run's last event, and the steps that it took."""
    run, chance, taken = RunInfo(str(uuid4()), "tenant", "flow"), random.Random(seed), []
    first, ending = LogEvent.new(WorkflowStarted("flow", {}, seed="")), SnapshotTaken()
    while isinstance(ending, SnapshotTaken):
        execution = Execution(definition.run, run, first, ending, first.at, Registry())
        execution.start()
        while not (ending := execution.ending):
            call = chance.choice([call for call, _ in execution.open.values() if is_step(call)])
            taken += [call.name] * (call.kind != "internal")
            error = {"code": "scripted", "type": "Scripted", "message": ""}
            failed = LogEvent.new(AttemptFailed(call.id, call.name, 1, error, None))
            execution.apply(failed if chance.random() < failure_rate else call.completed(None))
        assert not any(is_step(call) for call, _ in execution.open.values())
        execution.abandon()
    return ending, taken


def is_step(operation):
    return isinstance(operation, StepCall)


@pytest.fixture
def eager_snapshots(monkeypatch):
    async def always_due(run):
        return True

    monkeypatch.setattr(DefinitionRun, "end_pass", always_due)


@settings(max_examples=120)
@given(programs, st.integers())
async def test_a_program_runs_as_it_was_written(eager_snapshots, program, seed):
    b = flow()
    expected = write(program, b, (f"t{n}" for n in itertools.count()))
    ending, taken = execute(compile_definition(document(b)), seed)
    assert ending.type == WorkflowCompleted.type, ending.payload
    check_order(expected, taken)


def tangle(chance):
    """Any edges, rules, hooks, decisions and joins, whether or not they make sense together."""
    ids, tasks = [f"t{n}" for n in range(chance.randint(2, 8))], {}
    step = {"operator_type": "task", "function": WORK}
    for index, task_id in enumerate(ids):
        one, other = chance.choices([i for i in ids if i != task_id], k=2)
        mode = chance.choice(["all_of", "any_of", "all_success", "one_success"])
        inner = step | {"task_id": "inner", "on_failure_task_id": chance.choice([None, one])}
        task = chance.choice(
            [
                *[step] * 4,
                step | {chance.choice(["on_success_task_id", "on_failure_task_id"]): one},
                step | {"operator_type": "activity"},
                {
                    "operator_type": "condition",
                    "condition": "true",
                    "if_true": one,
                    "if_false": other,
                },
                {"operator_type": "join", "join_tasks": [one, other], "join_mode": mode},
                {"operator_type": "foreach", "items": [1, 2], "loop_body": [inner]},
                {
                    "operator_type": "parallel",
                    "branch_workflows": {"b": {"tasks": {"inner": inner}}},
                },
            ]
        )
        tasks[task_id] = task | {
            "dependencies": chance.sample(ids[:index], min(index, chance.randint(0, 2))),
            "trigger_rule": chance.choice(["all_success"] * 4 + list(get_args(Rule))),
        }
    return {"name": "flow", "tasks": tasks}


async def test_whatever_is_accepted_comes_to_an_end(eager_snapshots):
    endings = Counter()
    for seed in range(500):
        try:
            definition = compile_definition(tangle(random.Random(seed)))
        except InvalidInput:
            continue
        ending, _ = execute(definition, seed, failure_rate=0.15)
        endings[ending.payload.get("error", {}).get("code")] += 1
        assert endings.keys() <= {None, "scripted"}, (seed, ending.payload)
    assert min(endings.values()) > 50
