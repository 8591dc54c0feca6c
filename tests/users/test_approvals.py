"""Who approves a call, and a role's approval while the chat goes on."""

import json
import random
from contextlib import ExitStack, closing
from functools import partial

import pytest

from tests.rig import eventually
from tests.rig.api import Api, Run, data
from tests.rig.model import Call, ModelServer
from tests.users.conftest import CONTEXT, MARK, sign_in, start

IMPORTS = ["tests.users.refunds"]


@pytest.fixture(scope="module")
def model():
    with ModelServer() as model:
        model.respond = lambda request: f"Heard: {request.last['content'][:500]}"
        yield model


class Desk:
    def __init__(self, cluster, model, refunds, stack):
        self.cluster, self.model, self._refunds = cluster, model, refunds
        cluster.env |= model.env() | {"REFUNDS": str(refunds)}
        cluster.serve(worker=False, imports=IMPORTS)
        self.worker = cluster.worker(imports=IMPORTS)
        self.api = stack.enter_context(closing(cluster.api()))
        names = "cashier", "front", "hurried", "own_loop", "one_track", "gate", "defined"
        self.user = stack.enter_context(closing(sign_in(self.api, "ada", *names)))
        for role in ("supervisor", "finance"):
            options = "--tenant-id", "acme", "--email", f"{role}@acme", "--role", role
            token = cluster.hwe("rbac", "generate-token", *options).stdout.strip()
            setattr(self, role, stack.enter_context(closing(Api(cluster.url, token))))

    def ask(self, agent="cashier", **arguments):
        """A chat in which the model has asked for a refund, and the reply to its user."""
        chat = start(self.user, agent)
        self.model.script(*[Call("cashier", {"task": "Refund"})] * (agent == "front"))
        self.model.script(Call("refund", {"order": "A1"} | arguments))
        return chat, say(chat, "Refund, please")

    def paid(self, run):
        children = data(self.api.get("/workflows", params={"parent_run_id": run.id}))["workflows"]
        ids = {run.id, *[child["workflow_run_id"] for child in children]}
        refunds = [each.split(":") for each in self._refunds.read_text().split()]
        return [int(amount) for run_id, amount in refunds if run_id in ids]


@pytest.fixture(scope="module")
def desk(new_cluster, model, tmp_path_factory):
    (refunds := tmp_path_factory.mktemp("desk") / "refunds").touch()
    with new_cluster() as cluster, ExitStack() as stack:
        yield Desk(cluster, model, refunds, stack)


def say(chat, text):
    return chat.update("user_message", {"message": text})["response"]["response"]


def decide(api, run, verdict="approve", **body):
    (approval,) = eventually(run.approvals)
    return api.post(f"/approvals/{approval['approval_key']}/{verdict}", json=body)


def reported(chat, words):
    """The agent's own message with these words, once its turn has ended."""

    def said():
        last = chat.query("history")[-1]
        return last["role"] == "assistant" and not last.get("agent") and words in last["content"]

    return eventually(said)


def test_instructions_read_the_user_and_context_in_a_sub_agent_too(desk):
    desk.ask("front", amount=5)
    front, cashier = [request.messages[0]["content"] for request in desk.model.requests[-4:-2]]
    assert front.startswith("Greet ada.")
    assert cashier.startswith("Serve ada on gold.")
    assert MARK not in repr(desk.model.requests)


def test_instructions_that_fail_say_why(desk):
    reply = start(desk.api, "cashier").update("user_message", {"message": "Hi"})
    assert "instructions failed: KeyError" in reply["error"]["message"]


def test_nobody_or_the_user_is_asked(desk):
    chat, reply = desk.ask(amount=10)
    assert (desk.paid(chat), chat.approvals("approved"), "refunded 10" in reply) == ([10], [], True)
    chat, _ = desk.ask(amount=100)
    assert desk.paid(chat) == []
    assert data(decide(desk.user, chat))["decided_by"] == "user:ada"
    reported(chat, "refunded 100")


@pytest.mark.parametrize(("order", "told"), [("gift", "never refunded"), ("odd", "ValueError")])
def test_a_rule_that_fails_refuses_the_call(desk, order, told):
    chat, reply = desk.ask(order=order, amount=1)
    assert (told in reply, MARK in reply, desk.paid(chat)) == (True, False, [])


