"""Sizes the context window of an Ollama model, by asking the server about the model."""

import re
import time

from msgspec.structs import replace

from highway_engine.core.values import Json, decode
from highway_engine.llm.errors import ModelError, ModelUnavailable
from highway_engine.llm.messages import Reply
from highway_engine.llm.model import ModelRequest, WrapperModel
from highway_engine.llm.providers.http import HttpModel

UNKNOWN_WINDOW = 8192
# Ollama takes memory for the whole window as it loads a model: gigabytes for 128,000 tokens.
_LARGEST_WINDOW = 32_768
_WINDOW_BYTES = 3 * 2**30
_WINDOW_STEP = 4096

_TIMEOUT = 10
_REMEMBERED_SECONDS = 300
_SHRUNK_SECONDS = 3600
_MAX_REMEMBERED = 1000
_NO_MEMORY = re.compile("memory|alloc", re.I)
_NUM_CTX = re.compile(r"^num_ctx\s+(\d+)", re.M)


class OllamaWindows:
    """Remembers the answers, since a window that changes makes Ollama load the model again."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], tuple[int, float]] = {}

    async def of(self, model: HttpModel) -> int:
        key = model.endpoint.url, model.endpoint.model
        # Until the server answers, guess high: too small a window would cut conversations short.
        window, expiry = self._known.get(key, (_LARGEST_WINDOW, 0))
        if time.monotonic() < expiry:
            return window
        try:
            async with model.post("/api/show", {"model": key[1]}, {}, _TIMEOUT) as response:
                window = _window_in(decode(await response.aread()))
        except ModelUnavailable:
            return window
        except (ModelError, TypeError, ValueError):
            window = UNKNOWN_WINDOW
        if len(self._known) >= _MAX_REMEMBERED:
            self._known.clear()
        self._known[key] = window, time.monotonic() + _REMEMBERED_SECONDS
        return window

    def shrink(self, model: HttpModel) -> None:
        key = model.endpoint.url, model.endpoint.model
        self._known[key] = UNKNOWN_WINDOW, time.monotonic() + _SHRUNK_SECONDS


class SizedModel(WrapperModel):
    """An Ollama model for which nobody has set `context_tokens`."""

    def __init__(self, wrapped: HttpModel, windows: OllamaWindows) -> None:
        super().__init__(wrapped)
        self._http, self._windows = wrapped, windows

    async def window(self) -> int:
        return await self._windows.of(self._http)

    async def generate(self, request: ModelRequest) -> Reply:
        window = await self.window()
        self._http.endpoint = replace(self._http.endpoint, context_tokens=window)
        try:
            return await self._http.generate(request)
        except ModelUnavailable as error:
            # With `extra_body`, the caller may have asked for a window of its own.
            if window <= UNKNOWN_WINDOW or request.extra_body or not _NO_MEMORY.search(str(error)):
                raise
        self._windows.shrink(self._http)
        request.on_discard()
        return await self.generate(request)


def _window_in(shown: Json) -> int:
    """The Modelfile's `num_ctx`, or else what the model was trained for, within reason."""
    given = shown.get("model_info") if isinstance(shown, dict) else None
    facts = {  # each key begins with the name of the architecture
        key.partition(".")[2]: number
        for key, number in dict(given or {}).items()
        if isinstance(number, int) and number > 0
    }
    if "context_length" not in facts:
        return UNKNOWN_WINDOW
    chosen = _NUM_CTX.search(str(shown.get("parameters", "")))
    return min(facts["context_length"], (int(chosen[1]) if chosen else 0) or _affordable(facts))


def _affordable(facts: dict[str, int]) -> int:
    """For each token, every head of every layer keeps a key and a value, in 2-byte numbers."""
    try:
        width = facts.get("attention.key_length") or max(
            facts["embedding_length"] // facts["attention.head_count"], 1
        )
        token_bytes = facts["block_count"] * facts["attention.head_count_kv"] * width * 2 * 2
    except KeyError:
        return _LARGEST_WINDOW
    tokens = _WINDOW_BYTES // token_bytes // _WINDOW_STEP * _WINDOW_STEP
    return min(max(tokens, UNKNOWN_WINDOW), _LARGEST_WINDOW)
