"""Titles, lists and search, over HTTP."""

from uuid import uuid4

import pytest

from highway_engine.chat.events import MessageCompleted
from highway_engine.core.events import LogEvent
from highway_engine.core.runs import RunInfo
from highway_engine.store.runs.queries import RunFilter
from highway_engine.store.search.indexer import TERMS_PER_PART
from highway_engine.store.search.terms import terms_to_find
from highway_engine.store.store import Store
from tests.records.conftest import REPLY_USD, new_chat
from tests.records.test_terms import FOUND
from tests.rig import eventually
from tests.rig.api import data
from tests.rig.model import Call, Fail
from tests.users.conftest import sign_in


def listed(api, **query):
    return data(api.get("/workflows", params=query))["workflows"]


def found(api, q, **query):
    return [run["workflow_run_id"] for run in listed(api, q=q, **query)]


def chat_about(api, text, user_id=None):
    chat = new_chat(api, user_id)
    chat.say(text)
    return chat


def test_every_list_has_the_title_user_last_activity_and_cost(api):
    chat = new_chat(api, "ada")
    assert (chat.get()["title"], chat.get()["cost_usd"]) == (None, 0)
    chat.say("  My kettle\nleaks " + "a lot " * 50)
    chat.say("Hello?")
    last_message = chat.events("message_completed")[-1]["timestamp"]
    agent_runs = data(api.get("/agent-runs"))["agent_runs"]
    for run in (chat.get(), *listed(api), *listed(sign_in(api, "ada")), *agent_runs):
        assert run["title"] == ("My kettle leaks " + "a lot " * 50)[:79] + "…"
        assert (run["user_id"], run["last_activity_at"]) == ("ada", last_message)
        assert run["cost_usd"] == pytest.approx(2 * REPLY_USD)


def test_what_both_sides_said_is_found_at_once(api, model):
    model.script("I have refunded it.")
    chat, other = chat_about(api, "My Kettle leaks"), chat_about(api, "My kettle is fine")
    assert found(api, "KETTLE") == [other.id, chat.id]
    assert found(api, "refunds leak") == [chat.id]
    assert found(api, "fine leak") == found(api, "teapot") == []
    chat.say("And my teapot")
    assert found(api, "teapot kettle") == [chat.id]
    assert found(api, " ") == [other.id, chat.id]


def test_an_edit_takes_its_words_and_its_title_away(api):
    chat = chat_about(api, "My kettle leaks")
    chat.say("So does my teapot")
    assert found(api, "kettle teapot") == [chat.id]
    chat.say("So does my jug", replaces="last")
    assert (found(api, "kettle jug"), found(api, "teapot")) == ([chat.id], [])
    chat.say("My lamp flickers", replaces=chat.messages("user")[0]["message_id"])
    assert chat.get()["title"] == "My lamp flickers"
    assert (found(api, "lamp noted"), found(api, "kettle")) == ([chat.id], [])


def test_any_language_is_found(api):
    chat_about(api, "Something else")
    chat = chat_about(api, " ".join(text for text, _ in FOUND))
    assert [query for _, query in FOUND if found(api, query) != [chat.id]] == []


@pytest.mark.parametrize("q", ["%", "'; --", "a & !b | (c:*", '{"x"}', "\\", "\0", "NULL"])
def test_a_query_is_only_text(api, q):
    chat_about(api, "Hello")
    assert found(api, q) == []


def test_a_search_keeps_to_its_tenant_its_user_and_the_other_filters(api, server):
    ada, bob = chat_about(api, "kettle", "ada"), chat_about(api, "kettle teapot", "bob")
    chat_about(server.api("rival"), "kettle", "ada")
    assert found(api, "kettle", user_id="ada") == found(sign_in(api, "ada"), "kettle") == [ada.id]
    assert found(sign_in(api, "ada"), "teapot") == []
    bob.do("cancel")
    bob.ended()
    assert found(api, "kettle", status="cancelled") == [bob.id]
    assert found(api, "kettle", workflow_name="other") == []


