"""What is refused at submit, and how it is explained."""

import asyncio
import contextlib
import copy
import random
from datetime import timedelta

import jsonschema_rs
import pytest
from highway_dsl import CircuitBreakerPolicy, JoinMode

from highway_engine.core.errors import InvalidInput
from highway_engine.core.registry import Registry
from highway_engine.definitions import compile_definition, compile_for
from highway_engine.definitions.operators import OPERATORS
from highway_engine.definitions.schema import definition_schema
from tests.definitions.building import WORK, document, flow, give, problems, steps, warnings, work


def task(**fields):
    return {"operator_type": "task", "function": WORK} | fields


def operator(kind, **fields):
    return {"operator_type": kind} | fields


def with_tasks(**tasks):
    return {"name": "flow", "tasks": tasks}


def everything():
    b = (
        work(flow(deadline_seconds=60), "first")
        .retry()
        .timeout(timedelta(seconds=1))
        .on_failure("hook")
    )
    b.precondition("{{x}}", "in_range", [1, 2]).postcondition("{{x}}", "matches_regex", "a+")
    b.task(
        "call",
        "tools.http.request",
        url="{{u}}",
        circuit_breaker_policy=CircuitBreakerPolicy(),
        idempotency_key="k",
    )
    b.activity("act", WORK).wait_for_event("heard", "activity_act_completed").wait(
        "nap", timedelta(days=1)
    )
    b.condition("cond", "{{x}} > 1", steps("yes"), lambda b: b).emit_event("tell", "told")
    b.parallel_with_join("fork", {"a": steps("inner")}).join("join", ["inner"], JoinMode.ANY_OF)
    b.multi_choice("multi", {"a": ("true", steps("chosen"))}).child_workflow("kid", "other")
    b.foreach("each", "{{xs}}", lambda b: b.while_loop("loop", "false", steps("body")))
    b.reflexive(
        "think", "tools.llm.call", "tools.llm.call", {"prompt": "a"}, {"prompt": "{{output}}"}
    )
    b.task("handle", "tools.update.handle", update_name="u", response_tool="tools.llm.call")
    b.task("cron", "tools.cron.durable_cron", job_name="j", cron_expression="* * * * *")
    b.switch("switch", "{{x}}", {"1": "end"}).terminate("end")
    definition = document(work(b, "hook").set_schedule("@every 30s"))
    definition["tasks"]["chat"] = operator(
        "agent", instructions="Hi", tools=[{"name": "t", "python": "def run():\n    return 1"}]
    )
    return definition


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def test_the_schema_names_each_operator_after_its_tag():
    shapes = definition_schema()["$defs"]
    for tag in OPERATORS:
        name = tag.title().replace("_", "")
        assert shapes[name]["title"] == name
        assert shapes[name]["properties"]["operator_type"] == {"enum": [tag]}


def test_every_operator_compiles_and_fits_the_schema():
    definition, schema = everything(), jsonschema_rs.validator_for(definition_schema())
    assert {t["operator_type"] for t in definition["tasks"].values()} == OPERATORS.keys()
    for form in (definition, without_nulls(definition)):
        assert compile_definition(form).warnings == []
        schema.validate(form)
    for wrong in (
        task(dependecies=[]),
        task(function="tools.nope"),
        operator("wait"),
        operator("x"),
    ):
        assert not schema.is_valid(with_tasks(a=wrong))


@pytest.mark.parametrize(
    ("fields", "field", "message"),
    [
        (task(dependecies=[]), "dependecies", "Did you mean 'dependencies'?"),
        (task(depends_on=[]), "depends_on", "Did you mean 'dependencies'?"),
        (task(dependencies=["othre"]), "dependencies", "Did you mean 'other'?"),
        (task(dependencies=["a"]), "dependencies", "wait for each other: a -> a"),
        (task(dependencies="other"), "dependencies", "Expected `array`"),
        (task(task_id="b"), "task_id", "must equal the task's key"),
        (task(trigger_rule="all_sucess"), "trigger_rule", "Did you mean 'all_success'?"),
        (task(function="tools.http.requests"), "function", "Did you mean 'tools.http.request'?"),
        (task(function="tools.docker.run"), "function", "hwe worker --import"),
        (task(function="tools.http.request"), "kwargs.url", "needs this argument"),
        (task(kwargs={"iteration": 1}), "kwargs.iteration", "Did you mean 'iterations'?"),
        (task(args=[1, 2, 3]), "args", "at most 2"),
        (task(args=["many"]), "args[0]", "Expected `int`"),
        (operator("WAIT"), "operator_type", "Did you mean 'wait'?"),
        (task(args=["{{a b}}"]), "args[0]", "expected an operator"),
        (task(args=["{{ENV.HOME}}"]), "args[0]", "out of reach"),
        (
            task(function="tools.simple_counter.init_counter", args=["x"]),
            "args[0]",
            "Expected `int`",
        ),
        (task(retry_policy={"delay": "soon"}), "retry_policy.delay", "not a duration"),
        (
            task(retry_policy={"max_retry": 1}),
            "retry_policy.max_retry",
            "Did you mean 'max_retries'?",
        ),
        (
            task(retry_policy={"max_retries": 1, "max_attempts": 2}),
            "retry_policy.max_attempts",
            "Keep one",
        ),
        (task(on_failure_task_id="nope"), "on_failure_task_id", "No task is named 'nope'"),
        (
            task(preconditions=[{"variable": "x", "check": "in_range", "value": 1}]),
            "preconditions[0].value",
            "[min, max]",
        ),
        (
            task(preconditions=[{"variable": "x", "check": "matches_regex", "value": "("}]),
            "preconditions[0].value",
            "not a regular",
        ),
        (task(is_internal_loop_task=True), "is_internal_loop_task", "No loop"),
        (operator("foreech"), "operator_type", "Did you mean 'foreach'?"),
        (operator("try_catch"), "operator_type", "Use one of"),
        (operator("wait", wait_for="tomorrow"), "wait_for", "not a duration"),
        (operator("wait", wait_for=1, idempotency_key="k"), "idempotency_key", "Only a task"),
        (
            operator("wait", wait_for=1, circuit_breaker_policy={}),
            "circuit_breaker_policy",
            "Only a task",
        ),
        (
            operator("switch", switch_on="x", cases={"1": "othr"}),
            "cases.1",
            "Did you mean 'other'?",
        ),
        (operator("join", join_tasks=["nope"]), "join_tasks", "No task is named"),
        (
            operator("while", condition="x", loop_body=[task(task_id="b", args=[1, 2, 3])]),
            "loop_body.b.args",
            "at most 2",
        ),
        (
            operator("parallel", branch_workflows={"x": {"schedule": "* * * * *"}}),
            "branch_workflows.x.schedule",
            "A branch cannot",
        ),
        (operator("agent", instrutions=""), "instrutions", "Did you mean 'instructions'?"),
        (operator("agent", tools=[{"name": "t"}]), "tools[0]", "exactly one of"),
    ],
)
def test_an_error_names_the_task_the_field_and_the_remedy(fields, field, message):
    found = problems(with_tasks(a=fields, other=task()))
    assert list(found) == [f"tasks.a.{field}"]
    assert message in found[f"tasks.a.{field}"]


