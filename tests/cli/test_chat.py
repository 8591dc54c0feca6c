import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.rig import eventually
from tests.rig.model import Call, Fail, Say

DATE = str((datetime.now(UTC) + timedelta(days=30)).date())


def book_the_first(request):
    flight = json.loads(request.last["content"])["flights"][0]
    return Call("BookTicket", {name: flight[name] for name in ("flight_id", "price_usd")})


def propose_a_booking(model):
    search = {"origin": "Boston", "destination": "Chicago", "date": DATE}
    model.script(Call("SearchFlights", search), book_the_first)
    return f"Book the cheapest from Boston to Chicago on {DATE}"


@pytest.fixture
def agent_file(tmp_path):
    source = "def run():\n    return 'done'"
    tools = [
        {"name": name, "description": name, "confirm": True, "python": source} for name in "AB"
    ]
    task = {"operator_type": "agent", "instructions": "Help.", "tools": tools}
    path = tmp_path / "helper.json"
    path.write_text(json.dumps({"name": "helper", "tasks": {"chat": task}}), "utf-8-sig")
    return path


def test_a_flight_is_booked_one_call_at_a_time(hwe, model):
    model.script("Where to?")
    assert hwe("chat", "send", "I want", "a flight").stdout == "Where to?\n"

    proposal = hwe("chat", "send", propose_a_booking(model))
    assert "→ SearchFlights(origin=Boston" in proposal.stderr
    assert "hwe chat approve" in proposal.stdout
    assert json.loads(hwe("chat", "tool-data").stdout)["tool"] == "BookTicket"

    model.script(lambda request: f"It is {json.loads(request.last['content'])['status']}.")
    assert (
        "edit was refused"
        in hwe("chat", "approve", "--arguments", '{"price_usd": 1}', status=1).stderr
    )
    assert hwe("chat", "approve").stdout == "It is booked.\n"
    assert "Nothing" in hwe("chat", "approve", status=1).stderr

    model.script("One flight was booked.")
    assert hwe("chat", "end").stdout == "One flight was booked.\n"
    assert hwe("chat", "history").stdout.startswith("user: I want a flight\nassistant: Where to?\n")

    model.script("Hello again.")
    assert "New conversation" in hwe("chat", "send", "Hi").stderr
    assert len(hwe.json("chat", "history")) == 2


def test_an_edit_that_the_run_checks_prints_only_the_answer(hwe, model, tmp_path):
    source = "def preview(n):\n    return n\ndef run(n):\n    return n"
    tool = {"name": "A", "parameters": {"properties": {"n": {}}}, "confirm": True, "python": source}
    path = tmp_path / "counter.json"
    task = {"operator_type": "agent", "tools": [tool]}
    path.write_text(json.dumps({"name": "counter", "tasks": {"chat": task}}))
    model.script(Call("A", {"n": 1}), "Done.")
    hwe("chat", "--agent", path, "send", "Count")
    assert hwe("chat", "approve", "--arguments", '{"n": 2}').stdout == "Done.\n"


def test_a_turn_that_gets_over_a_sub_agents_failure_succeeds(hwe, model, tmp_path):
    task = {"operator_type": "agent", "tools": [{"name": "Scout", "agent": {}}]}
    path = tmp_path / "boss.json"
    path.write_text(json.dumps({"name": "boss", "tasks": {"chat": task}}))
    model.script(Call("Scout", {"task": "Look"}), Fail(404), "I looked myself.")
    assert hwe("chat", "--agent", path, "send", "Look").stdout == "I looked myself.\n"


def test_an_interactive_chat_asks_before_it_books(hwe, model, client):
    request = propose_a_booking(model)
    model.script("Then I will not.")
    output = hwe("chat", input=f"{request}\nno\n").stdout
    assert output.index("Approval needed") < output.index("Then I will not.")
    assert [approval["status"] for approval in client.approvals(status=None)] == ["rejected"]
    assert "assistant: Then I will not." in hwe("chat", input="").stdout


