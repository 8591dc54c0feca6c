"""`hwe eval`, with the real agent and a scripted model whose mistakes are known."""

import json
import os
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from highway_engine.core.errors import InvalidInput
from highway_engine.definitions import compile_definition
from highway_engine.devtools.evals.scores import ScoredCall, arguments_match, pair_up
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
SEVERAL = f"""
agent: {EXAMPLES / "shop_agent.yaml"}
conversations:
  - name: in any order
    turns:
      - &both
        user: Track A-1 and A-2
        calls:
          - {{call: TrackOrder, arguments: {{order_id: A-1}}}}
          - {{call: TrackOrder, arguments: {{order_id: A-2}}}}
  - {{name: one missing, turns: [*both]}}
  - {{name: one too many, turns: [*both]}}
  - name: from two lists
    turns:
      - {{user: Tents, call: SearchProducts, arguments: {{query: tent}}}}
      - {{user: Stoves, call: SearchProducts, arguments: {{query: stove}}}}
      - user: "{{list1.row2.product_id}} {{row1.product_id}}"
        calls:
          - {{call: PlaceOrder, row: {{position: 1}}}}
          - {{call: PlaceOrder, row: {{list: 1, position: 2}}}}
        then: approve
"""
TEAM = f"""
agent: {EXAMPLES.parent / "usecases/web/agentic-bot/workflows/trip_planner.json"}
stubs:
  ReadPage: {{description: Read a page., python: "def run(): return 'A sample page'"}}
conversations:
  - name: scout, hand over, hand back, book
    turns:
      - {{user: About Rome, call: ScoutDestination, arguments: {{place: Rome}}}}
      - {{user: Fly me there, call: ArrangeFlight, arguments: {{destination: Rome}}}}
      - {{user: Forget it, call: finish}}
      - user: Oslo from Paris
        calls:
          - {{call: ArrangeFlight, arguments: {{destination: Oslo, origin: [Paris, null]}}}}
          - call: SearchFlights
            arguments: {{origin: Paris, destination: Oslo, date: 'DAY'}}
      - user: "{{row2.flight_id}} {{row2.price_usd}}"
        call: BookTicket
        row: {{list: 1, position: 2}}
        then: approve
      - {{user: "{{result.status}}"}}
"""


def evaluate(folder, script, *options):
    (folder / "script.yaml").write_text(script, encoding="utf-8-sig", newline="\r\n")
    command = [sys.executable, "-m", "highway_engine", "eval", "script.yaml", "--json", *options]
    done = subprocess.run(command, cwd=folder, env=os.environ, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout), done.returncode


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

    report, status = evaluate(tmp_path, SCRIPT, "--at-least=51")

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
    assert status == 1


def test_a_turn_may_expect_several_calls_and_a_row_of_an_earlier_list(model, tmp_path):
    one, two, three = (Call("TrackOrder", {"order_id": f"A-{number}"}) for number in (1, 2, 3))
    model.script([two, one], "Both are on their way.", one, "One is.", [one, two, three], "All.")
    for query in ("tent", "stove"):
        model.script(Call("SearchProducts", {"query": query}), "Here.")
    model.script(
        lambda request: [
            Call("PlaceOrder", {"product_id": each}) for each in request.last["content"].split()
        ],
        "Ordered both.",
    )

    report, status = evaluate(tmp_path, SEVERAL)

    last_turns = [conversation["turns"][-1] for conversation in report["conversations"]]
    assert [turn["right_arguments"] for turn in last_turns] == [True, False, False, True]
    assert last_turns[1]["results"] == [
        {
            "tool": "TrackOrder",
            "value": {"order_id": "A-1", "status": "in transit", "arrives_in_days": 2},
            "error": None,
        }
    ]
    assert [each["value"]["status"] for each in last_turns[3]["results"]] == ["ordered"] * 2
    assert last_turns[3]["replies"] == ["Ordered both."]
    assert status == 0


def test_only_a_sub_agent_that_talks_to_the_user_has_its_calls_scored(model, tmp_path):
    def book(request):
        flight, price = request.last["content"].split()
        return Call("BookTicket", {"flight_id": flight, "price_usd": int(price)})

    day = str(datetime.now(UTC).date() + timedelta(30))
    model.script(Call("ScoutDestination", {"place": "Rome"}))
    model.script(
        [Call("ReadPage"), Call("FindEvents", {"city": "Rome"})], "It is old.", "Rome is old."
    )
    model.script(Call("ArrangeFlight", {"destination": "Rome"}), "From where?")
    model.script(Call("finish", {"note": "No flight after all"}), "Anywhere else?")
    model.script(Call("ArrangeFlight", {"destination": "Oslo"}))
    model.script(Call("SearchFlights", {"origin": "Paris", "destination": "Oslo", "date": day}))
    model.script("Three flights.", book)
    model.respond = lambda request: "Booked."

    report, status = evaluate(tmp_path, TEAM.replace("DAY", day), "--at-least=100")

    turns = report["conversations"][0]["turns"]
    assert [turn["right_arguments"] for turn in turns] == [True] * 6
    assert {"tool": "ReadPage", "value": "A sample page", "error": None} in turns[0]["results"]
    assert turns[-1]["user"] == "booked"
    assert status == 0


def test_the_shipped_conversations_are_valid_and_the_two_sets_share_none():
    said = {"tuning": set(), "held-out": set()}
    for path in (EXAMPLES / "evals").glob("*/*.yaml"):
        script = read_script(path)
        compile_definition(script.agent)
        assert "tools.web" not in json.dumps(script.agent), "it must stay on this machine"
        for conversation in script.conversations:
            said[path.parent.name].add(tuple(turn.user for turn in conversation.turns))
    assert len(said["held-out"]) == 30
    assert not said["held-out"] & said["tuning"]


@pytest.mark.parametrize(
    ("turn", "complaint"),
    [
        ("{user: Hi, cal: TrackOrder}", "unknown field `cal`"),
        ("{user: Hi, call: Track}", "no tool 'Track'"),
        ("{user: Hi, then: approve}", "need a `call`"),
        ("{user: Hi, calls: [{call: Track}]}", "no tool 'Track'"),
        ("{user: Hi, call: TrackOrder, calls: [{call: TrackOrder}]}", "not both"),
        ("{user: Hi}\nstubs: {Track: {}}", "`stubs` has 'Track'"),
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


def test_a_loose_expectation_leaves_a_call_to_the_strict_one():
    def match(call, expected):
        return arguments_match(call.arguments, expected.arguments, {})

    calls = [ScoredCall("Search", {"query": query}) for query in ("tent", "tent peg")]
    expected = [ScoredCall("Search", {"query": query}) for query in ("~tent", "tent")]
    assert pair_up(calls, expected, match)


def test_matching():
    assert arguments_match({"note": "A Broken screen"}, {"note": "~broken"}, {})
    assert arguments_match({"tags": ["a", "b"]}, {"tags": ["A", "B"]}, {})
    assert not arguments_match({"city": "Rome", "month": "May"}, {"city": "Rome"}, {})
    assert not arguments_match({}, {"city": "Rome"}, {})
