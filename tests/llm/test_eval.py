"""`hwe eval`, with the real agent and a scripted model whose mistakes are known."""

import json
import os
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from highway_engine.core.errors import InvalidInput
from highway_engine.definitions import compile_definition
from highway_engine.devtools.evals.scores import arguments_match
from highway_engine.devtools.evals.script import expected_date, read_script
from tests.rig.model import Call, Say

EXAMPLES = Path(__file__).parents[2] / "examples"
SCRIPT = f"""
agent: {EXAMPLES / "shop_agent.yaml"}
conversations:
  - name: right
    turns:
      - {{user: A tent, call: SearchProducts, arguments: {{query: [tents, tent]}}}}
      - {{user: "{{row2.product_id}}", call: PlaceOrder, row: {{position: 2}}, then: approve}}
      - {{user: Thanks}}
  - name: wrong arguments
    turns:
      - {{user: Order P1, call: PlaceOrder, arguments: {{product_id: P1}}, then: approve}}
  - name: unasked call
    turns:
      - {{user: Hello}}
  - name: refused calls, in circles
    turns:
      - {{user: Track it}}
"""


def test_it_scores_what_the_agent_did(model, tmp_path):
    model.script(
        Call("SearchProducts", {"query": "Tent"}),
        "Three tents.",
        lambda request: Call("PlaceOrder", {"product_id": request.last["content"], "quantity": 1}),
        "Ordered.",
        "Welcome.",
        Call("PlaceOrder", {"product_id": "P1", "quantity": 5}),
        lambda request: request.last["content"],
        Call("SearchProducts", {"query": "hello"}),
        "Found some.",
        Call("TrackOrder"),
        Call("TrackOrder"),
        Say(hang_after=0),
    )
    (tmp_path / "shop.yaml").write_text(SCRIPT, encoding="utf-8-sig", newline="\r\n")
    command = [sys.executable, "-m", "highway_engine", "eval", "shop.yaml", "--json"]

    done = subprocess.run(
        [*command, "--at-least=51"], cwd=tmp_path, env=os.environ, capture_output=True, text=True
    )

    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    del report["summary"]["median_seconds"]
    assert report["summary"] == {
        "conversations": 4,
        "conversations_with_right_tools": 3,
        "conversations_with_right_arguments": 2,
        "expected_calls": 3,
        "calls_with_right_tool": 3,
        "calls_with_right_arguments": 2,
        "turns": 6,
        "turns_with_unexpected_call": 1,
        "unapproved_actions": 0,
    }
    assert "rejected" in report["conversations"][1]["turns"][0]["replies"][0]
    assert done.returncode == 1


def test_the_shipped_conversations_are_valid_and_the_two_sets_share_none():
    said = {"tuning": set(), "held-out": set()}
    for path in (EXAMPLES / "evals").glob("*/*.yaml"):
        script = read_script(path)
        compile_definition(script.agent)
        for conversation in script.conversations:
            said[path.parent.name].add(tuple(turn.user for turn in conversation.turns))
    assert len(said["held-out"]) == 36
    assert not said["held-out"] & said["tuning"]


@pytest.mark.parametrize(
    ("turn", "complaint"),
    [
        ("{user: Hi, cal: TrackOrder}", "unknown field `cal`"),
        ("{user: Hi, call: Track}", "no tool 'Track'"),
        ("{user: Hi, then: approve}", "need a `call`"),
    ],
)
def test_a_mistake_in_a_script_is_named(tmp_path, turn, complaint):
    path = tmp_path / "bad.yaml"
    path.write_text(f"{SCRIPT}      - {turn}\n")
    with pytest.raises(InvalidInput, match=complaint):
        read_script(path)


def test_expected_dates():
    friday = date(2027, 1, 8)
    texts = ["$today", "$today-8", "$friday", "$01-07", "$5"]
    days = ["2027-01-08", "2026-12-31", "2027-01-15", "2028-01-07", "$5"]
    assert [expected_date(text, friday) for text in texts] == days


def test_matching():
    assert arguments_match({"note": "A Broken screen"}, {"note": "~broken"}, {})
    assert arguments_match({"tags": ["a", "b"]}, {"tags": ["A", "B"]}, {})
    assert not arguments_match({"city": "Rome", "month": "May"}, {"city": "Rome"}, {})
    assert not arguments_match({}, {"city": "Rome"}, {})
