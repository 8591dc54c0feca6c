"""The settings of models and their providers, as `docs/reference/models.md` lists them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from highway_engine.settings import parsing
from highway_engine.settings.parsing import Reader, WrongValue, items, pairs, positive, setting

BUILT_IN_MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"


class ProviderVariables(NamedTuple):
    url_variable: str
    key_variable: str
    default_url: str


def _variables(prefix: str, default_url: str) -> ProviderVariables:
    return ProviderVariables(f"{prefix}_BASE_URL", f"{prefix}_API_KEY", default_url)


PROVIDER_VARIABLES = {
    "ollama": ProviderVariables("OLLAMA_HOST", "OLLAMA_API_KEY", "http://127.0.0.1:11434"),
    "openai": _variables("OPENAI", "https://api.openai.com/v1"),
    "anthropic": _variables("ANTHROPIC", "https://api.anthropic.com"),
    "local": ProviderVariables("", "", "http://localhost"),
    "grok": _variables("XAI", "https://api.x.ai/v1"),
    "gemini": _variables("GEMINI", "https://generativelanguage.googleapis.com/v1beta/openai"),
    "qwen": _variables("DASHSCOPE", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"),
}
_PROVIDER_NAMES = ", ".join(PROVIDER_VARIABLES)


@dataclass(frozen=True, repr=False)  # a URL may hold a password
class ProviderSettings:
    url: str
    """It has no slash at its end."""
    key: str | None = None


def _providers(given: Mapping[str, str]) -> dict[str, ProviderSettings]:
    providers = {}
    for name, variables in PROVIDER_VARIABLES.items():
        url = given.get(variables.url_variable, variables.default_url).rstrip("/")
        if name == "ollama" and "://" not in url:  # OLLAMA_HOST may be [HOST][:PORT][/PATH]
            host, slash, path = (f"127.0.0.1{url}" if url.startswith(":") else url).partition("/")
            port = "" if ":" in host.rpartition("]")[2] else ":11434"
            url = f"http://{host}{port}{slash}{path}"
        providers[name] = ProviderSettings(url, given.get(variables.key_variable))
    return providers


def _model_name(text: str) -> str:
    provider, _, name = text.partition("/")
    if provider not in PROVIDER_VARIABLES or not name:
        raise WrongValue(
            f"be PROVIDER/NAME, such as ollama/qwen2.5:14b (the providers are {_PROVIDER_NAMES})"
        )
    return text


def _concurrency(text: str) -> dict[str, int]:
    parts = (item.rpartition("=") for item in items(text))
    try:
        limits = {name.strip(): positive(limit.strip()) for name, _, limit in parts if limit}
        if limits.keys() <= {"", *PROVIDER_VARIABLES}:
            return limits
    except WrongValue:
        pass
    raise WrongValue(
        f"look like 64 or ollama=2,64, with numbers above 0 (the providers are {_PROVIDER_NAMES})"
    )


def _base_url_map(text: str) -> dict[str, str]:
    moved = {old.rstrip("/"): new.rstrip("/") for old, new in pairs(text).items()}
    if not all(parsing.url_with_scheme(new, "http", "https") for new in moved.values()):
        raise WrongValue("look like OLD=NEW,OLD=NEW, where each NEW is an http:// or https:// URL")
    return moved


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    default: str | None = setting("HWE_MODEL", _model_name)
    fallbacks: tuple[str, ...] = setting("HWE_FALLBACK_MODELS", items, ())
    context_tokens: int | None = setting("HWE_CONTEXT_TOKENS", positive)
    """None leaves it to the provider."""
    concurrency: Mapping[str, int] = setting("HWE_MODEL_CONCURRENCY", _concurrency, {})
    """Calls at once, by provider. The limit under "" is for the providers that have none."""
    timeout: int = setting("HWE_MODEL_TIMEOUT", positive, 300)
    guided: bool | None = setting(
        "HWE_GUIDED", parsing.one_of({"auto": None, "always": True, "never": False})
    )
    """None guides only the models that cannot call tools themselves."""
    model_map: Mapping[str, str] = setting("HWE_MODEL_MAP", pairs, {})
    base_url_map: Mapping[str, str] = setting("HWE_BASE_URL_MAP", _base_url_map, {}, secret=True)
    """Its URLs have no slash at their ends."""
    providers: Mapping[str, ProviderSettings] = field(default_factory=lambda: _providers({}))

    @classmethod
    def read(cls, reader: Reader) -> Self:
        settings = cls(**reader.fields_of(cls), providers=_providers(reader.given))
        # Other programs read these variables too, so only those that the engine will use must fit.
        for name in settings._providers_in_use():
            url = settings.providers[name].url
            if not parsing.url_with_scheme(settings.base_url_map.get(url, url), "http", "https"):
                variable, _, example = PROVIDER_VARIABLES[name]
                reader.problems.append(f"{variable} must be a URL such as {example}.")
        return settings

    def _providers_in_use(self) -> list[str]:
        renames = self.model_map
        models = list(renames.values())
        for model in filter(None, (self.default, *self.fallbacks)):
            target = renames.get(model) or renames.get(model.partition("/")[2]) or renames.get("*")
            if (target or "").partition("/")[0] not in PROVIDER_VARIABLES:
                models.append(model)
        return [name for name in self.providers if any(m.startswith(f"{name}/") for m in models)]
