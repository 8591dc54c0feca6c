"""One module per wire format. They translate, and do no I/O."""

from collections.abc import Callable, Set
from typing import Protocol

from highway_engine.core.values import JsonObject
from highway_engine.llm.endpoints import Endpoint
from highway_engine.llm.model import ModelRequest
from highway_engine.llm.providers import anthropic, ollama, openai
from highway_engine.llm.request import PartialReply


class ChunkReader(Protocol):
    def read(self, chunk: JsonObject) -> None: ...


class Wire(Protocol):
    PATH: str

    @property
    def Reader(self) -> Callable[[PartialReply], ChunkReader]: ...

    def headers(self, endpoint: Endpoint) -> dict[str, str]: ...

    def body(self, endpoint: Endpoint, request: ModelRequest, refused: Set[str]) -> JsonObject: ...


WIRES: dict[str, Wire] = {"ollama": ollama, "openai": openai, "anthropic": anthropic}
