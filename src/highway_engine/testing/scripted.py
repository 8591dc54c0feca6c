"""A model for the tests of an agent."""

import asyncio
import weakref
from contextlib import ExitStack
from typing import Self

import anyio.to_thread
import httpx2

from highway_engine.agents.model import SUMMARISE
from highway_engine.core.values import decode
from highway_engine.llm import ModelRequest, Reply
from highway_engine.llm.providers import ollama
from highway_engine.llm.providers.endpoint import Endpoint
from highway_engine.llm.providers.failures import http_error
from highway_engine.llm.providers.partial import PartialCall
from highway_engine.llm.providers.placeholders import with_files
from highway_engine.llm.schemas import compact
from highway_engine.models import override_models
from highway_engine.settings import Settings
from highway_engine.testing.model_server import (
    Answer,
    Fail,
    ModelServer,
    ReceivedRequest,
    Responder,
    Say,
    words_of,
)


class ScriptedModel(ModelServer):
    """While it is entered, it gives these answers to all of this process's model calls, in order.

    with ScriptedModel(Call("refund", {"order_id": "A17"}), "Done."), LocalEngine() as engine:
        ...

    It is also a `Model`, so `LocalEngine(model=ScriptedModel(...))` scripts only that engine.
    It writes the engine's summaries by itself, so that a script need not foresee them.
    """

    name = "ollama/scripted"
    context_tokens = 1_000_000
    replaces_fallbacks = True  # so that a scripted failure never leads to a real provider

    def __init__(self, *answers: Answer | Responder) -> None:
        super().__init__()
        weakref.finalize(self, self.socket.close)  # in case it is never entered
        self.script(*answers)
        self.requests: list[ReceivedRequest] = []
        """What the model was asked, oldest first."""
        self._override = ExitStack()

    def __enter__(self) -> Self:
        self._override.enter_context(override_models(Settings.from_environment(self.env()), self))
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        self._override.close()
        super().__exit__()

    def env(self) -> dict[str, str]:
        return super().env() | {"HWE_CONTEXT_TOKENS": str(self.context_tokens)}

    async def generate(self, request: ModelRequest) -> Reply:
        """The script sees the same request, and fails with the same errors, as over HTTP."""
        endpoint = Endpoint("ollama", "scripted", self.url, None, self.context_tokens)
        body = ollama.body(endpoint, request, frozenset())
        if any(message.attachments for message in request.messages):
            body = decode(await with_files(httpx2.Request("POST", self.url, json=body)).aread())
        answer = await anyio.to_thread.run_sync(  # a function in the script may block
            self.answer, ReceivedRequest(body, body["messages"]), abandon_on_cancel=True
        )
        if isinstance(answer, Fail):
            raise http_error(endpoint, answer.status, {}, compact({"error": answer.message}))
        for word in words_of(answer.text):
            await asyncio.sleep(answer.delay)
            request.on_delta("text", word)
        calls = [PartialCall(None, call.name, call.arguments) for call in answer.calls]
        return Reply(answer.text, tool_calls=[call.finish() for call in calls])

    def answer(self, request: ReceivedRequest) -> Say | Fail:
        if request.messages[0]["content"].startswith(SUMMARISE):
            return Say("A scripted summary.")
        if not request.is_probe:
            self.requests.append(request)
        return super().answer(request)