@pytest.mark.parametrize("agent", ["cashier", "front"])
def test_only_the_role_decides_and_the_chat_goes_on_meanwhile(desk, agent):
    chat, reply = desk.ask(agent)
    assert "pending" in reply
    with Api(desk.cluster.url, Run(desk.supervisor, chat.id).do("tokens")["token"]) as browser:
        for other in (desk.user, browser, desk.api, desk.finance):
            assert [decide(other, chat, v).status_code for v in ("approve", "reject")] == [403] * 2
    assert say(chat, "Any news?") == "Heard: Any news?"
    chat.update("stop")
    assert desk.paid(chat) == []
    inbox = data(desk.supervisor.get("/approvals?role=supervisor&status=pending"))["approvals"]
    assert (inbox[0]["root_run_id"], inbox[0]["user_id"]) == (chat.id, "ada")

    record = data(decide(desk.supervisor, chat, arguments={"amount": 400}))
    reported(chat, "refunded 400")
    assert desk.paid(chat) == [400]
    assert record["approval_data"]["arguments"] == {"order": "A1", "amount": 500}
    assert record["changes"] == {"amount": {"asked": 500, "approved": 400}}
    assert (record["role"], record["decided_by"]) == ("supervisor", "supervisor@acme")


def test_asking_twice_makes_one_request_and_a_rejection_is_reported(desk):
    chat, _ = desk.ask(amount=200)
    desk.model.script(Call("refund", {"amount": 200, "order": "A1"}))
    assert "pending" in say(chat, "Ask again")
    data(decide(desk.supervisor, chat, "reject", comment="Too late"))
    reported(chat, "The supervisor rejected this call, so it did not run. Their reason: Too late")
    assert chat.query("history")[-2]["content"] == "The request was declined."
    assert desk.paid(chat) == []


def test_an_expiry_is_reported(desk):
    reported(desk.ask("hurried")[0], "expired")


def test_an_edit_is_judged_again(desk):
    chat, _ = desk.ask(amount=50)
    assert decide(desk.user, chat, arguments={"amount": 500}).status_code == 403
    for editor, amount, role in ((desk.api, 500, "supervisor"), (desk.supervisor, 5000, "finance")):
        data(decide(editor, chat, arguments={"amount": amount}))
        assert (eventually(chat.approvals)[0]["role"], desk.paid(chat)) == (role, [])
    data(decide(desk.finance, chat, arguments={"amount": 4000}))
    reported(chat, "refunded 4000")
    assert desk.paid(chat) == [4000]


def test_a_roles_decision_does_not_withdraw_what_the_user_is_asked(desk):
    chat, _ = desk.ask(amount=200)
    (first,) = chat.approvals()
    desk.model.script(Call("refund", {"order": "B2", "amount": 20}))
    say(chat, "And this one")
    data(desk.supervisor.post(f"/approvals/{first['approval_key']}/approve"))
    eventually(lambda: desk.paid(chat))
    data(decide(desk.user, chat))
    reported(chat, "refunded 200")
    assert desk.paid(chat) == [200, 20]


@pytest.mark.parametrize("agent", ["cashier", "front"])
def test_it_survives_a_snapshot_and_a_crash(desk, agent):
    chat, _ = desk.ask(agent)
    while not Run(desk.api, chat.id).events("snapshot_taken"):
        say(chat, "Any news?")
    desk.worker.kill()
    data(decide(desk.supervisor, chat))
    desk.worker = desk.cluster.worker(imports=IMPORTS)
    reported(chat, "refunded 500")
    assert desk.paid(chat) == [500]


@pytest.mark.parametrize("agent", ["cashier", "front"])
def test_it_survives_the_chats_end(desk, agent):
    chat, _ = desk.ask(agent)
    chat.signal("end_chat")
    chat.wait_event("chat_ended")
    assert "has ended" in chat.update("user_message", {"message": "Hi"})["error"]["message"]
    data(decide(desk.supervisor, chat))
    assert "refunded 500" in Run(desk.api, chat.id).output()["response"]
    assert (desk.paid(chat), len(chat.events("chat_ended"))) == ([500], 1)


@pytest.mark.parametrize("agent", ["cashier", "front"])
def test_cancelling_the_run_withdraws_it(desk, agent):
    chat, _ = desk.ask(agent)
    Run(desk.api, chat.id).do("cancel")
    assert (chat.ended()["status"], chat.approvals()) == ("cancelled", [])
    assert desk.paid(chat) == []


