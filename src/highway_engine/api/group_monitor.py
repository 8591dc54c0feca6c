"""The monitor's port of a supervisor. It answers for all its processes, by asking theirs."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Protocol

import httpx2
from prometheus_client import CONTENT_TYPE_LATEST
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from highway_engine.api.monitor import READY_SECONDS
from highway_engine.api.ports import HOST
from highway_engine.api.server import serving_app
from highway_engine.telemetry.metrics import render

ANSWER_SECONDS = READY_SECONDS + 1


class Group(Protocol):
    restarts: int

    @property
    def monitor_ports(self) -> Mapping[int, int]:
        """Of the processes that are up, by their numbers."""


@asynccontextmanager
async def monitoring_group(
    current: Callable[[], Group | None], listener: socket.socket, is_stopping: Callable[[], bool]
) -> AsyncIterator[None]:
    async with httpx2.AsyncClient(trust_env=False, verify=False, timeout=ANSWER_SECONDS) as client:
        monitor = _GroupMonitor(client, current, is_stopping)
        routes = [
            Route("/livez", monitor.live),
            Route("/readyz", monitor.ready),
            Route("/metrics", monitor.scrape),
        ]
        async with serving_app(Starlette(routes=routes), listener):
            yield


class _GroupMonitor:
    def __init__(
        self,
        client: httpx2.AsyncClient,
        current: Callable[[], Group | None],
        is_stopping: Callable[[], bool],
    ) -> None:
        self._client = client
        self._current = current
        self._is_stopping = is_stopping

    async def live(self, request: Request) -> Response:
        """A process that dies is replaced, but only a restart mends one that hangs."""
        answers = await self._ask_all("/livez")
        hung = [str(number) for number in self._ports if not answers.get(number, True)]
        if hung and not self._is_stopping():
            return PlainTextResponse(f"no answer from process {', '.join(hung)}", 503)
        return PlainTextResponse("alive")

    async def ready(self, request: Request) -> Response:
        """One process is enough, since it takes the connections that the others do not."""
        if self._is_stopping():
            return PlainTextResponse("stopping", 503)
        problem = "no process is ready"
        asking = [asyncio.create_task(self._ask(port, "/readyz")) for port in self._ports.values()]
        try:
            for next_answer in asyncio.as_completed(asking):
                if (answer := await next_answer) and answer.is_success:
                    return PlainTextResponse("ready")
                problem = answer.text if answer else problem
        finally:
            for task in asking:
                task.cancel()
        return PlainTextResponse(problem, 503)

    async def scrape(self, request: Request) -> Response:
        """Each process's series have its number as a label, as a sum would hide their resets."""
        answers = await self._ask_all("/metrics?of=process")
        texts = {number: answer.text for number, answer in answers.items() if answer}
        families: dict[str, Metric] = {}
        for number, text in texts.items():
            for family in text_string_to_metric_families(text):
                for sample in family.samples:
                    sample.labels["process"] = str(number)
                if (first := families.setdefault(family.name, family)) is not family:
                    first.samples += family.samples
        restarts = group.restarts if (group := self._current()) else 0
        own = [
            GaugeMetricFamily("hwe_processes", "Supervised processes that answer", len(texts)),
            CounterMetricFamily("hwe_process_restarts", "Processes that were replaced", restarts),
        ]
        page = render([*own, *families.values()])
        for port in [port for number, port in self._ports.items() if number in texts]:
            if of_database := await self._ask(port, "/metrics?of=database"):
                page += of_database.content
                break
        return Response(page, media_type=CONTENT_TYPE_LATEST)

    @property
    def _ports(self) -> Mapping[int, int]:
        return group.monitor_ports if (group := self._current()) else {}

    async def _ask_all(self, path: str) -> dict[int, httpx2.Response | None]:
        ports = self._ports
        answers = await asyncio.gather(*(self._ask(port, path) for port in ports.values()))
        return dict(zip(ports, answers, strict=True))

    async def _ask(self, port: int, path: str) -> httpx2.Response | None:
        with suppress(httpx2.TransportError):
            return await self._client.get(f"http://{HOST}:{port}{path}")
        return None
