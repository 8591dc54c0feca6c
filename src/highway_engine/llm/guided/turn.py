"""One guided move: choose a tool, collect its arguments, then call it or ask for the rest."""

from datetime import datetime

from msgspec.structs import replace

from highway_engine.core.schemas import violations
from highway_engine.llm.guided import speech
from highway_engine.llm.guided.intent import understand
from highway_engine.llm.guided.situation import Situation
from highway_engine.llm.messages import Draft, Reply, ToolCall
from highway_engine.llm.model import ModelRequest
from highway_engine.llm.request import Ask, new_call_id


async def guide(ask: Ask, request: ModelRequest, now: datetime) -> Reply:
    situation = Situation(request.messages, now)
    reading = await understand(ask, request.tools, situation) if situation.said else None
    if reading is None:
        # With news to tell, free talk could claim that a call which never ran has worked.
        speak = speech.report if situation.news else speech.converse
        return replace(await speak(ask, request, situation), draft=situation.draft)

    arguments, problems, missing = {}, [], []
    for field in reading.fields:
        value = (reading.known | reading.given).get(field.name)
        faults = [] if value is None else violations(field.schema, value)
        problems += [fault["message"] for fault in faults]
        if value is not None and not faults:
            arguments[field.name] = value
        elif field.required or faults:
            missing.append(field)
    draft = Draft(reading.tool.name, arguments, [field.name for field in missing])
    if missing:
        wanted = [field for field in missing if field.name not in reading.from_row[1:]] or missing
        return replace(await speech.ask_for(ask, request, wanted, problems), draft=draft)
    return Reply(tool_calls=[ToolCall(new_call_id(), draft.tool, dict(arguments))], draft=draft)