def test_a_loops_own_function_runs_once_whatever_its_model_does(desk):
    chat, reply = desk.ask("own_loop", amount=200)
    assert "pending" in reply
    desk.model.script(Call("refund", {"order": "A1", "amount": 200}))
    data(decide(desk.supervisor, chat))
    eventually(lambda: len(chat.events("approval_requested")) == 2)
    reported(chat, "pending")
    assert desk.paid(chat) == [200]


def test_an_approved_sub_agent_runs(desk):
    chat = start(desk.user, "gate")
    desk.model.script(Call("cashier", {"task": "Refund"}))
    assert "pending" in say(chat, "Refund, please")
    desk.model.script(Call("refund", {"order": "A1", "amount": 5}))
    data(decide(desk.supervisor, chat))
    reported(chat, "refunded 5")
    assert desk.paid(chat) == [5]


def test_an_approved_call_that_a_loop_passes_by_is_reported_as_failed(desk):
    chat, _ = desk.ask("one_track", amount=200)
    data(decide(desk.supervisor, chat))
    eventually(lambda: "did not succeed (not_run)" in repr(chat.query("history")))
    assert desk.paid(chat) == []


def test_with_no_user_to_talk_to_the_call_waits(desk):
    desk.model.script(Call("refund", {"order": "A1"}))
    run = start(desk.api, "back_office", context=CONTEXT)
    assert decide(desk.api, run).status_code == 403
    data(decide(desk.supervisor, run))
    assert "refunded 500" in run.output()


def test_a_workflow_asks_a_role(desk):
    run = start(desk.api, "signs_off")
    assert decide(desk.supervisor, run).status_code == 403
    data(decide(desk.finance, run))
    assert run.output() == "approved"


def define(desk, **tool):
    schema = {"type": "object", "properties": {"order": {}, "amount": {"type": "integer"}}}
    if "function" not in tool:
        tool |= {"parameters": schema, "python": "def run(order, amount): return 'done'"}
    chat = {"task_id": "chat", "operator_type": "agent", "grounding": False}
    document = {
        "name": "defined",
        "tasks": {"chat": chat | {"tools": [{"name": "refund", **tool}]}},
    }
    return desk.api.post("/workflows", json={"workflow_definition": document, "execute": False})


RULES = [
    {"when": "arguments.amount > 100", "role": "supervisor"},
    {"when": "arguments.amount > 10 and context.plan == 'gold' and user_id == 'ada'"},
]


@pytest.mark.parametrize(
    ("tool", "amount", "roles"),
    [
        ({"confirm": RULES}, 10, []),
        ({"confirm": RULES}, 11, [None]),
        ({"confirm": RULES}, 101, ["supervisor"]),
        ({"confirm": {"role": "finance"}}, 1, ["finance"]),
        ({"function": "refund"}, 1, []),
        ({"function": "refund", "confirm": True}, 1, [None]),
        ({"function": "refund", "confirm": True}, 500, ["supervisor"]),
        ({"function": "refund", "confirm": [{"when": "false"}]}, 500, ["supervisor"]),
        ({"function": "refund", "confirm": {"role": "finance"}}, 50, ["finance"]),
    ],
)
def test_a_definition_has_rules_and_cannot_relax_a_functions(desk, tool, amount, roles):
    data(define(desk, **tool))
    chat, reply = desk.ask("defined", amount=amount)
    assert [approval["role"] for approval in chat.approvals()] == roles
    assert ("done" in reply or "refunded" in reply) == (not roles)


@pytest.mark.parametrize(
    ("confirm", "complaint"),
    [
        ({"when": "arguments.amout > 1"}, "Did you mean 'amount'"),
        ({"when": "amount > 1"}, "reads only arguments"),
        ({"when": "arguments.amount >"}, "confirm"),
        ({"rol": "finance"}, "rol"),
        ({"role": ""}, "A role"),
        ([{}, {"role": "finance"}], "must be the last"),
        ("supervisor", "confirm"),
    ],
)
def test_a_mistake_in_a_rule_is_refused_at_once(desk, confirm, complaint):
    refused = define(desk, confirm=confirm)
    assert (refused.status_code, complaint in refused.text) == (400, True), refused.text


@pytest.mark.parametrize("agent", ["cashier", "front"])
def test_an_edit_withdraws_a_roles_approval_only_from_the_branch_that_it_drops(desk, agent):
    chat, _ = desk.ask(agent)
    (approval,) = eventually(chat.approvals)
    say(chat, "Any news?")
    chat.update("user_message", {"message": "Hello?", "replaces": "last"})
    assert chat.approvals() == [approval]

    first = chat.payloads("message_completed")[0]["message_id"]
    edited = chat.update("user_message", {"message": "Never mind", "replaces": first})
    assert edited["status"] == "success"
    assert chat.approvals() == []
    assert desk.supervisor.post(f"/approvals/{approval['approval_key']}/approve").status_code == 409
    assert "pending" not in str(desk.model.requests[-1].messages)
    assert desk.paid(chat) == []


