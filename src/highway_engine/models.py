"""Puts a model gateway together from the HTTP providers, the local model and guidance."""

import atexit
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from highway_engine.llm import Model, ModelGateway
from highway_engine.llm.gateway import Provider
from highway_engine.llm.providers.servers import HttpProvider
from highway_engine.settings import Settings, ToolSettings
from highway_engine.settings.parsing import variable_names
from highway_engine.small_models.guided.model import Guidance
from highway_engine.small_models.local.provider import LocalProvider

# These do bear on a model call: they guard and route the call's own `base_url`.
_OUTBOUND_VARIABLES = {"HWE_ALLOW_HOSTS", "HWE_PROXY", "HWE_NO_PROXY"}
_UNRELATED_VARIABLES = variable_names(Settings, ToolSettings) - _OUTBOUND_VARIABLES

_overrides: list[ModelGateway] = []


@contextmanager
def open_gateway(settings: Settings, model: Model | None = None) -> Iterator[ModelGateway]:
    """`model` takes the place of the model that a call names. See `Model` for its fallbacks."""
    with closing(LocalProvider(settings.models)) as local:
        providers: dict[str, Provider] = {
            name: local if name == "local" else HttpProvider(name, settings)
            for name in settings.models.providers
        }
        guidance = Guidance(settings.models.guided)
        yield ModelGateway(settings.models, providers, guidance.wrap, model, _overrides)


@contextmanager
def override_models(settings: Settings, model: Model) -> Iterator[None]:
    """Send every model call of the process to `model`, inside or outside any engine."""
    with open_gateway(settings, model) as gateway:
        _overrides.append(gateway)
        try:
            yield
        finally:
            _overrides.remove(gateway)


class _DefaultGateway:
    """The gateway of calls outside any engine. It is kept until the environment changes."""

    def __init__(self) -> None:
        self._opened = ExitStack()
        self._current: tuple[Settings, ModelGateway] | None = None

    def __call__(self) -> ModelGateway:
        if _overrides:  # so that a test does not depend on the environment
            return _overrides[-1]
        settings = Settings.from_environment(ignore=_UNRELATED_VARIABLES)
        if self._current is None or self._current[0] != settings:
            self._current = settings, self._opened.enter_context(open_gateway(settings))
        return self._current[1]

    def close(self) -> None:
        self._current = None
        self._opened.close()


default_gateway = _DefaultGateway()
atexit.register(default_gateway.close)
