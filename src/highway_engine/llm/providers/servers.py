"""Which server a provider's calls go to, by which wire, and which key may be sent there."""

import asyncio
import threading
from functools import lru_cache, partial

from highway_engine.llm.errors import ModelError
from highway_engine.llm.gateway import RoutedModel
from highway_engine.llm.messages import Reply
from highway_engine.llm.model import Model, ModelRequest, WrapperModel
from highway_engine.llm.providers import ollama, openai
from highway_engine.llm.providers.connections import ModelTransport
from highway_engine.llm.providers.endpoint import Endpoint
from highway_engine.llm.providers.files import FileSendingModel, types_of_ollama, types_of_provider
from highway_engine.llm.providers.http import HttpModel
from highway_engine.llm.providers.ollama_window import UNKNOWN_WINDOW, OllamaWindows, SizedModel
from highway_engine.settings import AllowedHosts, Settings
from highway_engine.settings.providers import is_openai

_DEFAULT_WINDOW = 128_000
_KEPT_CLIENTS = 128

# These run a program on the worker, or spend a subscription that is signed in there.
_ONLY_IF_THE_OPERATOR_NAMES_THEM = ("claude-agent", "openai-codex", "openai-chatgpt")

_loading = threading.Lock()  # two threads that import one package can deadlock


class HttpProvider:
    def __init__(self, name: str, settings: Settings) -> None:
        self._name, self._settings = name, settings
        self._windows = OllamaWindows()
        self._hosted = lru_cache(_KEPT_CLIENTS)(_LazyHostedModel)

    def route(
        self, name: str, base_url: str | None, api_key: str | None, context_tokens: int | None
    ) -> RoutedModel:
        window = context_tokens or (UNKNOWN_WINDOW if self._name == "ollama" else _DEFAULT_WINDOW)
        endpoint = self._endpoint(name, base_url, api_key, window)
        guard = self._settings.tools.allowed_hosts if endpoint.tenant_chosen else None
        timeout = self._settings.models.timeout
        readable_types, ask_window = partial(types_of_provider, self._name), None
        model: Model
        if self._name == "ollama":
            model = http = HttpModel(endpoint, ollama, ModelTransport(guard), timeout)
            readable_types = partial(types_of_ollama, http)
            if not context_tokens:
                model = sized = SizedModel(http, self._windows)
                ask_window = sized.window
        elif self._name == "openai" and not is_openai(endpoint.url):
            chat = HttpModel(endpoint, openai, ModelTransport(guard), timeout)
            model = _ChatOrResponsesModel(chat, self._hosted(endpoint, guard, timeout))
        else:
            model = self._hosted(endpoint, guard, timeout)
        model = FileSendingModel(model, readable_types)
        return RoutedModel(model, endpoint.url or self._name, window, ask_window=ask_window)

    def _endpoint(
        self, name: str, base_url: str | None, api_key: str | None, window: int
    ) -> Endpoint:
        """The operator's key goes only to a URL that the operator has set or mapped."""
        settings = self._settings.models
        full_name = f"{self._name}/{name}"
        if (
            self._name in _ONLY_IF_THE_OPERATOR_NAMES_THEM
            and full_name not in settings.named_models
        ):
            raise ModelError(
                f"This server does not offer {full_name}. Its operator can name it in HWE_MODEL, "
                "HWE_FALLBACK_MODELS or HWE_MODEL_MAP."
            )
        own, redirects = settings.providers[self._name], settings.base_url_map
        url = (base_url or own.url).rstrip("/")
        if url == own.url or url in redirects:
            key = (api_key or own.key or "").strip() or None
            return Endpoint(self._name, name, redirects.get(url, url), key, window)
        return Endpoint(self._name, name, url, api_key, window, tenant_chosen=True)


class _LazyHostedModel:
    """Imports Pydantic AI at the first call, in a thread, since that takes a second."""

    def __init__(self, endpoint: Endpoint, guard: AllowedHosts | None, timeout: int) -> None:
        self.name, self.context_tokens = str(endpoint), endpoint.context_tokens
        self._arguments = endpoint, guard, timeout
        self._model: Model | None = None
        self.has_answered = False

    async def generate(self, request: ModelRequest) -> Reply:
        model = self._model or await asyncio.to_thread(self._load)
        reply = await model.generate(request)
        self.has_answered = True
        return reply

    def _load(self) -> Model:
        with _loading:
            from highway_engine.llm.providers.hosted.model import HostedModel

            self._model = self._model or HostedModel(*self._arguments)
            return self._model


class _ChatOrResponsesModel(WrapperModel):
    """Chat Completions, unless the server turns out to be a gateway to a model that refuses it."""

    def __init__(self, chat: HttpModel, responses: _LazyHostedModel) -> None:
        super().__init__(chat)
        self._responses = responses

    async def generate(self, request: ModelRequest) -> Reply:
        if self._responses.has_answered:
            return await self._responses.generate(request)
        try:
            return await self.wrapped.generate(request)
        except ModelError as error:
            if error.retryable or "v1/responses" not in str(error):
                raise
        return await self._responses.generate(request)
