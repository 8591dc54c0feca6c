"""The rules by which hosted services refuse a conversation."""

import json
import re
from hashlib import sha256
from itertools import pairwise


def bound_thought(request):
    """The fields of a Say whose thinking is signed with all that came before it."""
    return {"thinking": "Hm.", "signature": _signature(request.body, request.body["messages"])}


def complaint(request):
    body, turns = request.body, request.body["messages"]
    roles = [turn["role"] for turn in turns if turn["role"] != "system"]
    if roles[0] != "user" or roles[-1] == "assistant":
        return "a conversation must begin and end on the user's side"
    if any(a == b != "tool" for a, b in pairwise(roles)):
        return "roles must alternate"
    for call in (call for message in request.messages for call in message.get("tool_calls", ())):
        if not re.fullmatch(r"[\w-]{1,40} [\w-]{1,64}", f"{call['id']} {call['name']}", re.ASCII):
            return f"the id or name of {call} does not match its pattern"
    for index, turn in enumerate(turns if request.wire == "anthropic" else ()):
        for block in turn["content"]:
            if block["type"] == "text" and not block["text"].strip():
                return "text must not be blank"
            if block["type"] == "thinking" and block["signature"] != _signature(
                body, turns[:index]
            ):
                return "the conversation before this block has changed"
    return None


def _signature(body, before):
    prefix = [body["model"], body.get("system"), body.get("tools"), before]
    return sha256(json.dumps(prefix).encode()).hexdigest()