def test_errors_of_the_whole_document():
    assert problems([]) == {"": "Expected an object, not a list."}
    assert problems({"taks": {}}).keys() == {"name", "taks"}
    broken = with_tasks(a=task(x=1), b=task(y=1)) | {"schedule": "often", "start_task": "c"}
    assert problems(broken).keys() == {"schedule", "start_task", "tasks.a.x", "tasks.b.y"}


def test_likely_slips_in_names_draw_warnings():
    b = give(give(flow(), "a", 1, result_key="flights"), "b", "{{flihgts}} {{an_input}}")
    assert "Did you mean 'flights'?" in warnings(b)["tasks.b.args[1]"]
    assert "A template is {{flights}}" in warnings(give(b, "c", "${flights}"))["tasks.c.args[1]"]


def test_an_edit_to_only_the_listed_copy_of_a_loops_task_draws_a_warning():
    definition = document(flow().foreach("each", "[1]", steps("t")))
    definition["tasks"]["t"]["kwargs"] = {"iterations": 5}
    (warning,) = compile_definition(definition).warnings
    assert warning == {
        "field": "tasks.t",
        "message": "This differs from its copy in 'each', which runs.",
    }


def test_limits_are_named():
    many = with_tasks(**{f"t{n}": task() for n in range(10_001)})
    assert "at most 10,000 tasks" in problems(many)["tasks"]
    wide = operator("parallel", branch_workflows={str(n): {} for n in range(1_001)})
    assert "1000" in problems(with_tasks(a=wide))["tasks.a.branch_workflows"]
    deep = task(task_id="t")
    for level in range(50):
        deep = operator("while", task_id=f"w{level}", condition="x", loop_body=[deep])
    assert "nest at most 20" in str(problems(with_tasks(w49=deep)))


def test_damaged_definitions_are_accepted_or_refused_cleanly():
    def places(value):
        keys = (
            value
            if isinstance(value, dict)
            else range(len(value))
            if isinstance(value, list)
            else ()
        )
        for key in keys:
            yield value, key
            yield from places(value[key])

    original, seeded = without_nulls(everything()), random.Random(1)
    ids = list(original["tasks"])
    junk = [
        None,
        True,
        -1,
        10**30,
        0.5,
        "",
        "\0",
        "{{",
        "{{a.b}}",
        "P",
        [],
        [[]],
        [None],
        {},
        {"": {}},
    ]
    junk += [*ids, *([i] for i in ids), *OPERATORS]
    for _ in range(400):
        damaged = copy.deepcopy(original)
        for holder, key in seeded.sample(list(places(damaged)), seeded.choice([1, 1, 3])):
            holder[key] = copy.deepcopy(seeded.choice(junk[: seeded.choice([15, len(junk)])]))
        with contextlib.suppress(InvalidInput):
            compile_definition(damaged)


def test_a_dollar_template_draws_a_warning_at_any_depth():
    post = {"url": "https://shop.example", "json_data": {"lines": ["${order}"]}}
    task = {"operator_type": "task", "function": "tools.http.request", "kwargs": post}
    document = {"name": "a", "variables": {"order": 1}, "tasks": {"t": task}}
    (warning,) = compile_definition(document).warnings
    assert warning["message"] == "${order} stays as it is. A template is {{order}}."


async def test_a_tenant_with_many_definitions_to_compile_holds_up_no_other():
    large = with_tasks(**{f"t{n}": task(kwargs={"iterations": "{{a}}"}) for n in range(300)})
    crowd = [asyncio.create_task(compile_for("acme", large, Registry())) for _ in range(40)]
    await asyncio.sleep(0)
    await compile_for("globex", with_tasks(t=task()), Registry())
    assert sum(compiling.done() for compiling in crowd) < 8
    for compiling in crowd:
        compiling.cancel()
