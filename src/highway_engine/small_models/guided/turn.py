"""One guided reply: choose a tool and collect its arguments, then call it or ask for more."""

from datetime import datetime

from msgspec.structs import replace

from highway_engine.core.json_schema import violations
from highway_engine.llm import Draft, Model, ModelRequest, Reply, ToolCall
from highway_engine.llm.tool_calls import new_call_id
from highway_engine.small_models.guided import replies
from highway_engine.small_models.guided.intent import infer_call
from highway_engine.small_models.guided.links import calls_for_links
from highway_engine.small_models.guided.state import DialogueState


async def guide(model: Model, request: ModelRequest, now: datetime) -> Reply:
    state = DialogueState(request.messages, now, request.grounding)
    candidate = await infer_call(model, request.tools, state) if state.user_text else None
    reads = await calls_for_links(model, request.tools, state)
    if reads and (candidate is None or candidate.missing):
        return Reply(tool_calls=reads, draft=state.draft)
    if candidate is None:
        # With results to report, a free reply could claim that a call which never ran has worked.
        reply = replies.report if state.unreported else replies.chat
        return replace(await reply(model, request, state), draft=state.draft)

    arguments, problems, missing = {}, [], []
    for field in candidate.fields:
        value = (candidate.known | candidate.given).get(field.name)
        errors = [] if value is None else violations(field.schema, value)
        problems += [error["message"] for error in errors]
        if value is not None and not errors:
            arguments[field.name] = value
        elif field.required or errors:
            missing.append(field)
    draft = Draft(candidate.tool.name, arguments, [field.name for field in missing])
    if missing:
        wanted = [field for field in missing if field.name not in candidate.from_row[1:]] or missing
        return replace(await replies.ask_for(model, request, wanted, problems), draft=draft)
    call = ToolCall(new_call_id(), draft.tool, dict(arguments))
    return Reply(tool_calls=[*reads, call], draft=draft)
