"""Picks a model for `hwe demo` and `hwe eval`, where none may be configured, and loads it."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import httpx2

from highway_engine.core.errors import EngineError
from highway_engine.llm import Model, ModelGateway, ModelRequest
from highway_engine.settings.models import BUILT_IN_MODEL
from highway_engine.small_models.guided import grounding, replies
from highway_engine.small_models.local.process import to_stderr
from highway_engine.small_models.local.provider import LocalProvider

_PROMPTS = [replies.ASK, grounding.SECOND_OPINION]


@contextmanager
def ready_model(gateway: ModelGateway, report: Callable[[str], None] = to_stderr) -> Iterator[str]:
    """Yield the name in `HWE_MODEL`, or else a running Ollama's chat model, or the built-in one.

    A local model is downloaded and loaded first, and kept until the block ends.
    """
    settings = gateway.settings
    wanted = settings.default or _ollama_model(settings.providers["ollama"].url) or BUILT_IN_MODEL
    name = gateway.route(wanted).model.name
    provider, _, source = name.partition("/")
    stop = threading.Event()
    with closing(LocalProvider(settings)) as local:
        try:
            if provider == "local":
                asyncio.run(local.load(source, report))
                warming = _warm_up(local.route(source, None, None, None).model, stop)
                threading.Thread(target=asyncio.run, args=(warming,), daemon=True).start()
            yield name
        finally:
            stop.set()


async def _warm_up(model: Model, stop: threading.Event) -> None:
    """Have the model cache the prompts of guidance."""
    with suppress(EngineError):
        for prompt in _PROMPTS:
            if not stop.is_set():
                await model.generate(ModelRequest(prompt.messages("Hello"), max_tokens=2))


def _ollama_model(url: str) -> str | None:
    """The newest chat model that calls tools itself, or else the newest chat model."""
    try:
        with httpx2.Client(base_url=url, timeout=3, trust_env=False) as ollama:
            names = [model["name"] for model in ollama.get("/api/tags").json()["models"]]
            capabilities = {name: _capabilities(ollama, name) for name in names}
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, KeyError, TypeError):
        return None
    chat_models = [name for name in names if "completion" in capabilities[name]]
    best = max(chat_models, key=lambda name: "tools" in capabilities[name], default=None)
    return best and f"ollama/{best}"


def _capabilities(ollama: httpx2.Client, name: str) -> list[str]:
    shown = ollama.post("/api/show", json={"model": name})
    capabilities: list[str] = shown.json().get("capabilities", []) if shown.is_success else []
    return capabilities
