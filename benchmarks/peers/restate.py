"""Restate's server with its Python SDK, driven over HTTP as Highway Engine is.

It is tuned for two cores: one partition instead of 24, and Granian instead of Hypercorn.
"""

import asyncio
import itertools
from contextlib import suppress
from typing import Any

import aiohttp

from benchmarks.peers.install import peer_python, restate_server
from benchmarks.site import Site, free_port
from benchmarks.workloads import TEXT, WIDTH


class Restate:
    def __init__(self, http: aiohttp.ClientSession, url: str) -> None:
        self._http = http
        self._url = url
        self._keys = itertools.count()

    async def _invoke(self, path: str) -> Any:
        async with self._http.post(self._url + path, json=TEXT) as response:
            return await response.json()

    async def open(self) -> int:
        return next(self._keys)

    async def turn(self, key: int, n: int) -> str:
        return await self._invoke(f"/chat/{key}/turn")

    async def job(self) -> str:
        return await self._invoke("/jobs/job")


async def start_restate(site: Site, http: aiohttp.ClientSession) -> Restate:
    ingress, admin, service = (free_port() for _ in range(3))
    site.spawn(
        [restate_server()],
        RESTATE_BASE_DIR=str(site.folder / "restate"),
        RESTATE_DEFAULT_NUM_PARTITIONS="1",
        RESTATE_DISABLE_TELEMETRY="true",
        RESTATE_LOG_FILTER="error",
        RESTATE_LISTEN_MODE="tcp",
        RESTATE_BIND_IP="127.0.0.1",
        RESTATE_BIND_PORT=str(free_port()),
        RESTATE_ADVERTISED_HOST="127.0.0.1",
        RESTATE_INGRESS__BIND_ADDRESS=f"127.0.0.1:{ingress}",
        RESTATE_ADMIN__BIND_ADDRESS=f"127.0.0.1:{admin}",
    )
    options = ["--interface=asginl", "--http=2", "--loop=uvloop", f"--port={service}"]
    site.spawn([peer_python(), "-m", "granian", *options, "benchmarks.peers.restate_service:app"])

    engine = Restate(http, f"http://127.0.0.1:{ingress}")
    deployment = {"uri": f"http://127.0.0.1:{service}"}
    async with asyncio.timeout(60):
        while True:
            with suppress(aiohttp.ClientError):
                await http.post(f"http://127.0.0.1:{admin}/deployments", json=deployment)
                await asyncio.gather(*(engine.job() for _ in range(WIDTH)))
                return engine
            await asyncio.sleep(0.2)
