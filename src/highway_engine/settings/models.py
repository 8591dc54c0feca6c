"""The settings of models and their providers, as `docs/reference/models.md` lists them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from highway_engine.settings import parsing
from highway_engine.settings.parsing import Reader, WrongValue, items, pairs, positive, setting
from highway_engine.settings.providers import (
    PROVIDERS_IN_BRIEF,
    PUBLISHERS,
    is_openai,
    provider_names,
    variables_of,
)

BUILT_IN_MODEL = "local/HuggingFaceTB/SmolLM3-3B"


@dataclass(frozen=True, repr=False)  # a URL may hold a password
class ProviderSettings:
    url: str
    """It has no slash at its end. If it is empty, Pydantic AI knows it."""
    key: str | None = None


def _providers(given: Mapping[str, str]) -> dict[str, ProviderSettings]:
    providers = {}
    for name in provider_names():
        variables = variables_of(name)
        url = given.get(variables.url_variable, variables.default_url).rstrip("/")
        if name == "ollama" and "://" not in url:  # OLLAMA_HOST may be [HOST][:PORT][/PATH]
            host, slash, path = (f"127.0.0.1{url}" if url.startswith(":") else url).partition("/")
            port = "" if ":" in host.rpartition("]")[2] else ":11434"
            url = f"http://{host}{port}{slash}{path}"
        providers[name] = ProviderSettings(url, given.get(variables.key_variable))
    return providers


def _model_name(text: str) -> str:
    provider, _, name = text.partition("/")
    if provider not in provider_names() or not name:
        raise WrongValue(f"be PROVIDER/NAME, such as ollama/qwen2.5:14b ({PROVIDERS_IN_BRIEF})")
    return text


def _concurrency(text: str) -> dict[str, int]:
    parts = (item.rpartition("=") for item in items(text))
    try:
        limits = {name.strip(): positive(limit.strip()) for name, _, limit in parts if limit}
        if limits.keys() <= {"", *provider_names()}:
            return limits
    except WrongValue:
        pass
    raise WrongValue(f"look like 64 or ollama=2,64, with numbers above 0 ({PROVIDERS_IN_BRIEF})")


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
    outage_seconds: int = setting("HWE_MODEL_OUTAGE_SECONDS", parsing.count, 600)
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
            url = settings.base_url_map.get(url, url)
            if url and not parsing.url_with_scheme(url, "http", "https"):
                variable, _, example = variables_of(name)
                example = example or "https://HOST/PATH"
                reader.problems.append(f"{variable} must be a URL such as {example}.")
        return settings

    @property
    def named_models(self) -> set[str | None]:
        """The models that the operator has chosen."""
        return {self.default, *self.fallbacks, *self.model_map.values()}

    def names_provider(self, model: str) -> bool:
        """Whether this is PROVIDER/NAME, and not the name of a model of the default provider.

        A server such as vLLM has models named like `google/gemma-3-27b-it`. While the default
        model is on one, such a name stays its own until that provider is given a key or a URL.
        """
        prefix, _, name = model.partition("/")
        if not (name and (provider := self.providers.get(prefix))):
            return False
        default = self.default or ""
        is_self_hosted = default.startswith("openai/") and not is_openai(
            self.providers["openai"].url
        )
        return not (is_self_hosted and prefix in PUBLISHERS and not (provider.key or provider.url))

    def _providers_in_use(self) -> list[str]:
        renames = self.model_map
        models = list(renames.values())
        for model in filter(None, (self.default, *self.fallbacks)):
            target = renames.get(model) or renames.get(model.partition("/")[2]) or renames.get("*")
            if (target or "").partition("/")[0] not in self.providers:
                models.append(model)
        return [name for name in self.providers if any(m.startswith(f"{name}/") for m in models)]