def test_what_a_role_has_approved_is_not_done_again_after_an_edit(desk):
    chat, _ = desk.ask()
    data(decide(desk.supervisor, chat))
    reported(chat, "refunded 500")
    desk.model.script(Call("refund", {"order": "A1"}))
    assert "already_done" in chat.update("regenerate")["response"]["response"]
    assert (chat.approvals(), desk.paid(chat)) == ([], [500])


def test_the_commands(desk, tmp_path):
    def hwe(token, *arguments):
        env = {"API_TOKEN": token, "XDG_CONFIG_HOME": str(tmp_path)}
        done = desk.cluster.hwe(*arguments, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    staff = desk.supervisor.headers["Authorization"].split()[1]
    grant = "--workflow", "cashier", "--context", '{"plan": "tin"}'
    bea = hwe(staff, "users", "token", "b/ea", *grant).strip()
    desk.model.script(Call("refund", {"order": "A1"}))
    assert "hwe chat approve" not in hwe(bea, "chat", "--agent", "cashier", "send", "Refund")
    hwe(bea, "chat", "end")
    approval = json.loads(hwe(staff, "approvals", "list", "--role", "supervisor", "--json"))[0]
    assert approval["user_id"] == "b/ea"
    hwe(staff, "users", "erase", "b/ea", "--yes")
    assert desk.api.get(f"/approvals/{approval['approval_key']}").status_code == 404


@pytest.mark.parametrize("seed", range(4))
def test_in_any_order_each_call_runs_exactly_if_it_was_approved(desk, seed):
    chance, chat = random.Random(seed), start(desk.user, "cashier")
    undecided, approved = [], []

    def decide_one():
        approval = undecided.pop(chance.randrange(len(undecided)))
        verdict = chance.choice(["approve", "reject"])
        data(desk.supervisor.post(f"/approvals/{approval['approval_key']}/{verdict}"))
        approved.extend([approval["approval_data"]["arguments"]["amount"]] * (verdict == "approve"))

    for amount in range(101, 105):
        desk.model.script(Call("refund", {"order": "A1", "amount": amount}))
        say(chat, "One more")
    undecided += chat.approvals()
    send = partial(chat.post, "/signals", signal_payload={"message": "Well?"})
    actions = [decide_one] * 4 + [partial(send, signal_name="stop")] * 2
    actions += [partial(send, signal_name="user_message")] * 4
    chance.shuffle(actions)
    actions.insert(chance.randrange(5, 10), partial(chat.signal, "end_chat"))
    for action in actions:
        action()
    assert chat.ended()["status"] == "completed"
    assert sorted(desk.paid(chat)) == sorted(approved)
    assert sum(message["role"] == "system" for message in chat.query("history")) == 4


def test_over_ag_ui_it_is_no_interrupt_and_its_user_cannot_answer_it(desk):
    def turn(**fields):
        body = {"threadId": "refund", "runId": "1", "messages": [], **fields}
        return desk.user.post("/agui/cashier", json=body)

    desk.model.script(Call("refund", {"order": "A1"}))
    first = turn(messages=[{"id": "1", "role": "user", "content": "Refund"}]).text
    assert ("RUN_FINISHED" in first, "interrupt" in first) == (True, False)
    approval = data(desk.user.get("/approvals"))["approvals"][0]
    key, chat = approval["approval_key"], Run(desk.user, approval["root_run_id"])
    resume = [{"interruptId": key, "status": "resolved", "payload": {"approved": True}}]
    assert turn(resume=resume).status_code == 403
    data(decide(desk.supervisor, chat))
    reported(chat, "refunded 500")
    assert "refunded 500" in turn().text


def test_a_fork_asks_the_role_for_itself(desk):
    chat, _ = desk.ask(amount=200)
    say(chat, "Any news?")
    forked = Run(desk.api, chat.id).do("fork", step_id="model:3")
    fork = Run(desk.user, forked["workflow_run_id"])
    data(decide(desk.supervisor, chat))
    reported(chat, "refunded 200")
    assert (decide(desk.user, fork).status_code, desk.paid(fork)) == (403, [])
    data(decide(desk.supervisor, fork))
    reported(fork, "refunded 200")