def test_of_several_approvals_one_must_be_named(hwe, model, client, agent_file):
    model.script([Call("A"), Call("B")], "Both are settled.")
    hwe("chat", "--agent", agent_file, "send", "Do both")
    assert "Name one" in hwe("chat", "approve", status=1).stderr
    hwe("chat", "approve", client.approvals()[0]["approval_key"])
    assert hwe("chat", "reject").stdout == "Both are settled.\n"


def test_a_request_that_the_terminal_has_not_shown_is_not_approved(hwe, model, client, agent_file):
    model.script(Call("A"), Call("B"), "B is done.")
    assert "Approval needed: A" in hwe("chat", "--agent", agent_file, "send", "Do A").stdout
    (shown,) = client.approvals()
    client.update(shown["workflow_run_id"], "user_message", {"message": "From elsewhere: do B"})

    assert "Approval needed: B" in hwe("chat", "approve", status=1).stdout
    assert client.approvals(status="approved") == []
    assert hwe("chat", "approve").stdout == "B is done.\n"


def test_a_failed_turn_is_an_error_and_the_chat_lives_on(hwe, model):
    model.script(Fail(401, "bad key"), "Back again.")
    failed = hwe("chat", "send", "Hi", status=1)
    assert (failed.stdout, failed.stderr.count("Error:")) == ("", 1)
    again = hwe("chat", "send", "Hi")
    assert (again.stdout, again.stderr) == ("Back again.\n", "")


def test_a_pipe_never_sees_a_reply_that_was_taken_back(hwe, model):
    model.script(Say("Wrong words all the way", cut_after=3, delay=0.05), "Right words.")
    assert hwe("chat", "send", "Hi").stdout == "Right words.\n"


def test_a_reply_cannot_steer_the_terminal(hwe, model):
    model.script("Safe\x1b]0;title\x07\rEvil")
    assert hwe("chat", "send", "Hi").stdout == "Safe\\u001b]0;title\\u0007\\u000dEvil\n"


def test_a_python_workflow_can_be_the_partner(hwe, client):
    assert hwe("chat", "--agent", "collect", "send", "a").stdout == "heard 1\n"
    first = next(client.runs())["workflow_run_id"]
    assert hwe("chat", "--new", "--agent", "collect", "send", "a").stdout == "heard 1\n"
    assert hwe("chat", "--run", first, "send", "b").stdout == "heard 2\n"
    assert hwe("chat", "send", "c").stdout == "heard 3\n"


def test_bad_input_is_explained(hwe, tmp_path):
    (tmp_path / "broken.json").write_text("{")
    assert "no conversation" in hwe("chat", "history", status=1).stderr
    assert "API_TOKEN" in hwe("chat", "send", "Hi", status=1, API_TOKEN="").stderr
    for agent in (tmp_path / "broken.json", tmp_path / "absent.json", "nobody"):
        assert str(agent) in hwe("chat", "--agent", agent, "send", "Hi", status=1).stderr


def test_a_chat_can_end_while_its_workflow_goes_on(hwe, model, client):
    model.script("Hello.", "A greeting.", "Hello again.")
    hwe("chat", "--agent", "chat_then_wait", "send", "Hi")
    assert hwe("chat", "end").stdout == "A greeting.\n"
    (run,) = client.runs()
    assert run["status"] == "sleeping"
    assert (
        "has ended" in hwe("chat", "--run", run["workflow_run_id"], "send", "Hi", status=1).stderr
    )
    assert "New conversation" in hwe("chat", "send", "Hi").stderr


def test_a_workflows_own_wait_for_stop_is_not_the_end_of_a_chat(hwe, client):
    run_id = client.submit("pump")["workflow_run_id"]
    eventually(lambda: "primed" in (client.run(run_id)["current_step"] or ""))
    assert hwe("chat", "--run", run_id, input="").stdout == "> \n"
