"""`tools.llm.call`."""

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, JsonObject
from highway_engine.llm import call_llm, parse_messages, parse_tool_choice, parse_tools

_AGENTIC_PROMPT = (
    "You are one step of an automated workflow, and a program reads your answer. "
    "Do the task without asking questions, and give only its result."
)


async def call_model(
    provider: str | None = None,
    model: str | None = None,
    prompt: str | None = None,
    system_prompt: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    use_agentic_prompt: bool = False,
    messages: Json = None,
    tools: Json = None,
    tool_choice: Json = None,
    output_schema: JsonObject | None = None,
) -> JsonObject:
    """Ask a language model."""
    if not (prompt or messages):
        raise InvalidInput("tools.llm.call needs a `prompt` or `messages`.")
    reply = await call_llm(
        prompt,
        messages=parse_messages(messages or []),
        system=system_prompt or (_AGENTIC_PROMPT if use_agentic_prompt else None),
        tools=parse_tools(tools or []),
        tool_choice=parse_tool_choice(tool_choice),
        provider=provider,
        model=model,
        base_url=base_url,
        api_key=api_key,
        temperature=temperature,
        max_tokens=max_tokens,
        output_schema=output_schema,
    )
    read, written = reply.usage.input_tokens, reply.usage.output_tokens
    answered_by, _, name = reply.model.partition("/")
    return {
        "response": reply.text,
        "tool_calls": [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
            for call in reply.tool_calls
        ],
        "message": msgspec.to_builtins(reply.message),
        "provider": answered_by,
        "model": name,
        "usage": {"input_tokens": read, "output_tokens": written, "total_tokens": read + written},
        "truncated": reply.truncated,
    } | ({} if output_schema is None else {"output": reply.output})
