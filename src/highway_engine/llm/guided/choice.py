"""The model says which tool the user's message calls for."""

from collections.abc import Sequence

from highway_engine.llm.guided.prompts import decide, prompt
from highway_engine.llm.messages import ToolSchema
from highway_engine.llm.request import Ask

_CHAT = "Chat"
_SMALL_TALK = ["Hello!", "Great, thanks a lot", "Who invented the telephone?", "No, not now"]


async def choose_tool(
    ask: Ask,
    tools: Sequence[ToolSchema],
    message: str,
    before: tuple[str, str] | None = None,
    *,
    may_chat: bool = True,
) -> ToolSchema | None:
    """`before` is the request under way and its tool, so that "and in May?" can follow on."""
    listing = "\n".join(f"{tool.name}: {tool.description}" for tool in tools)
    task = (
        f"Choose the tool that the user's message needs.\n{listing}\n"
        f"{_CHAT}: Greetings, thanks, goodbyes and anything that no other tool is for."
    )
    examples = []
    for position in range(max(len(tools), len(_SMALL_TALK))):
        examples += [(text, _answer(_CHAT)) for text in _SMALL_TALK[position : position + 1]]
        examples += [(t.description, _answer(t.name)) for t in tools[position : position + 1]]
    examples += [(before[0], _answer(before[1]))] if before else []
    names = [tool.name for tool in tools] + [_CHAT] * may_chat
    decision = await decide(ask, prompt(task, examples, message), {"tool": {"enum": names}})
    return next((tool for tool in tools if tool.name == decision["tool"]), None)


def _answer(name: str) -> str:
    return f'{{"tool": "{name}"}}'
