import json

import pytest

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import encode
from highway_engine.settings import ToolSettings
from highway_engine.tools.dsl import dsl_to_json
from highway_engine.tools.dsl.playback import Playback

EVERY_OPERATOR = '''
"""Café orders."""
from __future__ import annotations
from datetime import datetime, timedelta
from typing import Any
from highway_dsl import (
    CircuitBreakerPolicy, Duration, JoinMode,
    RetryPolicy as Retry, TimeoutPolicy, TriggerRule, Workflow, WorkflowBuilder,
)

def get_workflow() -> Workflow:
    b = WorkflowBuilder(name="orders", version="1.2.0", deadline_seconds=60)
    b.set_description("All").add_tags("a", "b").set_start_date(datetime(2031, 3, 3))
    b.set_default_retry_policy(Retry(max_retries=1, delay=timedelta(milliseconds=250)))

    def ship(size):
        def branch(inner):
            return inner.task(f"ship_{size}", "tools.x", kwargs={"object": {"seconds": size}})
        return branch

    b.task("a", "tools.x", args=["{{x}}", (1, None)], trigger_rule=TriggerRule.ALL_DONE,
           timeout_policy=TimeoutPolicy(timeout=Duration.minutes(2)),
           circuit_breaker_policy=CircuitBreakerPolicy(failure_threshold=2))
    b.retry(2, Duration.seconds(3)).precondition("{{x}}", "not_null")
    b.condition("c", "{{x}} > 1", if_true=ship(0), if_false=lambda arm: arm)
    b.parallel_with_join("p", {f"size_{n}": ship(n) for n in (1, 2)})
    b.foreach("f", "{{xs}}", lambda body: body.while_loop("w", "{{go}}", ship(3)))
    b.multi_choice("m", {"big": ("{{x}} > 9", ship(4))})
    b.join("j", ["ship_1"], JoinMode.ANY_OF).wait("nap", timedelta(days=400))
    b.switch("s", "{{x}}", {"1": "nap"}).emit_event("e", "done").wait_for_event("v", "done")
    b.child_workflow("k", "other", inputs={"x": 1}).terminate("t", reason="é")
    b.workflow.set_variables({"x": 1})
    workflow = b.build()
    workflow.max_active_runs = 3
    return workflow

if __name__ == "__main__":
    raise ValueError("only when run as a script")
'''
EDITED_DUMP = """
import highway_dsl as dsl
def get_workflow():
    from highway_dsl import TaskOperator; name = "edited"
    workflow = dsl.Workflow(name=name).add_task(TaskOperator(task_id="a", function="tools.x"))
    document = workflow.model_dump(mode="json", exclude_none=True)
    document["tasks"]["chat"] = {"operator_type": "agent", "dependencies": list(document["tasks"])}
    return document
"""


def source_of(*lines):
    head = ["from highway_dsl import *", "def get_workflow():", "    b = WorkflowBuilder('w')"]
    return "\n".join([*head, *(f"    {line}" for line in lines), "    return b.build()"])


@pytest.mark.parametrize(
    "source", [EVERY_OPERATOR, EDITED_DUMP, "\ufeff" + EVERY_OPERATOR.replace("\n", "\r\n")]
)
async def test_result_is_what_real_python_gives(source):
    names = {"__name__": "workflow"}
    exec(source.encode(), names)
    real = names["get_workflow"]()
    expected = real if isinstance(real, dict) else real.model_dump(mode="json")
    assert await dsl_to_json(source, "acme", ToolSettings()) == expected


SCRIPT = """
import json
from highway_dsl import WorkflowBuilder
workflow = WorkflowBuilder("script").task("a", "tools.x", args=["é"]).build()
if __name__ == "__main__":
    %s
"""


@pytest.mark.parametrize(
    "ending",
    [
        "print(workflow.to_json())",
        "print(workflow.model_dump_json(indent=2))",
        "print(json.dumps(workflow.model_dump(mode='json')))",
        "print('--- YAML ---'); print(workflow.to_yaml()); print(workflow.to_mermaid())",
        "print('Here:', workflow.to_json()); print(workflow.to_yaml())",
    ],
)
async def test_a_script_gives_the_workflow_that_it_prints(ending):
    names = {"__name__": "script"}
    exec(SCRIPT % ending, names)
    expected = names["workflow"].model_dump(mode="json")
    assert await dsl_to_json(SCRIPT % ending, "acme", ToolSettings()) == expected


async def test_to_yaml_gives_the_librarys_text():
    source = SCRIPT % "print(json.dumps({'text': workflow.to_yaml()}))"
    names = {"__name__": "script"}
    exec(source, names)
    assert await dsl_to_json(source, "acme", ToolSettings()) == {
        "text": names["workflow"].to_yaml()
    }


@pytest.mark.parametrize(
    ("literal", "text"),
    [
        (json.dumps("é 😀 🎉"), "é 😀 🎉"),
        ('f"{1} \\uD83D\\uDE00"', "1 😀"),
        ('("a"\n"\\ud83d" "\\ude00")', "a😀"),
        ('r"\\ud83d\\ude00"', r"\ud83d\ude00"),
    ],
)
async def test_a_surrogate_pair_is_one_character(literal, text):
    source = source_of(f"b.set_description({literal})")
    assert (await dsl_to_json(source, "acme", ToolSettings()))["description"] == text


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def get_workflow(:", "line 1"),
        ("x = 1", "must define `get_workflow"),
        (
            SCRIPT % "print(workflow.to_json(), WorkflowBuilder('b').build().to_json())",
            "printed 'script', 'b'",
        ),
        (source_of('b.set_description("\\ud83d")'), "line 4 has half of a surrogate pair"),
        ("def get_workflow(): return 3", "must return"),
        ("from highway_dsl import get_mcp_server\ndef get_workflow(): ...", "cannot be imported"),
        (source_of("b.tsak('a', 'f')"), r"tsak.*line 4"),
        (source_of("b.task('a')"), r"task\('a'\).*function"),
        (source_of("b.task('a', 'f', retry_policy=3)"), r"task\('a'\): retry_policy"),
        (source_of("b.task('a', 'f').on_failure('nope')"), "nope"),
        (source_of("b.foreach('a', 'x', lambda body: None)"), "must return its builder"),
        (source_of("for n in range(5000): b.task(f't{n}', 'f')"), "3,000 builder calls"),
        (source_of("import subprocess"), "subprocess"),
    ],
)
async def test_fault_is_explained(source, words):
    with pytest.raises(InvalidInput, match=words):
        await dsl_to_json(source, "acme", ToolSettings())


async def test_source_has_no_effect_outside_the_sandbox(tmp_path):
    with pytest.raises(InvalidInput, match="PermissionError"):
        await dsl_to_json(
            source_of(f"open({str(tmp_path / 'file')!r}, 'w')"), "acme", ToolSettings()
        )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("method", ["__init__", "_add_task", "workflow.to_yaml"])
def test_only_known_calls_are_played_back(method):
    nothing = {"dict": []}
    recording = ["WorkflowBuilder", [["w"], nothing], [[method, [], nothing]], nothing]
    with pytest.raises(ValueError, match="not a known call"):
        Playback().answer(encode([{"workflow_of": recording}, {}]).decode())
