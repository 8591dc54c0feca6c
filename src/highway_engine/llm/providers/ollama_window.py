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

_TIMEOUT = 10
_REMEMBERED_SECONDS = 300
_MAX_REMEMBERED = 1000
_CONTEXT_LENGTH = r"[^.]+\.context_length"  # after the name of the architecture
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


class SizedModel(WrapperModel):
    """An Ollama model for which nobody has set `context_tokens`."""

    def __init__(self, wrapped: HttpModel, windows: OllamaWindows) -> None:
        super().__init__(wrapped)
        self._http, self._windows = wrapped, windows

    async def window(self) -> int:
        return await self._windows.of(self._http)

    async def generate(self, request: ModelRequest) -> Reply:
        self._http.endpoint = replace(self._http.endpoint, context_tokens=await self.window())
        return await self._http.generate(request)


def _window_in(shown: Json) -> int:
    """The Modelfile's `num_ctx`, or else what the model was trained for, within reason."""
    facts = shown.get("model_info") if isinstance(shown, dict) else None
    lengths = (n for key, n in dict(facts or {}).items() if re.fullmatch(_CONTEXT_LENGTH, key))
    trained = next(lengths, None)
    if not (isinstance(trained, int) and trained > 0):
        return UNKNOWN_WINDOW
    chosen = _NUM_CTX.search(str(shown.get("parameters", "")))
    return min(trained, (int(chosen[1]) if chosen else 0) or _LARGEST_WINDOW)
