"""Sends the signed parts of earlier replies back only where they are still valid.

A model rejects the parts that another model signed. Anthropic also rejects its own once anything
before them has changed, as happens with a summary, a clipped result, a new date or a deploy.
"""

from hashlib import sha256

import msgspec
from msgspec.structs import replace

from highway_engine.llm.messages import ChatMessage, Reply
from highway_engine.llm.model import ModelRequest
from highway_engine.llm.providers.endpoint import Endpoint


class _Context:
    """A digest of the server and model and, for Anthropic, of everything sent to it so far."""

    def __init__(self, endpoint: Endpoint, request: ModelRequest) -> None:
        self._digest = sha256(f"{endpoint.url} {endpoint.model}".encode())
        self._binds_prefix = endpoint.provider == "anthropic"
        self.extend(request.tools)

    def __str__(self) -> str:
        return self._digest.hexdigest()[:16]

    def extend(self, sent: object) -> None:
        if self._binds_prefix:
            self._digest.update(msgspec.json.encode(sent))


def without_stale_parts(endpoint: Endpoint, request: ModelRequest) -> ModelRequest:
    if not any(message.signed for message in request.messages):
        return request
    context = _Context(endpoint, request)
    messages: list[ChatMessage] = []
    for message in request.messages:
        if message.signed and message.signed[0].context != str(context):
            message = replace(message, signed=[])
        messages.append(message)
        context.extend(message)
    return replace(request, messages=messages)


def with_context(endpoint: Endpoint, request: ModelRequest, reply: Reply) -> Reply:
    if not reply.signed:
        return reply
    context = _Context(endpoint, request)
    for message in request.messages:
        context.extend(message)
    return replace(reply, signed=[replace(part, context=str(context)) for part in reply.signed])
