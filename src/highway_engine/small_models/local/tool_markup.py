"""Writes tools, calls and results in the tags that small models are trained on.

Only a local model that is not guided needs this.
"""

from highway_engine.core.values import JsonObject
from highway_engine.llm.schemas import compact

_HOW_TO_CALL = (
    "You have access to the following tools:\n<tools>{}</tools>\n\n"
    "To call one, write nothing but:\n"
    '<tool_call>[{{"name": "tool_name", "arguments": {{"argument": "value"}}}}]</tool_call>\n'
    "If no tool fits, or a required argument is missing, answer the user in plain words."
)


def with_tool_markup(messages: list[JsonObject], tools: list[JsonObject]) -> list[dict[str, str]]:
    chat = [_as_text(message) for message in messages]
    if tools:
        system = chat.pop(0)["content"] if chat[0]["role"] == "system" else ""
        content = f"{system}\n\n{_HOW_TO_CALL.format(compact(tools))}".strip()
        chat.insert(0, {"role": "system", "content": content})
    return chat


def _as_text(message: JsonObject) -> dict[str, str]:
    if message["role"] == "tool":
        return {"role": "user", "content": f"<tool_response>{message['content']}</tool_response>"}
    calls = [call["function"] for call in message.get("tool_calls", ())]
    markup = f"<tool_call>{compact(calls)}</tool_call>" if calls else ""
    return {"role": message["role"], "content": message["content"] + markup}
