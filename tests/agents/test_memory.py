"""What is remembered of a user across conversations."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from highway_engine import Memory, ToolContext
from highway_engine.core.memory import MAX_MEMORIES, MAX_MEMORY_BYTES
from tests.agents.equipped import count_visit
from tests.agents.stage import Chat, definition
from tests.rig.api import data
from tests.rig.model import Call
from tests.users.conftest import sign_in


@pytest.fixture
def ada():
    return f"ada-{uuid4()}"


def chat_of(stage, user_id, workflow="equipped"):
    field = "workflow_name" if isinstance(workflow, str) else "workflow_definition"
    run = data(stage.api.post("/workflows", json={field: workflow, "user_id": user_id}))
    stage.chats.append(Chat(stage.api, run["workflow_run_id"]))
    return stage.chats[-1]


def result_of(chat, model, name, **arguments):
    model.script(Call(name, arguments), "Ok.")
    chat.say("Go on.")
    return model.requests[-1].messages[-1]["content"]


def test_a_tool_remembers_each_user_apart(stage, model, ada):
    users = (ada, ada, f"not-{ada}")
    assert [result_of(chat_of(stage, u), model, "count_visit") for u in users] == ["1", "2", "1"]
    assert "without `user_id`" in result_of(chat_of(stage, None), model, "count_visit")


def test_the_built_in_tool_keeps_notes_that_the_next_chat_is_shown(stage, model, ada):
    agent = definition({"function": "tools.memory"})
    result_of(
        chat_of(stage, ada, agent), model, "memory", action="remember", key="diet", value="vegan"
    )

    later = chat_of(stage, ada)
    assert result_of(later, model, "memory", action="recall") == '{"notes":{"diet":"vegan"}}'
    assert '{"diet":"vegan"}' in model.requests[-1].messages[0]["content"]
    assert result_of(later, model, "memory", action="forget", key="diet") == '{"forgotten":true}'
    assert "vegan" not in model.requests[-1].messages[0]["content"]


def test_memories_are_listed_and_deleted_by_their_user_or_the_tenant(stage, ada):
    client, path = stage.cluster.client(), f"/users/{ada}/memories"
    for key in ("a/b", "żółw", "c"):
        client.set_memory(ada, key, {"of": key})
    own, other = sign_in(stage.api, ada), sign_in(stage.api, "bob")
    assert [m["key"] for m in data(own.get(path))["memories"]] == ["c", "żółw", "a/b"]
    assert {other.get(path).status_code, other.delete(path).status_code} == {403}
    assert own.put(f"{path}/plan", json={"value": "gold"}).status_code == 403
    assert stage.cluster.client("globex").memories(ada) == []

    data(own.delete(f"{path}/a/b"))
    assert own.delete(f"{path}/a/b").status_code == own.delete(f"{path}/").status_code == 404
    assert stage.cluster.hwe("memories", "delete", ada, "c").returncode == 0
    assert '{"of": "żółw"}' in stage.cluster.hwe("memories", "list", ada).stdout
    client.delete_memories(ada)
    assert client.memories(ada) == []


def test_the_limits_hold_for_writers_at_the_same_time(stage, ada):
    def put(key, value=1):
        return stage.api.put(f"/users/{ada}/memories/{key}", json={"value": value}).status_code

    fill = "insert into memories select 'acme', $1, n, '0' from generate_series(2, $2) n"
    stage.cluster.sql(fill, ada, MAX_MEMORIES)
    with ThreadPoolExecutor(5) as pool:
        assert sorted(pool.map(put, "abcde")) == [200, 429, 429, 429, 429]
    assert (put("2"), put("2", "x" * MAX_MEMORY_BYTES)) == (200, 429)


def test_a_tool_can_be_called_directly_with_a_memory_of_the_tests_own():
    values = {"visits": 4}
    assert count_visit(ToolContext(memory=Memory.of(values))) == 5
    assert values == {"visits": 5}
