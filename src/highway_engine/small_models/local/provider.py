"""The models named `local/...`. Each is an HTTP model on the Unix socket of its own process."""

from collections.abc import Callable
from pathlib import Path

import httpx2

from highway_engine.llm import ModelError
from highway_engine.llm.gateway import RoutedModel
from highway_engine.llm.providers.connections import ModelTransport
from highway_engine.llm.providers.endpoint import Endpoint
from highway_engine.llm.providers.files import FileSendingModel, no_types
from highway_engine.llm.providers.http import HttpModel
from highway_engine.settings.models import BUILT_IN_MODEL, ModelSettings
from highway_engine.small_models.local import wire
from highway_engine.small_models.local.process import ModelLease, shutting_down, to_stderr

_URL = "http://localhost"


class _LocalEndpoint(Endpoint, frozen=True):
    @property
    def label(self) -> str:
        return "The local model"

    @property
    def remedy_if_unreachable(self) -> str:
        return "The next call starts it again."


class LocalProvider:
    """Starts a model's process at its first call, and keeps it running until `close`."""

    def __init__(self, settings: ModelSettings) -> None:
        self._timeout = settings.timeout
        self._leases: dict[str, ModelLease] = {}
        self._is_closed = False
        # A local name reads a file or downloads gigabytes, so a workflow cannot make one up.
        self._allowed = {BUILT_IN_MODEL, *settings.named_models}

    def route(
        self, name: str, base_url: str | None, api_key: str | None, context_tokens: int | None
    ) -> RoutedModel:
        if f"local/{name}" not in self._allowed:
            raise ModelError(
                f"This server does not run local/{name}. Its operator can name it in HWE_MODEL, "
                "HWE_FALLBACK_MODELS or HWE_MODEL_MAP."
            )
        window = min(context_tokens or wire.CONTEXT_TOKENS, wire.CONTEXT_TOKENS)
        endpoint = _LocalEndpoint("local", name, _URL, None, window)
        model = HttpModel(endpoint, wire, _SocketTransport(self, name), self._timeout)
        return RoutedModel(
            FileSendingModel(model, no_types), _URL, window, concurrency=1, supports_tools=False
        )

    async def load(self, name: str, report: Callable[[str], None] = to_stderr) -> Path:
        """Download and start the model if need be, and return the path of its socket."""
        if self._is_closed:
            raise shutting_down()
        if name not in self._leases:
            path = Path(name).expanduser()
            self._leases[name] = ModelLease(str(path.absolute()) if path.exists() else name)
        return await self._leases[name].wait_until_ready(report)

    def close(self) -> None:
        self._is_closed = True
        while self._leases:
            self._leases.popitem()[1].release()


class _SocketTransport(ModelTransport):
    def __init__(self, provider: LocalProvider, name: str) -> None:
        super().__init__()
        self._provider, self._name = provider, name

    async def connect(self, url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
        socket = str(await self._provider.load(self._name))
        # The socket has no TLS, and loading the system's certificates is slow.
        return httpx2.AsyncHTTPTransport(uds=socket, verify=False)
