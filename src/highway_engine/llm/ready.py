"""Picks a model for a machine where none may be configured, and has it ready."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import httpx2

from highway_engine.core.errors import EngineError
from highway_engine.llm.call import call_llm
from highway_engine.llm.endpoints import BUILT_IN_MODEL, resolve, server_url
from highway_engine.llm.guided import PROMPTS
from highway_engine.llm.local.process import release_models, running_model, to_stderr


@contextmanager
def ready_model(report: Callable[[str], None] = to_stderr) -> Iterator[str]:
    """Yield `HWE_MODEL`, else a running Ollama's chat model, else the built-in one.

    A local model is downloaded and loaded first, and kept until the block ends.
    """
    endpoint = resolve(None if os.environ.get("HWE_MODEL") else _ollama_model() or BUILT_IN_MODEL)
    over = threading.Event()
    try:
        if endpoint.provider == "local":
            asyncio.run(running_model(endpoint.model, report))
            rehearsal = _rehearse(str(endpoint), over)
            threading.Thread(target=asyncio.run, args=(rehearsal,), daemon=True).start()
        yield str(endpoint)
    finally:
        over.set()
        release_models()


async def _rehearse(model: str, over: threading.Event) -> None:
    """Has the model read its guidance, which takes most of a minute, while the user settles in."""
    with suppress(EngineError):
        for prompt in PROMPTS:
            if not over.is_set():
                await call_llm(messages=prompt.messages("Hello"), model=model, max_tokens=2)


def _ollama_model() -> str | None:
    """The newest chat model, but one that calls tools itself if there is any."""
    try:
        with httpx2.Client(base_url=server_url("ollama"), timeout=3, trust_env=False) as ollama:
            names = [model["name"] for model in ollama.get("/api/tags").json()["models"]]
            abilities = {name: _abilities(ollama, name) for name in names}
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, KeyError, TypeError):
        return None
    chat_models = [name for name in names if "completion" in abilities[name]]
    best = max(chat_models, key=lambda name: "tools" in abilities[name], default=None)
    return best and f"ollama/{best}"


def _abilities(ollama: httpx2.Client, name: str) -> list[str]:
    shown = ollama.post("/api/show", json={"model": name})
    abilities: list[str] = shown.json().get("capabilities", []) if shown.is_success else []
    return abilities
