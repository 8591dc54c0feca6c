"""Decides which model a call goes to, and queues the calls to each server."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from datetime import datetime
from typing import Protocol, TypeAlias
from weakref import WeakValueDictionary

import msgspec

from highway_engine.core.quota import Quota
from highway_engine.core.steps import find_step
from highway_engine.llm.errors import ModelError
from highway_engine.llm.model import Model
from highway_engine.llm.slots import Slots
from highway_engine.settings.models import BUILT_IN_MODEL, ModelSettings
from highway_engine.settings.providers import PROVIDERS_IN_BRIEF

_DEFAULT_CONCURRENCY = 2000
_OLLAMA_CONCURRENCY = 256  # it answers a few at once, and refuses a queue of more than 512
_LOOPBACK = re.compile(r"\w+://(localhost|127\.[\d.]+|\[::1\])([:/]|$)")


class RoutedModel(msgspec.Struct, frozen=True):
    """The model for one call, and what the engine must know in order to call it."""

    model: Model
    server: str
    """Calls to the same server share its slots."""
    context_tokens: int
    concurrency: int | None = None
    """The server's own limit on calls at once. It overrides `HWE_MODEL_CONCURRENCY`."""
    supports_tools: bool = True
    ask_window: Callable[[], Awaitable[int]] | None = None
    """Asks the server for the window, which then takes the place of `context_tokens`."""


class Provider(Protocol):
    """Makes the models whose names begin with one `PROVIDER/`."""

    def route(
        self, name: str, base_url: str | None, api_key: str | None, context_tokens: int | None
    ) -> RoutedModel:
        """`base_url` and `api_key` come from a workflow, so they may be a tenant's."""


ToolCalling: TypeAlias = Callable[[RoutedModel, bool | None, datetime], Model]
"""Wraps a route's model so that it calls tools reliably, given `guided` and the user's time."""


class ModelGateway:
    """An engine's access to models. `highway_engine.models.open_gateway` puts one together.

    `model`, if given, is asked first in every call, whichever model the call names. `overrides`
    is a list that its owner changes: while it has gateways, the last takes this one's calls.
    """

    def __init__(
        self,
        settings: ModelSettings,
        providers: Mapping[str, Provider],
        tool_calling: ToolCalling,
        model: Model | None,
        overrides: Sequence["ModelGateway"],
    ) -> None:
        self.settings, self.tool_calling = settings, tool_calling
        self._providers, self._model, self._overrides = providers, model, overrides
        self._slots: WeakValueDictionary[Hashable, Slots] = WeakValueDictionary()

    def or_override(self) -> "ModelGateway":
        """The latest override, if any. One for this gateway's own model comes before the others."""
        own = (override for override in self._overrides if override._model is self._model)
        return next(own, self._overrides[-1]) if self._overrides else self

    def route(
        self,
        model: str | None = None,
        provider: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        context_tokens: int | None = None,
        *,
        is_fallback: bool = False,
    ) -> RoutedModel:
        """Where a call goes: to the given model, or by name after `HWE_MODEL_MAP`."""
        given = self._model
        if given is not None and (not is_fallback or getattr(given, "replaces_fallbacks", False)):
            return RoutedModel(given, given.name, context_tokens or given.context_tokens)
        provider, name = self._split(model, provider)
        renames = self.settings.model_map
        if target := renames.get(f"{provider}/{name}") or renames.get(name) or renames.get("*"):
            if self.settings.names_provider(target):  # the operator chose the server too
                base_url = api_key = None
                provider, name = self._split(target, None)
            else:
                name = target
        context_tokens = context_tokens or self.settings.context_tokens
        return self._providers[provider].route(name, base_url, api_key, context_tokens)

    def slots(self, route: RoutedModel) -> Slots:
        """Calls beyond a server's limit wait here, before their time-out starts.

        The operator's limit holds for the installation. Any other holds for this process.
        """
        limits, provider = self.settings.concurrency, route.model.name.partition("/")[0]
        limit, step = limits.get(provider) or limits.get(""), find_step()
        loop, shared = asyncio.get_running_loop(), None  # a thread may run a loop of its own
        if step and step.loop is loop and limit and not route.concurrency:
            shared = step.services.model_quota(_name_everywhere(route.server), limit)
        key = id(shared) if shared else (loop, route.server)  # a quota would keep its slots alive
        if (slots := self._slots.get(key)) is None:
            default = _OLLAMA_CONCURRENCY if provider == "ollama" else _DEFAULT_CONCURRENCY
            own = Quota(route.concurrency or limit or default)
            slots = self._slots[key] = Slots(shared or own)
        return slots

    def _split(self, model: str | None, provider: str | None) -> tuple[str, str]:
        """The provider and the model's own name. The default model supplies what is missing."""
        if provider and provider not in self._providers:
            raise ModelError(f"There is no provider '{provider}': {PROVIDERS_IN_BRIEF}.")
        if provider and model:
            return provider, model.removeprefix(f"{provider}/")
        prefix, _, name = (model or "").partition("/")
        if self.settings.names_provider(model or ""):
            return prefix, name

        default = self.settings.default
        prefix, _, name = (default or "").partition("/")
        if prefix not in self._providers or not name:
            problem = f"HWE_MODEL is '{default}'" if default else "No default model is configured"
            raise ModelError(
                f"{problem}. Set HWE_MODEL on the server to PROVIDER/NAME, such as ollama/"
                f"qwen2.5:14b or {BUILT_IN_MODEL}, or name a provider and model in the workflow."
            )
        if provider and provider != prefix:
            raise ModelError(f"Name a model for provider '{provider}': the default is {default}.")
        return prefix, model or name


def _name_everywhere(server: str) -> str:
    """`localhost` is another server on each machine."""
    return f"{server} on {socket.gethostname()}" if _LOOPBACK.match(server) else server
