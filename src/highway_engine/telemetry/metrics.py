"""Prometheus metrics. No label holds a tenant's name or anything that a tenant chose."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from highway_engine.core.errors import Unavailable
from highway_engine.core.events import FINAL_TYPES
from highway_engine.core.runs import FINAL_STATUSES, status_after
from highway_engine.core.steps import RunningStep, StepCall
from highway_engine.store.log.writer import Append
from highway_engine.store.metrics import read_metrics
from highway_engine.store.store import Store

QUERY_TIMEOUT_SECONDS = 3
LAG_PROBE_SECONDS = 0.1

_BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)
_STEP_KINDS = ("model", "tool", "task", "internal")
_DATABASE_GAUGES = {
    "workers": "Workers that are alive",
    "runs_active": "Runs that are pending, running or sleeping",
    "runs_parked": "Runs that the engine has parked",
    "unknown_outcomes": "Steps with an unknown outcome that nobody has resolved",
    "runs_due": "Runs that have work to do and no worker",
    "runs_due_age_seconds": "How long the oldest of the due runs has waited",
    "webhook_deliveries_pending": "Outbound webhook deliveries that are still to be made",
}


@dataclass
class _Collected(Collector):
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def render(families: Iterable[Metric]) -> bytes:
    return prometheus.generate_latest(_Collected(families))


class Metrics(Collector):
    def __init__(self, store: Store, hanging_threads: Sized) -> None:
        self._store = store
        self._hanging_threads = hanging_threads
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)

        def histogram(name: str, description: str, *labels: str) -> prometheus.Histogram:
            return prometheus.Histogram(
                name, description, labels, registry=registry, buckets=_BUCKETS
            )

        def counter(name: str, description: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(name, description, labels, registry=registry)

        self._requests = histogram(
            "hwe_request_seconds", "Time until an API response begins", "method", "route", "status"
        )
        self._steps = histogram("hwe_step_seconds", "Duration of step attempts", "kind", "outcome")
        self._lag = histogram("hwe_event_loop_lag_seconds", "How late a timer fires")
        self._ended = counter("hwe_runs_ended", "Runs that this process ended", "status")
        self._tokens = counter("hwe_model_tokens", "Tokens of model calls", "direction")
        for status in FINAL_STATUSES:  # or the first failure would not show as an increase
            self._ended.labels(status)

    def of_process(self) -> bytes:
        return prometheus.generate_latest(self._registry)

    async def of_database(self) -> bytes:
        """The gauges that are the same in every process."""
        values = {}
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(QUERY_TIMEOUT_SECONDS):
                values = await read_metrics(self._store.db)
                values["workers"] = await self._store.claims.live_workers()
        up = GaugeMetricFamily("hwe_database_up", "1 if the database responds", float(bool(values)))
        gauges = (GaugeMetricFamily(f"hwe_{n}", _DATABASE_GAUGES[n], v) for n, v in values.items())
        return render([up, *gauges])

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily(
            "hwe_hanging_threads", "Threads that outlived their steps", len(self._hanging_threads)
        )

    async def run(self) -> None:
        while True:
            due = time.monotonic() + LAG_PROBE_SECONDS
            await asyncio.sleep(LAG_PROBE_SECONDS)
            self._lag.observe(max(time.monotonic() - due, 0))

    def on_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).observe(seconds)

    def on_commit(self, append: Append) -> None:
        if append.events and append.events[-1].type in FINAL_TYPES:
            self._ended.labels(status_after(append.events[-1])).inc()

    def on_model_call(self, model: str, input_tokens: int, output_tokens: int) -> None:
        # The figures come from a server that a tenant may have chosen.
        self._tokens.labels("input").inc(max(input_tokens, 0))
        self._tokens.labels("output").inc(max(output_tokens, 0))

    @contextmanager
    def around_step(self, call: StepCall, step: RunningStep) -> Iterator[None]:
        began, outcome = time.monotonic(), "failed"
        try:
            yield
            outcome = "completed"
        except asyncio.CancelledError:
            outcome = "cancelled"
            raise
        finally:
            kind = call.kind if call.kind in _STEP_KINDS else "step"
            self._steps.labels(kind, outcome).observe(time.monotonic() - began)
