"""Attaches metrics and traces to a process. With neither, nothing is imported or called."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from typing import Protocol

from highway_engine.core import steps
from highway_engine.core.tasks import running
from highway_engine.store.log.writer import Append
from highway_engine.store.store import Store

logger = logging.getLogger(__name__)

_COLLECTOR_SETTINGS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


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
async def observing(store: Store, observer: Observer) -> AsyncIterator[None]:
    steps.observers.append(observer.around_step)
    store.usage.observers.append(observer.on_model_call)
    store.log.observers.append(observer.on_commit)
    try:
        async with running(observer.run):
            yield
    finally:
        steps.observers.remove(observer.around_step)


def traces_if_configured(store: Store) -> Observer | None:
    is_off = os.environ.get("OTEL_TRACES_EXPORTER") == "none"
    if is_off or not any(map(os.environ.get, _COLLECTOR_SETTINGS)):
        return None
    try:
        from highway_engine.telemetry.traces import Traces
    except ImportError:
        logger.warning("Traces are off. They need `pip install 'highway-engine[otel]'`.")
        return None
    return Traces(store)
