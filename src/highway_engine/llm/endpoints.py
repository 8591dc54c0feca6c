"""Which server a model name means, and which key may go there."""

import os
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from highway_engine.llm.errors import ModelError

BUILT_IN_MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"


class Provider(NamedTuple):
    wire: str
    url: str
    url_variable: str
    key_variable: str
    context_tokens: int = 128_000


def _openai_like(prefix: str, url: str) -> Provider:
    return Provider("openai", url, f"{prefix}_BASE_URL", f"{prefix}_API_KEY")


PROVIDERS = {
    "ollama": Provider("ollama", "127.0.0.1", "OLLAMA_HOST", "OLLAMA_API_KEY", 8192),
    "openai": _openai_like("OPENAI", "https://api.openai.com/v1"),
    "anthropic": Provider(
        "anthropic", "https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"
    ),
    "local": Provider("ollama", "http://localhost", "", "", 8192),
    "grok": _openai_like("XAI", "https://api.x.ai/v1"),
    "gemini": _openai_like("GEMINI", "https://generativelanguage.googleapis.com/v1beta/openai"),
    "qwen": _openai_like("DASHSCOPE", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"),
}


class Endpoint(msgspec.Struct, frozen=True):
    provider: str
    model: str
    url: str
    key: str | None
    context_tokens: int
    tenant_chosen: bool = False
    """The URL came from a workflow, so it passes the outbound guard and gets no server key."""

    def __repr__(self) -> str:
        return f"{self.provider}/{self.model}"

    @property
    def settings(self) -> Provider:
        return PROVIDERS[self.provider]

    @property
    def label(self) -> str:
        """The server as an error message names it, without any password in its URL."""
        if self.provider == "local":
            return "The local model"
        return f"The {self.provider} server at {urlsplit(self.url).netloc.rpartition('@')[2]}"


def resolve(
    model: str | None = None,
    provider: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    context_tokens: int | None = None,
) -> Endpoint:
    provider, name = _split(model, provider)
    renames = _pairs("HWE_MODEL_MAP")
    if target := renames.get(f"{provider}/{name}") or renames.get(name) or renames.get("*"):
        if target.partition("/")[0] in PROVIDERS:  # the operator chose the server too
            base_url = api_key = None
            provider, name = _split(target, None)
        else:
            name = target
    settings = PROVIDERS[provider]
    window = context_tokens or whole_number("HWE_CONTEXT_TOKENS", settings.context_tokens)
    if provider == "local":
        _check_local_is_allowed(f"local/{name}")
        return Endpoint(provider, name, settings.url, None, min(window, settings.context_tokens))

    own_url = server_url(provider)
    url = (base_url or own_url).rstrip("/")
    moved = {old.rstrip("/"): new for old, new in _pairs("HWE_BASE_URL_MAP").items()}
    if url != own_url and url not in moved:
        return Endpoint(provider, name, url, api_key, window, tenant_chosen=True)
    key = (api_key or os.environ.get(settings.key_variable, "")).strip() or None
    return Endpoint(provider, name, moved.get(url, url).rstrip("/"), key, window)


def server_url(provider: str) -> str:
    settings = PROVIDERS[provider]
    url = (os.environ.get(settings.url_variable) or settings.url).strip().rstrip("/")
    if provider == "ollama" and "://" not in url:  # OLLAMA_HOST may be [HOST][:PORT][/PATH]
        host, slash, path = (f"127.0.0.1{url}" if url.startswith(":") else url).partition("/")
        port = "" if ":" in host.rpartition("]")[2] else ":11434"
        return f"http://{host}{port}{slash}{path}"
    return url


def default_fallbacks() -> list[str]:
    return _items("HWE_FALLBACK_MODELS")


def default_guidance() -> bool | None:
    """None leaves it to whether the model has tool support."""
    modes = {"auto": None, "always": True, "never": False}
    if (mode := os.environ.get("HWE_GUIDED") or "auto") not in modes:
        raise ModelError(f"HWE_GUIDED must be auto, always or never, not {mode!r}.")
    return modes[mode]


def whole_number(variable: str, default: int) -> int:
    return positive(variable, os.environ.get(variable) or str(default))


def positive(variable: str, text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise ModelError(f"{variable} must be a whole number above 0, not {text!r}.")
    return int(text)


def concurrency_limit(provider: str) -> int:
    """From `HWE_MODEL_CONCURRENCY`, such as `64` or `ollama=2,64`."""
    if provider == "local":
        return 1
    items = (item.rpartition("=") for item in _items("HWE_MODEL_CONCURRENCY"))
    limits = {name: limit for name, _, limit in items}
    return positive("HWE_MODEL_CONCURRENCY", limits.get(provider) or limits.get("") or "256")


def _split(model: str | None, provider: str | None) -> tuple[str, str]:
    if provider and provider not in PROVIDERS:
        raise ModelError(f"There is no provider '{provider}'. Use one of {', '.join(PROVIDERS)}.")
    if provider and model:
        return provider, model.removeprefix(f"{provider}/")
    prefix, _, name = (model or "").partition("/")
    if prefix in PROVIDERS and name:
        return prefix, name

    default = os.environ.get("HWE_MODEL", "").strip()
    prefix, _, name = default.partition("/")
    if prefix not in PROVIDERS or not name:
        problem = f"HWE_MODEL is '{default}'" if default else "No default model is configured"
        raise ModelError(
            f"{problem}. Set HWE_MODEL on the server to PROVIDER/NAME, such as "
            f"ollama/qwen2.5:14b or {BUILT_IN_MODEL}, or name a provider and model in the workflow."
        )
    if provider and provider != prefix:
        raise ModelError(f"Name a model for provider '{provider}': the default is {default}.")
    return prefix, model or name


def _check_local_is_allowed(model: str) -> None:
    """A local name reads a folder or downloads gigabytes, so a workflow cannot make one up."""
    allowed = {BUILT_IN_MODEL, os.environ.get("HWE_MODEL", "").strip(), *default_fallbacks()}
    if model not in allowed | set(_pairs("HWE_MODEL_MAP").values()):
        raise ModelError(
            f"This server does not run {model}. Its operator can name it in HWE_MODEL, "
            "HWE_FALLBACK_MODELS or HWE_MODEL_MAP."
        )


def _items(variable: str) -> list[str]:
    return [item.strip() for item in os.environ.get(variable, "").split(",") if item.strip()]


def _pairs(variable: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in _items(variable)]
    if not all(old and new for old, _, new in pairs):
        raise ModelError(f"{variable} must look like OLD=NEW,OLD=NEW.")
    return {old.strip(): new.strip() for old, _, new in pairs}
