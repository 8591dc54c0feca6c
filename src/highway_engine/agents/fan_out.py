"""One call of an agent's tool with `for_each`: a sub-agent for each item of a list, all at once."""

import asyncio

from msgspec.structs import replace

from highway_engine.agents.active_chat import ActiveChat, Stopped
from highway_engine.agents.delegation import Delegation
from highway_engine.agents.results import as_json
from highway_engine.agents.spec import AgentSpec
from highway_engine.chat.protocol import TurnResult, combine
from highway_engine.core.errors import EngineError, Interrupted, OutcomeUnknown, describe
from highway_engine.core.values import Json, JsonObject
from highway_engine.tools import ToolInvocation


class FanOut:
    def __init__(self, chat: ActiveChat, spec: AgentSpec) -> None:
        self._chat = chat
        self._spec = spec
        self._at_work: list[Delegation] = []
        self._errors: list[EngineError] = []

    @property
    def question(self) -> TurnResult | None:
        """What the sub-agents need from the user, once none can go on without it."""
        questions = [each.question for each in self._at_work if each.question]
        return combine(questions) if 0 < len(questions) == len(self._at_work) else None

    async def run(self, call: ToolInvocation, items: list[Json]) -> JsonObject:
        """One that fails leaves the others their results."""
        results: JsonObject = {
            "results": await asyncio.gather(*(self._run_one(call, item) for item in items))
        }
        for error in self._errors:
            if isinstance(error, OutcomeUnknown):
                raise OutcomeUnknown(describe(Interrupted(as_json(results))), error.step_id)
        if self._errors and all(isinstance(error, Stopped) for error in self._errors):
            raise Stopped
        return results

    async def _run_one(self, call: ToolInvocation, item: Json) -> JsonObject:
        others = {name: v for name, v in call.arguments.items() if name != call.tool.for_each}
        self._at_work.append(delegation := Delegation(self._chat, self._spec))
        try:
            result = await delegation.run(replace(call, arguments=others | {"task": item}))
        except EngineError as error:
            self._errors.append(error)
            result = {"error": str(error)}
        finally:
            self._at_work.remove(delegation)
            self._chat.notify()
        return {"task": item, **result}