def test_what_is_hidden_from_the_user_is_not_found(api, model):
    model.script(Fail(400, "swordfish is wrong"), Call("Scout", {"task": "Go"}), "Oslo", "Ok")
    chat = new_chat(api, "ada", {"name": "Scout", "agent": {}})
    assert "swordfish" in chat.send("Hi")["error"]["message"]
    chat.say("Again")
    assert found(api, "swordfish") == []
    assert found(api, "oslo") == [chat.id]  # and not the sub-agent's run


def test_pages_of_a_search_are_newest_first_over_any_span_of_time(api, server):
    chats = [chat_about(api, "kettle").id for _ in range(9)]
    found(api, "kettle")
    for age, run_id in enumerate(chats):
        for table, key in ("runs", "id"), ("search_documents", "run_id"):
            moved = f"update {table} set created_at = created_at - $2 * interval '1 s'"
            server.sql(f"{moved} where {key} = $1", run_id, 12.0**age)
    seen, query = [], {"q": "kettle", "page_size": 2}
    while query.get("cursor", True):
        page = data(api.get("/workflows", params=query))
        seen += [run["workflow_run_id"] for run in page["workflows"]]
        query["cursor"] = page["next_cursor"]
    assert seen == chats
    assert found(api, "kettle", page=3, page_size=2) == chats[4:6]


def test_all_of_a_long_conversation_is_found_and_listed_once(api):
    chat = new_chat(api, context_tokens=10**6)
    chat.say("kettle " + " ".join(f"w{number}" for number in range(TERMS_PER_PART + 1)))
    chat.say("kettle teapot")
    for q in (f"w0 w{TERMS_PER_PART}", "teapot", "kettle"):
        assert found(api, q) == [chat.id]
    chat.say("Never mind", replaces=chat.messages("user")[0]["message_id"])
    assert found(api, "teapot") == found(api, "w0") == []


def test_a_worker_indexes_unasked_and_deleting_leaves_nothing(api, server):
    chat = chat_about(api, "kettle")

    def rows(table):
        return server.sql(f"select from {table} where run_id = $1", chat.id)

    eventually(lambda: rows("search_documents") and not rows("unindexed_messages"))
    chat.say("teapot")
    chat.do("cancel")
    chat.ended()
    data(api.delete(chat.path))
    assert rows("search_documents") == rows("conversations") == rows("unindexed_messages") == []


def test_every_route_refuses_an_unknown_or_repeated_filter(api):
    run_id = new_chat(api).id
    paths = api.get("/openapi.json").json()["paths"]
    lists = [
        p
        for p, methods in paths.items()
        if "get" in methods and "{" not in p.replace("{run_id}", "")
    ]
    for path in set(lists) - {"/health", "/version", "/openapi.json", "/definition.schema.json"}:
        response = api.get(path.format(run_id=run_id), params={"colour": "red"})
        assert (path, response.status_code, "colour" in response.text) == (path, 400, True)
    assert "Did you mean 'user_id'?" in api.get("/workflows?userid=ada").text
    assert api.get("/workflows?status=failed&status=running").status_code == 400
    assert api.get(f"/workflows/{run_id}/query?all=true&include_version=true").is_success


async def test_search_does_not_depend_on_the_databases_locale(new_database):
    url = new_database("template0 encoding 'UTF8' locale_provider libc locale 'C'")
    run = RunInfo(str(uuid4()), "acme", "chat")
    said = MessageCompleted("1", "user", " ".join(text for text, _ in FOUND))
    async with Store.open(url, str) as store:
        await store.creator.create(run, {}, "native")
        await store.control.add("acme", run.id, LogEvent.new(said), None)
        await store.indexer.catch_up("acme")
        for _, query in FOUND:
            assert await store.runs.find("acme", RunFilter(terms=terms_to_find(query)), 1), query
