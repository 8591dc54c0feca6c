"""Turns what a graph passes to `interrupt()` into approvals, and the decisions into its answer."""

import asyncio
from typing import Any

from pydantic_core import to_jsonable_python

from highway_engine.core.values import JsonObject
from highway_engine.integrations.bridge.turn import FrameworkTurn

_ANY_EDIT = {"type": "object", "additionalProperties": True}


async def answer(turn: FrameworkTurn, value: Any) -> Any:
    match value:
        case {"action_requests": actions, "review_configs": reviews}:  # HumanInTheLoopMiddleware
            allowed = {each["action_name"]: each["allowed_decisions"] for each in reviews}
            deciding = (_review(turn, a["name"], a["args"], allowed[a["name"]]) for a in actions)
            return {"decisions": await asyncio.gather(*deciding)}
        case {"type": "tool_approval", "name": name, "args": arguments}:  # the same, for each call
            return await _review(turn, name, arguments, ["edit"])
        case [{"action_request": _}, *_]:  # a list of HumanInterrupt
            return await asyncio.gather(*(_respond(turn, each) for each in value))
    asked = to_jsonable_python(
        value if isinstance(value, dict) else {"question": value}, fallback=str
    )
    decision = await turn.request_approval("interrupt", asked, _ANY_EDIT)
    if not decision.approved or decision.arguments in (None, asked):
        return decision.approved
    assert decision.arguments is not None
    return decision.arguments.get("answer", decision.arguments)


async def _review(
    turn: FrameworkTurn, name: str, arguments: JsonObject, allowed: list[str]
) -> JsonObject:
    if turn.will_confirm(name):  # its step asks, so the user is not asked twice
        return {"type": "approve"}
    decision = await turn.request_approval(
        name, arguments, _ANY_EDIT if "edit" in allowed else None
    )
    if not decision.approved:
        why = f"This call was {decision.status}, so it did not run. {decision.comment}"
        return {
            "type": "reject",
            "message": why.strip(),
        }
    turn.unrepeatable.add(name)
    if decision.arguments in (None, arguments):
        return {"type": "approve"}
    return {"type": "edit", "edited_action": {"name": name, "args": decision.arguments}}


async def _respond(turn: FrameworkTurn, asked: JsonObject) -> JsonObject:
    name, arguments = asked["action_request"]["action"], asked["action_request"]["args"]
    allowed = ["edit"] if asked.get("config", {}).get("allow_edit") else []
    match await _review(turn, name, arguments, allowed):
        case {"type": "approve"}:
            return {"type": "accept", "args": None}
        case {"edited_action": edited}:
            return {"type": "edit", "args": {"action": name, "args": edited["args"]}}
        case refusal:
            return {"type": "response", "args": refusal["message"]}
