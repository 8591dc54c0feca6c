"""Which server a provider's calls go to, and which key may be sent there."""

import ssl
from functools import cached_property, partial
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpx2

from highway_engine.llm.gateway import RoutedModel
from highway_engine.llm.providers import anthropic, ollama, openai
from highway_engine.llm.providers.endpoint import Endpoint
from highway_engine.llm.providers.http import HttpModel, Transport, WireFormat
from highway_engine.outbound import GuardedTransport, OperatorsTransport
from highway_engine.settings import Settings

_THIS_HOST = ("localhost", "127.0.0.1", "0.0.0.0", "::1")


class _ProxiedTransport(httpx2.AsyncClient):
    """A client used as a transport, since only a client knows the proxy for a URL."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self.send(request, stream=True)


class HttpProvider:
    def __init__(self, name: str, settings: Settings) -> None:
        self._name, self._settings = name, settings
        own_formats: dict[str, WireFormat] = {"ollama": ollama, "anthropic": anthropic}
        self._wire = own_formats.get(name, openai)

    def route(
        self, name: str, base_url: str | None, api_key: str | None, context_tokens: int | None
    ) -> RoutedModel:
        """The operator's key goes only to a URL that the operator has set or mapped."""
        settings = self._settings.models
        own, redirects = settings.providers[self._name], settings.base_url_map
        window = context_tokens or self._wire.DEFAULT_CONTEXT_TOKENS
        url = (base_url or own.url).rstrip("/")
        if url == own.url or url in redirects:
            key = (api_key or own.key or "").strip() or None
            endpoint = Endpoint(self._name, name, redirects.get(url, url), key, window)
        else:
            endpoint = Endpoint(self._name, name, url, api_key, window, tenant_chosen=True)
        model = HttpModel(endpoint, self._wire, partial(self._connect, endpoint), settings.timeout)
        return RoutedModel(model, endpoint.url, window)

    async def _connect(self, endpoint: Endpoint) -> Transport:
        """A connection per request: it costs little beside inference, and reused ones go stale."""
        if endpoint.tenant_chosen:
            return GuardedTransport(self._settings.tools.allowed_hosts)
        if urlsplit(endpoint.url).hostname not in _THIS_HOST and getproxies():
            return _ProxiedTransport(verify=self._tls)
        return OperatorsTransport()

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx2.create_ssl_context()
