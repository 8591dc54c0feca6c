"""Chat Completions, with what llama.cpp adds to it."""

from collections.abc import Set

from msgspec.structs import replace

from highway_engine.core.values import JsonObject
from highway_engine.llm import ModelRequest
from highway_engine.llm.providers import openai
from highway_engine.llm.providers.endpoint import Endpoint
from highway_engine.llm.schemas import compact

PATH, Reader = openai.PATH, openai.Reader
CONTEXT_TOKENS = 8192

_DEFAULT_MAX_TOKENS = 1024
# Every token costs the same, so JSON gets no indentation.
_JSON_STYLE = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "lenient": True,
}


def body(endpoint: Endpoint, request: ModelRequest, rejected: Set[str]) -> JsonObject:
    # llama.cpp would take `<|im_end|>` in a user's text for the end of the message.
    messages = [replace(m, content=m.content.replace("<|", "<\u200b|")) for m in request.messages]
    plain = replace(
        request,
        messages=messages,
        output_schema=None,
        thinking=bool(request.thinking) and not request.output_schema,
        temperature=request.temperature or 0,
        max_tokens=request.max_tokens or _DEFAULT_MAX_TOKENS,
    )
    sent = openai.body(endpoint, plain, rejected)
    if schema := request.output_schema:
        styled = compact(schema | {"x-guidance": _JSON_STYLE})
        sent["grammar"] = f"%llguidance {{}}\nstart: %json {styled}"
    return sent
