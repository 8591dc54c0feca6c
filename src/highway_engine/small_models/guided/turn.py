"""One guided reply: the calls that a message needs, or else a question or an answer."""

from datetime import datetime

from msgspec.structs import replace

from highway_engine.llm import Model, ModelRequest, Reply, ToolCall
from highway_engine.llm.tool_calls import new_call_id
from highway_engine.small_models.guided.choice import choose
from highway_engine.small_models.guided.grounding import Grounding
from highway_engine.small_models.guided.language import Language
from highway_engine.small_models.guided.proposal import DECLINE, offered_with, prompt_for
from highway_engine.small_models.guided.replies import Replies
from highway_engine.small_models.guided.state import DialogueState


async def guide(model: Model, request: ModelRequest, now: datetime) -> Reply:
    state = DialogueState(request.messages, now)
    tools = offered_with(request.tools)
    prompt = prompt_for(state.parsed, tools)
    language = Language(model, state.user_texts)
    replies = Replies(model, request, state, prompt, language)
    if not state.latest:
        return replace(await replies.report(), draft=state.draft)

    grounding = Grounding(model, state, language, request.grounding)
    chosen = await choose(model, prompt, tools, state, grounding)
    wanted = [each for each in chosen if each.is_call]
    drafts = [each.draft for each in wanted if not each.draft.missing]
    if drafts := [draft for index, draft in enumerate(drafts) if draft not in drafts[:index]]:
        calls = [ToolCall(new_call_id(), draft.tool, dict(draft.arguments)) for draft in drafts]
        unfinished = (each.draft for each in wanted if each.draft.missing)
        return Reply(tool_calls=calls, draft=next(unfinished, drafts[-1]))
    if wanted:
        tool, draft, problems = wanted[0]
        return replace(await replies.ask_for(tool, draft.missing, problems), draft=draft)
    if any(not outcome.was_dropped for outcome in state.unreported):
        reply = await replies.report()
    else:
        reply = await (replies.decline() if chosen[0].tool is DECLINE else replies.chat())
    return replace(reply, draft=state.draft)
