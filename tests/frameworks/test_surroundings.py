"""The command line, AG-UI, a real model, Temporal, and mistakes in `durable`."""

import json
import subprocess
import sys

import pytest

from highway_engine import InvalidInput, Registry
from highway_engine.integrations import langgraph, openai_agents, pydantic_ai
from tests.frameworks.stage import KINDS, Stage, calls
from tests.rig.ollama import real_ollama


@pytest.mark.parametrize("kind", KINDS[1:])
def test_ag_ui_streams_a_turn(stage, kind):
    body = {
        "threadId": kind,
        "runId": "1",
        "messages": [{"id": "1", "role": "user", "content": "Hi"}],
    }
    stream = stage.api.post(f"/agui/{kind}", json=body | {"tools": [], "context": []}).text
    events = [json.loads(line[6:]) for line in stream.splitlines() if line.startswith("data: ")]
    assert "".join(e["delta"] for e in events if e["type"] == "TEXT_MESSAGE_CONTENT") == "Got Hi"
    assert events[-1]["type"] == "RUN_FINISHED"


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_chat_waits_for_a_slot_and_then_answers(start, kind):
    first = start(f"{kind}_one_each")
    first.send("Hi")
    second = start(f"{kind}_one_each")
    second.tell("Hello")
    assert second.get()["waiting_for"]["reason"] == "concurrency"
    first.do("cancel")
    assert second.turn(1) == "answered"
    assert "Got Hello" in str(second.messages("assistant"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS[1:])
def test_the_command_line_chats_and_approves(stage, shop, kind):
    typed = f"Hi\n{calls(refund={'order': 'A1', 'amount': 5})}\nyes\n"
    done = stage.cluster.hwe(
        "chat", "--new", "--agent", kind, "--context", json.dumps({"shop": shop.url}), input=typed
    )
    assert "Got Hi" in done.stdout, done.stderr
    assert "refund done" in done.stdout


@pytest.mark.slow
def test_a_real_model_calls_a_tool_across_a_kill(cluster, shop, tmp_path):
    with real_ollama(tmp_path) as url:
        env = {"OPENAI_BASE_URL": f"{url}/v1", "OLLAMA_HOST": url, "HWE_MODEL": "ollama/tiny-tools"}
        stage = Stage(cluster, **env, SHOP_MODEL="tiny-tools")
        chats = [stage.start(kind, shop) for kind in KINDS]
        for chat in chats:
            assert chat.send("Weather in Oslo?")["response"]["approval_keys"]
        stage.kill_and_restart()
        for chat in chats:
            chat.approve()
            chat.turn(2)
            assert shop.calls(chat, "Weather") == [{"city": "Oslo"}]
            assert not any(message.get("error") for message in chat.messages())
            assert chat.messages("assistant")[0]["usage"]["input_tokens"] > 20


@pytest.mark.slow
def test_temporal_refuses_them_at_the_start(cluster, temporal, shop):
    cluster.env |= temporal.env
    stage = Stage(cluster)
    for kind in KINDS[1:]:
        for run in (
            stage.start(kind, shop),
            stage.start("ask_then_chat", shop, kind=kind, request="Hi"),
        ):
            assert "cannot run on Temporal" in run.ended()["error"]["message"]
            assert run.events("chat_started", "step_started") == []


def test_no_framework_is_imported_before_it_is_used():
    code = (
        "import sys; from highway_engine.integrations import langgraph, openai_agents, pydantic_ai;"
        "print({'agents', 'langgraph', 'langchain_core', 'pydantic_ai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_mistakes_are_refused_with_their_cause():
    from langgraph.graph import START, MessagesState, StateGraph
    from pydantic_ai import Agent

    def refund() -> None: ...

    agent, options = Agent("test", tools=[refund]), {"name": "mistaken", "registry": Registry()}
    graph = StateGraph(dict).add_node("only", refund).add_edge(START, "only")
    talking = StateGraph(MessagesState).add_node("only", refund).add_edge(START, "only")
    for durable, given, settings, cause in [
        (pydantic_ai.durable, agent, {"confirm": ["refnud"]}, "Did you mean 'refund'"),
        (pydantic_ai.durable, agent, {"confirm": "refund"}, "list of tools' names"),
        (pydantic_ai.durable, agent, {"temperature": 0}, "on the agent itself"),
        (pydantic_ai.durable, graph, {}, "needs a Pydantic AI Agent"),
        (openai_agents.durable, agent, {}, "needs an Agent of the OpenAI SDK"),
        (langgraph.durable, agent, {}, "needs a StateGraph"),
        (langgraph.durable, graph, {}, "has no `messages`"),
        (langgraph.durable, talking, {"confirm": ["only"]}, "has no such tool"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            durable(given, **options, **settings)
    langgraph.durable(talking, **options, confirm=["loaded"], other_tools=["loaded"])


def test_the_sdks_tools_that_cannot_be_steps_are_refused():
    import agents

    for tool in [
        agents.LocalShellTool(print),
        agents.ShellTool(print),
        agents.ApplyPatchTool(object()),
        agents.ComputerTool(print),
        agents.CustomTool("custom", "", print),
    ]:
        triage = agents.Agent("triage", handoffs=[agents.Agent("worker", tools=[tool])])
        with pytest.raises(InvalidInput, match=f"{type(tool).__name__} cannot be made a step"):
            openai_agents.durable(triage, name="mistaken", registry=Registry())
