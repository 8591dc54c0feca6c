"""The names of the model providers, and the variables that hold their URLs and keys."""

import re
from functools import cache
from importlib.util import find_spec
from pkgutil import iter_modules
from typing import NamedTuple

PROVIDERS_IN_BRIEF = (
    "the providers are ollama, openai, anthropic, local, grok, gemini, qwen, and those of "
    "Pydantic AI, such as azure, bedrock, google-cloud, mistral, deepseek and openrouter"
)

PUBLISHERS = (
    "google",
    "deepseek",
    "mistral",
    "meta",
    "moonshotai",
    "cohere",
    "alibaba",
    "xai",
    "zai",
)
"""The providers whose names also begin the names of their models on other servers."""


class ProviderVariables(NamedTuple):
    url_variable: str
    key_variable: str
    default_url: str = ""


def _by_prefix(prefix: str, default_url: str = "") -> ProviderVariables:
    return ProviderVariables(f"{prefix}_BASE_URL", f"{prefix}_API_KEY", default_url)


_OPENAI = _by_prefix("OPENAI", "https://api.openai.com/v1")
_AZURE = ProviderVariables("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY")

_VARIABLES = {
    "ollama": ProviderVariables("OLLAMA_HOST", "OLLAMA_API_KEY", "http://127.0.0.1:11434"),
    "openai": _OPENAI,
    "anthropic": _by_prefix("ANTHROPIC", "https://api.anthropic.com"),
    "local": ProviderVariables("", "", "http://localhost"),
    "grok": _by_prefix("XAI", "https://api.x.ai/v1"),
    "gemini": _by_prefix("GEMINI", "https://generativelanguage.googleapis.com/v1beta/openai"),
    "qwen": _by_prefix("DASHSCOPE", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"),
    "openai-chat": _OPENAI,
    "openai-responses": _OPENAI,
    "azure": _AZURE,
    "azure-responses": _AZURE,
    "bedrock": ProviderVariables("BEDROCK_BASE_URL", "AWS_BEARER_TOKEN_BEDROCK"),
    "google-interactions": _by_prefix("GOOGLE"),
    "gateway": _by_prefix("PYDANTIC_AI_GATEWAY"),
}


def variables_of(provider: str) -> ProviderVariables:
    return _VARIABLES.get(provider) or _by_prefix(provider.upper().replace("-", "_"))


def is_openai(url: str) -> bool:
    """Whether this is OpenAI's own API, in any region."""
    return bool(re.match(r"https://(\w+\.)?api\.openai\.com(:443)?(/|$)", url, re.I))


@cache
def provider_names() -> frozenset[str]:
    """Pydantic AI has a module for each provider. They are listed, as importing takes a second."""
    package = find_spec("pydantic_ai")
    folders = package.submodule_search_locations if package else None
    modules = iter_modules([f"{folder}/providers" for folder in folders or ()])
    hosted = (module.name.replace("_", "-") for module in modules if module.name[0] != "_")
    return frozenset([*_VARIABLES, *hosted])
