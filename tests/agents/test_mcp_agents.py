"""Agents whose tools come from MCP servers."""

import json

from tests.agents.stage import said
from tests.rig.mcp_servers import Library, serving
from tests.rig.model import Call


def test_a_chat_keeps_its_list_when_the_server_changes_and_the_worker_dies(stage, model):
    library = Library()
    model.script(Call("search", {"words": "Austen"}), "Two.", Call("borrow", {}), "Borrowed.")
    with serving(library.app) as served:
        chat = stage.chat({"mcp": {"url": served.url, "exclude": ["admin*"]}}, confirm=["borrow"])
        assert chat.say("Find Austen") == "Two."
        library.tools = []
        chat.say("Borrow one")
        stage.kill_and_replace_worker()
        chat.approve()
        assert chat.turn(3) == "answered"
    request = model.requests[-1]
    assert request.tools == ["search", "version", "books_reserve", "borrow"]
    assert json.loads(said(request, "tool")[0])["text"] == "Emma; Persuasion"
    assert library.calls == ["search", "borrow"]


def test_a_misspelt_confirm_fails_the_turn_before_any_call(stage, model):
    with serving(Library().app) as served:
        chat = stage.chat({"mcp": {"url": served.url}}, confirm=["borow"])
        assert "no tool named 'borow'" in str(chat.send("Borrow one"))
    assert model.requests == []


def test_a_python_agents_sub_agent_may_use_a_server_over_stdio(stage, model):
    model.script(Call("shelver", {"task": "Look"}), Call("environment", {}), "Seen.", "Done.")
    assert stage.start("librarian").say("Look") == "Done."
    assert json.loads(said(model.requests[2], "tool")[0]) == {"result": ["SHELF"]}
