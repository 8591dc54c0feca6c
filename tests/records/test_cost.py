"""Prices, sums by run, user and tenant, budgets, and the limit on a user's rate."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from genai_prices import Usage as Tokens
from genai_prices import calc_price

from highway_engine.core.errors import InvalidInput
from highway_engine.core.runs import Identity, RunInfo
from highway_engine.core.usage import Usage
from highway_engine.llm.prices import cost_of
from highway_engine.settings import Settings
from highway_engine.store.store import Store
from tests.agents.stage import Chat, definition
from tests.records.conftest import REPLY_USD, new_chat
from tests.rig import eventually
from tests.rig.api import data
from tests.rig.model import Call, Say
from tests.users.conftest import sign_in

CACHED = Usage(1000, 100, cache_read_tokens=600, cache_write_tokens=300)


def prices(text):
    return Settings.from_environment({"HWE_MODEL_PRICES": text}).model_prices


def usage(api, **query):
    return data(api.get("/usage", params=query))


@pytest.mark.parametrize(
    "model",
    ["openai/gpt-4o", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-flash", "grok/grok-4"],
)
def test_a_listed_model_has_its_price_and_cached_tokens_cost_less(model):
    listed = calc_price(Tokens(input_tokens=1000, output_tokens=100), model.partition("/")[2])
    assert cost_of(model, Usage(1000, 100), {}) == listed.total_price
    assert 0 < cost_of(model, Usage(1000, 100, cache_read_tokens=900), {}) < listed.total_price
    assert cost_of(model, Usage(10, -1, 900, 900), {}) > 0


def test_the_operators_prices_come_first_and_an_unknown_one_is_not_zero():
    own = prices("openai/*=1:1, openai/gpt-4o=10:20:1:30, ollama/qwen2.5:14b=2:0")
    assert cost_of("openai/gpt-4o", CACHED, own) == Decimal("0.0126")
    assert cost_of("openai/other", CACHED, own) == Decimal("0.0011")
    assert cost_of("ollama/qwen2.5:14b", CACHED, own) == Decimal("0.002")
    assert cost_of("ollama/gpt-4o", CACHED, own) is cost_of("openai/mine", CACHED, {}) is None


@pytest.mark.parametrize("text", ["gpt-4o=1:2", "a/b=1", "a/b=1:-2", "a/b=nan:1", "a/b=x:y", "a/b"])
def test_a_wrong_price_is_refused(text):
    with pytest.raises(InvalidInput, match="HWE_MODEL_PRICES must look like"):
        prices(text)


def test_runs_users_and_the_tenant_add_up(api, model):
    model.script(Say(calls=[Call("Scout", {"task": "Go"})], usage=(90, 10)))
    ada = new_chat(api, "ada", {"name": "Scout", "agent": {}})
    for chat in (ada, new_chat(api, "bob"), new_chat(api)):
        chat.say("Hi")
    trace = ada.get("/trace")
    assert ada.get()["cost_usd"] == trace["totals"]["cost_usd"] == pytest.approx(3 * REPLY_USD)
    assert [child["cost_usd"] for child in trace["agents"]] == [REPLY_USD]
    by_user = usage(api, group_by="user")
    rows = [(row["user_id"], row["input_tokens"], row["cost_usd"]) for row in by_user["usage"]]
    assert rows == [("ada", 270, 0.33), ("bob", 90, REPLY_USD), (None, 90, REPLY_USD)]
    assert [by_user["total"]] == usage(api, group_by="tenant")["usage"]
    assert by_user["total"]["cost_usd"] == 0.55
    (of_bob,) = usage(api, user_id="bob")["usage"]
    assert (of_bob["model"], of_bob["calls"]) == ("ollama/scripted", 1)
    assert usage(api, group_by="user", page_size=2)["next_page"] == 2
    assert usage(api, until="2020-01-31")["usage"] == []
    assert api.get("/usage?group_by=colour").status_code == 400
    assert sign_in(api, "ada").get("/usage").status_code == 403


async def test_cached_tokens_are_apart_and_a_repeated_call_counts_once(api, server, tenant):
    chat = new_chat(api, "ada")
    run = RunInfo(chat.id, tenant, "booking", identity=Identity("ada"))
    async with Store.open(server.database_url, str) as store:
        for key, cost in ("a", Decimal("0.5")), ("a", Decimal("0.5")), ("b", None):
            await store.usage.add(run, key, "x/y", CACHED, cost)
    expected = {"calls": 2, "input_tokens": 2000, "output_tokens": 200, "cost_usd": 0.5}
    expected |= {"cache_read_tokens": 1200, "cache_write_tokens": 600, "unpriced_calls": 1}
    assert chat.get()["usage"] == usage(api)["total"] == expected
    assert usage(api, group_by="user")["usage"] == [expected | {"user_id": "ada"}]


def test_an_unknown_price_is_null_and_cannot_slip_past_a_budget(api):
    chat = new_chat(api, "ada", model="openai/scripted")
    chat.say("Hi")
    assert chat.get()["cost_usd"] is usage(api, group_by="user")["usage"][0]["cost_usd"] is None
    data(api.put("/users/ada/limits", json={"daily_usd": 5}))
    assert "HWE_MODEL_PRICES" in chat.send("Again")["error"]["message"]


@pytest.mark.parametrize("limit", [{"daily_usd": 0.2}, {"monthly_tokens": 200}])
def test_a_budget_spans_a_users_chats_and_leaves_them_usable(api, limit):
    data(api.put("/user-limits", json=limit))
    first, second = new_chat(api, "ada"), new_chat(api, "ada")
    assert first.say("Hi") == second.say("Hi") == "Noted."
    refused = Chat(sign_in(api, "ada"), first.id).send("More")["error"]
    assert (refused["code"], "budget" in refused["message"]) == ("budget_exceeded", True)
    assert new_chat(api, "bob").say("Hi") == "Noted."
    in_force = data(api.put("/users/ada/limits", json=dict.fromkeys(limit, 1000)))
    assert in_force["spent"]["tokens_today"] == 200
    assert first.say("More") == "Noted."
    assert sign_in(api, "ada").put("/users/ada/limits", json={}).status_code == 403
    assert api.put("/users/ada/limits", json={"daily_dollars": 1}).status_code == 400


def test_a_users_rate_is_limited_and_a_refused_message_is_not_stored(api, server, tenant):
    chat = new_chat(api, "ada")
    data(api.put("/user-limits", json={"messages_per_minute": 3}))

    def send(key):
        body = {"signal_name": "user_message", "signal_payload": {"message": "Hi"}}
        return chat.post("/signals", key, **body)

    assert send("first").is_success
    with ThreadPoolExecutor() as threads:
        refused = [r for r in threads.map(send, map(str, range(8))) if r.status_code == 429]
    assert len(refused) == 6
    assert 1 < int(refused[0].headers["retry-after"]) <= 60
    assert len(chat.events("signal_received")) == 3
    assert send("first").is_success
    chat.signal("stop")
    assert new_chat(api, "bob").say("Hi") == "Noted."
    a_minute_ago = "array(select t - interval '1 minute' from unnest(times) t)"
    server.sql(f"update user_rates set times = {a_minute_ago} where tenant_id = $1", tenant)
    assert chat.say("Hi") == "Noted."


def test_new_runs_are_limited_too(api):
    data(api.put("/users/ada/limits", json={"messages_per_minute": 1}))
    body = {"workflow_definition": definition(), "user_id": "ada"}
    starts = [api.post("/workflows", json=body, headers={"X-Idempotency-Key": k}) for k in "aab"]
    assert [response.status_code for response in starts] == [201, 201, 429]


def test_the_client_and_the_cli_cover_it(api, server, tenant):
    chat = new_chat(api, "ada")
    chat.say("My kettle leaks")
    new_chat(api, "bob").say("My kettle is fine")
    with server.client(tenant) as client:
        (run,) = client.runs(user_id="ada", q="kettle")
        assert (run.title, run.usage.calls, run.cost_usd) == ("My kettle leaks", 1, REPLY_USD)
        assert [row.user_id for row in client.usage("user", since=run.created_at.date())] == [
            "ada",
            "bob",
        ]
        assert client.set_limits(None, daily_usd=2).limits.daily_usd == 2

    def hwe(*arguments):
        done = server.hwe(*arguments, env={"API_TOKEN": server.token(tenant)})
        assert done.returncode == 0, done.stderr
        return " ".join(done.stdout.split())

    assert hwe("runs", "list", "--search", "leaks").endswith("ada $0.1100 My kettle leaks")
    assert "bob 1 90 0 0 10 $0.1100" in hwe("usage", "--by", "user")
    assert "daily_tokens 500 daily_usd 2.0" in hwe(
        "users", "set-limits", "ada", "--daily-tokens=500"
    )
    assert "tokens_today 100" in hwe("users", "limits", "ada")


def test_a_run_has_one_figure_after_a_stop_and_a_fork(api, model):
    def tokens(chat):
        chat.signal("end_chat")
        figures = chat.output()["usage"], chat.get()["usage"], chat.get("/trace")["totals"]
        (figure,) = {used["input_tokens"] + used["output_tokens"] for used in figures}
        return figure

    chat = new_chat(api, "ada")
    chat.say("Hi")
    model.script(Say("one two three", hang_after=2))
    chat.tell("Count")
    eventually(lambda: "one two" in chat.on_screen()[-1])
    chat.signal("stop")
    assert chat.turn(2) == "stopped"
    original = tokens(chat)
    assert original > 200
    *_, summary = (step for step in chat.get("/steps")["steps"] if step["kind"] == "model")
    fork = Chat(api, chat.do("fork", step_id=summary["step_id"])["workflow_run_id"])
    fork.ended()
    assert fork.output()["usage"]["input_tokens"] == fork.get()["usage"]["input_tokens"] == 90
    assert usage(api)["tokens_today"] == original + 100
