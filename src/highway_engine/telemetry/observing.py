"""Attaches metrics and traces to an engine. With neither, nothing is imported or called."""

import logging
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from typing import Protocol

from highway_engine.core import steps
from highway_engine.core.background import running
from highway_engine.settings import Settings
from highway_engine.store.log.writer import Append
from highway_engine.store.store import Store

logger = logging.getLogger(__name__)


class Observer(Protocol):
    def around_step(
        self, call: steps.StepCall, step: steps.RunningStep
    ) -> AbstractContextManager[None]: ...

    def on_model_call(self, model: str, input_tokens: int, output_tokens: int) -> None:
        """Called inside the step that made the call."""

    def on_commit(self, append: Append) -> None: ...

    async def run(self) -> None:
        """Its work in the background."""


@asynccontextmanager
async def observing(
    store: Store, engine: steps.EngineContext, observer: Observer
) -> AsyncIterator[None]:
    engine.observers.append(observer.around_step)
    store.usage.observers.append(observer.on_model_call)
    store.log.observers.append(observer.on_commit)
    try:
        async with running(observer.run):
            yield
    finally:
        engine.observers.remove(observer.around_step)


def traces_if_configured(store: Store, settings: Settings) -> Observer | None:
    if not settings.traces:
        return None
    try:
        from highway_engine.telemetry.traces import Traces
    except ImportError:
        logger.warning("Traces are off. They need `pip install 'highway-engine[otel]'`.")
        return None
    return Traces(store)
