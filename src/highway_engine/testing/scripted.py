"""A model for the tests of an agent."""

import os
from typing import Self
from unittest.mock import patch

from highway_engine.agents.model import SUMMARISE
from highway_engine.testing.model_server import (
    Answer,
    Fail,
    ModelRequest,
    ModelServer,
    Responder,
    Say,
)

_ROOMY_CONTEXT = "1000000"


class ScriptedModel(ModelServer):
    """While it is entered, it gives these answers to this process's model calls, in order.

    with ScriptedModel(Call("refund", {"order_id": "A17"}), "Done."), LocalEngine() as engine:
        ...

    It writes the engine's summaries by itself, so that a script need not foresee them.
    """

    def __init__(self, *answers: Answer | Responder) -> None:
        super().__init__()
        self.script(*answers)
        self.requests: list[ModelRequest] = []
        """What the model was asked, oldest first."""
        self._settings = patch.dict(os.environ, self.env())

    def __enter__(self) -> Self:
        self._settings.start()
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._settings.stop()

    def env(self) -> dict[str, str]:
        return super().env() | {"HWE_CONTEXT_TOKENS": _ROOMY_CONTEXT}

    def answer(self, request: ModelRequest) -> Say | Fail:
        if request.messages[0]["content"].startswith(SUMMARISE):
            return Say("A scripted summary.")
        self.requests.append(request)
        return super().answer(request)
