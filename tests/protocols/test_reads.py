"""A turn or a catch-up costs the database the same, however long its thread is."""

import json
import re

import pytest

from highway_engine.store.database.pool import Database
from highway_engine.testing import Call, LocalEngine, ScriptedModel
from tests.protocols import test_agui, test_ai_sdk
from tests.rig.api import Api
from tests.web.stage import CASHIER


def events_visited(plan):
    rows = plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)
    own = rows * plan["Actual Loops"] if plan.get("Relation Name") == "events" else 0
    return own + sum(map(events_visited, plan.get("Plans", ())))


def ag_ui_turn(api, history, text):
    history.append({"id": text, "role": "user", "content": text})
    events = test_agui.events_of(test_agui.post(api, "/agui/cashier", "t", history))
    assert events[-1]["outcome"] == {"type": "success"}
    history.append({"id": f"cut off {text}", "role": "assistant", "content": "How"})
    snapshot = test_agui.events_of(test_agui.post(api, "/agui/cashier", "t", history))[1]
    history[:] = snapshot["messages"]
    assert (len(history), history[-1]["content"]) == (4 * int(text), "How much?")


def ai_sdk_turn(api, history, text):
    history.append(test_ai_sdk.message(text))
    chunks = test_agui.events_of(test_ai_sdk.post(api, "t", *history))
    assert chunks[-1]["finishReason"] == "stop"
    history.append({"id": chunks[0]["messageId"], "role": "assistant", "parts": []})
    assert api.get("/ai-sdk/cashier/t/stream").status_code == 204


@pytest.mark.parametrize("take_turn", [ag_ui_turn, ai_sdk_turn])
def test_reads_do_not_grow_with_the_thread(monkeypatch, take_turn):
    fetch, visited = Database.fetch, []

    async def counting_fetch(self, sql, *args):
        if "from events" in sql and not re.search(r"\b(insert|update|delete)\b", sql):
            ((explained,),) = await fetch(self, f"explain (analyze, format json) {sql}", *args)
            visited.append(events_visited(json.loads(explained)[0]["Plan"]))
        return await fetch(self, sql, *args)

    monkeypatch.setattr(Database, "fetch", counting_fetch)
    model = ScriptedModel(*[Call("Pay", {"amount": "much"}), "How much?"] * 30)
    with LocalEngine(model=model) as engine, Api(engine.client.url, engine.token) as api:
        api.post("/workflows", json={"workflow_definition": CASHIER, "execute": False})
        history, by_turn = [], []
        for number in range(1, 31):
            visited.clear()
            take_turn(api, history, str(number))
            by_turn.append(sum(visited))
    early, late = max(by_turn[1:6]), min(by_turn[-5:])
    assert 0 < late <= early
