"""Makes Pydantic AI's model for an endpoint, with the engine's transport under its SDK."""

import inspect
import re
from contextvars import ContextVar
from typing import Any

import httpx2
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.profiles.grok import grok_model_profile
from pydantic_ai.providers import Provider, infer_provider_class
from pydantic_ai.providers.gateway import gateway_provider

from highway_engine.core.pacing import current_pace
from highway_engine.core.values import JsonObject, decode, encode
from highway_engine.llm.errors import ModelError
from highway_engine.llm.model import ModelRequest
from highway_engine.llm.providers.connections import ModelTransport
from highway_engine.llm.providers.endpoint import Endpoint
from highway_engine.llm.providers.failures import error_text
from highway_engine.llm.providers.hosted.merging import MergedEvents
from highway_engine.llm.schemas import merged
from highway_engine.settings import AllowedHosts
from highway_engine.settings.providers import variables_of

# Without any key, an SDK would take the operator's from the environment.
_NO_KEY = "no-key"
# At another URL than the usual one, these may be self-hosted servers that need no key.
_KEY_IS_OPTIONAL = (
    "openai",
    "openai-chat",
    "openai-responses",
    "anthropic",
    "grok",
    "gemini",
    "qwen",
)
# Some SDKs put the name into the URL, where these would take the operator's key to another API.
_LEAVES_THE_PATH = re.compile(r"\.\.|[?#%\\]")
_URL_PARAMETERS = ("base_url", "azure_endpoint", "api_base")
_PROTOCOL_HEADERS = {
    *("host", "accept", "content-type", "content-length", "user-agent"),
    *("anthropic-version", "anthropic-beta"),
}

current_request: ContextVar[ModelRequest] = ContextVar("current_request")
"""The request that an SDK is sending. Its client serves many at once."""


class SdkTransport(ModelTransport):
    def __init__(self, endpoint: Endpoint, guard: AllowedHosts | None) -> None:
        super().__init__(guard)
        self._endpoint = endpoint
        self.adds_extra_body = False
        """Set for an SDK that has no such option itself."""
        self.is_in_use = False
        """False for an SDK that has connections of its own, as Bedrock's has."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        asked = current_request.get()
        if self._endpoint.tenant_chosen:
            self._keep_only_tenants_headers(request.headers, asked)
        if self.adds_extra_body and asked.extra_body:
            request = _with_fields(request, asked.extra_body)
        response = await super().handle_async_request(request)
        is_stream = response.headers.get("content-type", "").startswith("text/event-stream")
        if is_stream and current_pace.get():  # any other caller may want each token on its own
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = MergedEvents(response.stream)
        return response

    def _keep_only_tenants_headers(self, headers: httpx2.Headers, asked: ModelRequest) -> None:
        """SDKs add the operator's own from variables such as ANTHROPIC_CUSTOM_HEADERS."""
        key = self._endpoint.key
        tenants = {key, f"Bearer {key}", *asked.headers.values()}
        for name, value in list(headers.items()):
            if name not in _PROTOCOL_HEADERS and value not in tenants:
                del headers[name]


def _with_fields(request: httpx2.Request, fields: JsonObject) -> httpx2.Request:
    body = encode(merged(decode(request.content), fields))
    headers = request.headers.copy()
    headers["content-length"] = str(len(body))
    return httpx2.Request(
        request.method, request.url, headers=headers, content=body, extensions=request.extensions
    )


def open_model(endpoint: Endpoint, transport: SdkTransport, timeout: int) -> Model:
    if _LEAVES_THE_PATH.search(endpoint.model):
        raise ModelError(f"'{endpoint.model}' cannot be the name of a hosted model.")
    client = httpx2.AsyncClient(
        transport=transport, timeout=httpx2.Timeout(timeout, connect=10), trust_env=False
    )
    try:
        name, provider, transport.is_in_use = _name_and_provider(endpoint, client, timeout)
        model = infer_model(name, lambda _: provider)
    except ImportError as error:
        raise ModelError(f"{endpoint} needs a package that is not installed. {error}") from None
    except Exception as error:  # each SDK has errors of its own for a login that is missing
        raise ModelError(
            f"{endpoint} cannot be used: {error_text(endpoint, str(error))}."
        ) from None
    transport.adds_extra_body = "extra_body" in model.unsupported_settings
    return model


def _name_and_provider(
    endpoint: Endpoint, client: httpx2.AsyncClient, timeout: int
) -> tuple[str, Provider[Any], bool]:
    """The model's name as Pydantic AI writes it, its provider, and whether that uses `client`."""
    kind, name, url = endpoint.provider, endpoint.model, endpoint.url
    is_usual_url = url == variables_of(kind).default_url
    key = endpoint.key
    if endpoint.tenant_chosen or (kind in _KEY_IS_OPTIONAL and not is_usual_url):
        key = key or _NO_KEY
    elif kind in _KEY_IS_OPTIONAL and not key:
        raise UserError(f"set {endpoint.key_source}")

    if kind == "gateway" and not endpoint.tenant_chosen:
        upstream, _, name = name.partition("/")
        options: dict[str, Any] = {"api_key": key, "base_url": url or None, "http_client": client}
        gateway = gateway_provider(upstream, **options)
        return f"gateway/{upstream}:{name}", gateway, upstream not in ("bedrock", "converse")
    # Pydantic AI reaches these two by other APIs than the one that their URLs name.
    if kind == "grok" or (kind == "gemini" and not is_usual_url):
        from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

        profile = grok_model_profile if kind == "grok" else None
        return (
            f"openai-chat:{name}",
            OpenAICompatibleProvider(
                kind, base_url=url, api_key=key, http_client=client, profile=profile
            ),
            True,
        )
    if kind == "gemini":
        kind, url = "google", ""
    kind = "alibaba" if kind == "qwen" else kind

    provider_class: Any = infer_provider_class(kind)
    accepted = inspect.signature(provider_class).parameters
    url_parameter = next((each for each in _URL_PARAMETERS if each in accepted), "base_url")
    options = {"api_key": key, url_parameter: url, "aws_read_timeout": timeout}
    if kind != "huggingface":  # which has the parameter only to refuse it
        options["http_client"] = client
    options = {option: value for option, value in options.items() if value and option in accepted}
    if endpoint.tenant_chosen and not {"api_key", url_parameter, "http_client"} <= options.keys():
        raise UserError("this provider takes no base_url from a workflow")
    provider: Provider[Any] = provider_class(**options)
    if kind == "bedrock":  # the only SDK whose own retries no setting turns off
        provider.client.meta.events.unregister(
            "needs-retry.bedrock-runtime", unique_id="retry-config-bedrock-runtime"
        )
    return f"{kind}:{name}", provider, "http_client" in options
