"""The model chooses: a tool for a message, or an item of a list."""

from collections.abc import Sequence

from highway_engine.llm.guided.prompts import decide, prompt
from highway_engine.llm.messages import ToolSchema
from highway_engine.llm.request import Ask

_CHAT = "Chat"
_SMALL_TALK = ["Hello!", "Great, thanks a lot", "Who invented the telephone?", "No, not now"]

_NONE = "none"
_ITEM_TASK = "Say which of the items the user's message means, or none if it does not say."
_ITEM_EXAMPLES = [
    (f"Items: {items}\nMessage: {message}", f'{{"item": "{item}"}}')
    for items, message, item in [
        ("first, second, last, cheapest, most expensive", "number 2 please", "second"),
        ("eyes, teeth, skin", "Can I see a doctor?", _NONE),
        ("first, second, third, last, earliest, latest", "as soon as possible", "earliest"),
        ("eyes, teeth, skin", "I have a rash on my arm", "skin"),
        ("first, second, last, cheapest, most expensive", "whichever costs less", "cheapest"),
        ("first, second, third, last, highest score", "hmm, maybe not", _NONE),
        ("first, second, third, last, highest score", "I'll have the 3rd one", "third"),
    ]
]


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


async def choose_item(ask: Ask, items: list[str], message: str) -> str | None:
    messages = prompt(_ITEM_TASK, _ITEM_EXAMPLES, f"Items: {', '.join(items)}\nMessage: {message}")
    item: str = (await decide(ask, messages, {"item": {"enum": [*items, _NONE]}}))["item"]
    return item if item in items else None


def _answer(name: str) -> str:
    return f'{{"tool": "{name}"}}'
