"""An AG-UI turn costs the database the same, however long its thread is."""

import json
import re

from highway_engine.store.database.pool import Database
from highway_engine.testing import Call, LocalEngine, ScriptedModel
from tests.protocols.test_agui import HELLO, events_of, post
from tests.rig.api import Api
from tests.web.stage import CASHIER


def events_visited(plan):
    rows = plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)
    own = rows * plan["Actual Loops"] if plan.get("Relation Name") == "events" else 0
    return own + sum(map(events_visited, plan.get("Plans", ())))


def test_a_turns_reads_do_not_grow_with_the_thread(monkeypatch):
    fetch, visited = Database.fetch, []

    async def counting_fetch(self, sql, *args):
        if "from events" in sql and not re.search(r"\b(insert|update|delete)\b", sql):
            ((explained,),) = await fetch(self, f"explain (analyze, format json) {sql}", *args)
            visited.append(events_visited(json.loads(explained)[0]["Plan"]))
        return await fetch(self, sql, *args)

    monkeypatch.setattr(Database, "fetch", counting_fetch)
    with (
        LocalEngine(
            model=ScriptedModel(*[Call("Pay", {"amount": "much"}), "How much?"] * 40)
        ) as engine,
        Api(engine.client.url, engine.token) as api,
    ):
        path, by_turn = f"{api.start(CASHIER).path}/agui", []
        for number in range(40):
            visited.clear()
            events = events_of(post(api, path, "t", [HELLO | {"id": str(number)}]))
            assert events[-1]["outcome"] == {"type": "success"}
            by_turn.append(sum(visited))
    early, late = max(by_turn[1:6]), min(by_turn[-5:])
    assert 0 < late <= early
