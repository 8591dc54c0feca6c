"""The three wire formats as the scripted model server reads and writes them."""

import json
import uuid

from highway_engine.testing.model_server import words_of


def neutral_messages(body):
    messages = [{"role": "system", "content": _text(body["system"])}] if "system" in body else []
    for message in body["messages"]:
        if message["role"] == "tool":
            messages.append(message | {"content": _text(message["content"])})
        elif isinstance(message.get("content"), list):
            messages += _from_blocks(message["role"], message["content"])
        elif calls := message.get("tool_calls"):
            calls = [_from_function(call) for call in calls]
            messages.append({"content": "", **message, "tool_calls": calls})
        else:
            messages.append(message)
    return messages


def _text(content):
    return (
        content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    )


def _from_function(call):
    arguments = call["function"]["arguments"]
    arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    return {"id": call["id"], "name": call["function"]["name"], "arguments": arguments}


def _from_blocks(role, blocks):
    if role == "user":
        return [
            {"role": "user", "content": block["text"]}
            if block["type"] == "text"
            else {
                "role": "tool",
                "content": _text(block["content"]),
                "tool_call_id": block["tool_use_id"],
            }
            for block in blocks
            if block["type"] in ("text", "tool_result")
        ]
    message = {"role": role, "content": "".join(block.get("text", "") for block in blocks)}
    calls = [
        {"id": block["id"], "name": block["name"], "arguments": block["input"]}
        for block in blocks
        if block["type"] == "tool_use"
    ]
    return [message | {"tool_calls": calls} if calls else message]


def _identity(say, call):
    return {} if say.no_ids else {"id": call.id or f"call_{uuid.uuid4().hex[:8]}"}


def _fragments(call):
    text = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
    return [text[: len(text) // 2], text[len(text) // 2 :]]


class Ollama:
    name, content_type = "ollama", "application/x-ndjson"

    def frame(self, chunk):
        return json.dumps(chunk, ensure_ascii=False) + "\n"

    def error(self, message):
        return {"error": message}

    def opening(self, say, usage):
        return [self._chunk(thinking=token) for token in words_of(say.thinking)]

    def token(self, text):
        return self._chunk(content=text)

    def closing(self, say, usage):
        for position, call in enumerate(say.calls):
            index = 0 if say.same_index else position
            function = {"index": index, "name": call.name, "arguments": call.arguments}
            yield self._chunk(tool_calls=[{**_identity(say, call), "function": function}])
        yield self._chunk() | {
            "done": True,
            "done_reason": "length" if say.truncated else "stop",
            "prompt_eval_count": usage[0],
            "eval_count": usage[1],
        }

    def _chunk(self, **message):
        return {"message": {"role": "assistant", "content": "", **message}, "done": False}


class OpenAI:
    name, content_type = "openai", "text/event-stream"

    def frame(self, chunk):
        return f"data: {chunk if chunk == '[DONE]' else json.dumps(chunk, ensure_ascii=False)}\n\n"

    def error(self, message):
        return {"error": {"message": message, "type": "error"}}

    def opening(self, say, usage):
        thoughts = [self._chunk(reasoning=token) for token in words_of(say.thinking)]
        return [self._chunk(role="assistant", content=None), *thoughts]

    def token(self, text):
        return self._chunk(content=text)

    def closing(self, say, usage):
        for position, call in enumerate(say.calls):
            index = {"index": 0 if say.same_index else position}
            head = {**index, **_identity(say, call), "type": "function"}
            yield self._chunk(tool_calls=[{**head, "function": {"name": call.name}}])
            for fragment in _fragments(call):
                yield self._chunk(tool_calls=[{**index, "function": {"arguments": fragment}}])
        yield self._chunk("length" if say.truncated else "tool_calls" if say.calls else "stop")
        yield {"choices": [], "usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}}
        yield "[DONE]"

    def _chunk(self, finish_reason=None, **delta):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


class Anthropic:
    name, content_type = "anthropic", "text/event-stream"

    def frame(self, chunk):
        return f"event: {chunk['type']}\ndata: {json.dumps(chunk, ensure_ascii=False)}\n\n"

    def error(self, message):
        return {"type": "error", "error": {"type": "api_error", "message": message}}

    def opening(self, say, usage):
        message = {"id": "msg_1", "role": "assistant", "model": "scripted", "content": []}
        counts = {"input_tokens": usage[0], "output_tokens": 1}
        yield {"type": "message_start", "message": message | {"usage": counts}}
        yield {"type": "ping"}
        if say.thinking:
            yield self._start(0, type="thinking", thinking="", signature="")
            for token in words_of(say.thinking):
                yield self._delta(0, type="thinking_delta", thinking=token)
            yield self._delta(0, type="signature_delta", signature=say.signature)
            yield {"type": "content_block_stop", "index": 0}
        yield self._start(1, type="text", text="")

    def token(self, text):
        return self._delta(1, type="text_delta", text=text)

    def closing(self, say, usage):
        yield {"type": "content_block_stop", "index": 1}
        for position, call in enumerate(say.calls, 2):
            index = 2 if say.same_index else position
            yield self._start(
                index, type="tool_use", name=call.name, input={}, **_identity(say, call)
            )
            for fragment in _fragments(call):
                yield self._delta(index, type="input_json_delta", partial_json=fragment)
            yield {"type": "content_block_stop", "index": index}
        reason = "max_tokens" if say.truncated else "tool_use" if say.calls else "end_turn"
        counts = {"output_tokens": usage[1]}
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": counts}
        yield {"type": "message_stop"}

    def _start(self, index, **block):
        return {"type": "content_block_start", "index": index, "content_block": block}

    def _delta(self, index, **delta):
        return {"type": "content_block_delta", "index": index, "delta": delta}


FORMATS = {"/api/chat": Ollama(), "/v1/chat/completions": OpenAI(), "/v1/messages": Anthropic()}
