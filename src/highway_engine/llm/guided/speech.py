from highway_engine.llm.messages import ChatMessage
from highway_engine.llm.schemas import compact


def as_plain_chat(messages):
    return [
        ChatMessage("user", f"Result of {m.name}: {m.content}")
        if m.role == "tool"
        else ChatMessage(m.role, m.content or compact(m.tool_calls))
        for m in messages
    ]
