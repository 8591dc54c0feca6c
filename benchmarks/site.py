"""A scratch database, `hwe` processes with default settings, and a client of their API."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import aiohttp
import asyncpg
import psutil

from benchmarks.workflows import AGENT
from benchmarks.workloads import TEXT
from highway_engine.store.embedded import embedded_database
from highway_engine.store.store import Store

ROOT = Path(__file__).parents[1]
WORKFLOWS = ("--import", "benchmarks.workflows")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def wait_for_port(port: int) -> None:
    async with asyncio.timeout(60):
        while True:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return
            await asyncio.sleep(0.01)


def megabytes(process: subprocess.Popen[bytes]) -> float:
    return psutil.Process(process.pid).memory_info().rss / 1e6


def cpu_seconds(pid: int) -> float:
    """Of a process and its children, living or not."""
    parent = psutil.Process(pid)
    seconds = sum(parent.cpu_times()[:4])
    for child in parent.children():
        with suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:2])
    return seconds


def kill_with_children(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        parent = psutil.Process(process.pid)
        for each in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                each.kill()


class Highway:
    """The authenticated HTTP API, as an engine for `workloads`."""

    def __init__(self, url: str, token: str) -> None:
        self.url, self.token = url, token
        self.http = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {token}"},
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=2**22,
        )

    async def call(self, method: str, path: str, **body: Any) -> Any:
        async with self.http.request(method, self.url + path, json=body or None) as response:
            if not response.ok:
                raise RuntimeError(f"{path}: {await response.text()}")
            return (await response.json())["data"]

    async def start(self, workflow: str | dict[str, Any], wait: int = 0, **inputs: Any) -> Any:
        field = "workflow_name" if isinstance(workflow, str) else "workflow_definition"
        path = f"/workflows?wait={wait}" if wait else "/workflows"
        run = await self.call("POST", path, **{field: workflow}, inputs=inputs)
        if wait and run["status"] != "completed":
            raise RuntimeError(f"The run is {run['status']}: {run['error']}")
        return run

    async def say(self, run_id: str, text: str) -> Any:
        update = {"update_name": "user_message", "update_payload": {"message": text}}
        return (await self.call("POST", f"/workflows/{run_id}/updates", **update))["result"]

    async def open(self) -> str:
        return (await self.start("chat"))["workflow_run_id"]

    async def turn(self, run_id: str, n: int = 0) -> str:
        return await self.say(run_id, TEXT)

    async def job(self) -> str:
        return (await self.start("job", wait=30))["result"]["output"]

    async def open_agent(self) -> str:
        return (await self.start(AGENT["name"]))["workflow_run_id"]

    async def agent_turn(self, run_id: str, n: int = 0) -> str:
        return (await self.say(run_id, "Weather in Oslo?"))["response"]["response"]


class Site:
    def __init__(self, stack: AsyncExitStack, folder: Path, database_url: str) -> None:
        self._stack = stack
        self.folder = folder
        self.database_url = database_url
        self.port = free_port()
        self.model_url = ""
        self.env = {name: value for name, value in os.environ.items() if "HWE_" not in name}
        self.env |= {"HWE_DATA_DIR": str(folder), "HWE_DATABASE_URL": database_url}

    @classmethod
    @asynccontextmanager
    async def open(cls) -> AsyncIterator[Self]:
        async with AsyncExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="hwe-bench-")))
            yield cls(stack, folder, stack.enter_context(embedded_database(folder)))

    def spawn(self, command: Sequence[str], **env: str) -> subprocess.Popen[bytes]:
        log = self._stack.enter_context((self.folder / "log").open("ab"))
        process = subprocess.Popen(command, env=self.env | env, cwd=ROOT, stdout=log, stderr=log)
        self._stack.callback(process.wait)
        self._stack.callback(kill_with_children, process)
        return process

    def python(self, module: str, *arguments: str, **env: str) -> subprocess.Popen[bytes]:
        return self.spawn([sys.executable, "-m", module, *arguments], **env)

    async def start_model(self) -> subprocess.Popen[bytes]:
        model = self.python("benchmarks.model", str(port := free_port()))
        self.model_url = f"http://127.0.0.1:{port}/v1"
        self.env |= {"HWE_MODEL": "openai/scripted", "OPENAI_BASE_URL": self.model_url}
        await wait_for_port(port)
        return model

    async def start_temporal(self) -> str:
        if not shutil.which("temporal"):
            sys.exit("The `temporal` command is not on PATH. conda-forge has it as temporalio-cli.")
        port, file = free_port(), str(self.folder / "temporal.db")
        options = ["--headless", "--ip", "127.0.0.1", "--port", str(port), "--db-filename", file]
        # By default it reads its queue of tasks 20 times a second, so each hop would take 50 ms.
        options += [
            "--dynamic-config-value=history.transferProcessorMaxPollRPS=2000",
            "--dynamic-config-value=system.enableActivityEagerExecution=true",
        ]
        self.spawn(["temporal", "server", "start-dev", *options])
        await wait_for_port(port)
        await asyncio.sleep(2)  # its services settle after the port opens
        return f"127.0.0.1:{port}"

    async def serve(self, *options: str, **env: str) -> subprocess.Popen[bytes]:
        arguments = ("serve", "--port", str(self.port), *WORKFLOWS, *options)
        server = self.python("highway_engine", *arguments, **env)
        await self.wait_for_workers(0 if "--no-worker" in options else 1)
        return server

    def worker(self) -> subprocess.Popen[bytes]:
        return self.python("highway_engine", "worker", *WORKFLOWS)

    async def wait_for_workers(self, count: int) -> None:
        deadline = time.monotonic() + 60
        async with aiohttp.ClientSession() as http:
            while time.monotonic() < deadline:
                with suppress(aiohttp.ClientError):
                    async with http.get(f"http://127.0.0.1:{self.port}/api/v1/health") as response:
                        if (await response.json())["data"]["checks"]["workers"] == count:
                            return
                await asyncio.sleep(0.01)
        raise RuntimeError((self.folder / "log").read_text())

    async def client(self, tenant: str = "bench") -> Highway:
        async with Store.open(self.database_url, str) as store:
            tomorrow = datetime.now(UTC) + timedelta(days=1)
            token, _ = await store.tokens.issue(tenant, "bench@localhost", tomorrow)
        client = Highway(f"http://127.0.0.1:{self.port}/api/v1", token)
        self._stack.push_async_callback(client.http.close)
        await client.call("POST", "/workflows", workflow_definition=AGENT, execute=False)
        await asyncio.sleep(3)  # until the server stops notifying the store that made the token
        return client

    async def sql(self, statement: str, *arguments: Any) -> Any:
        connection = await asyncpg.connect(self.database_url)
        try:
            return await connection.fetchval(statement, *arguments)
        finally:
            await connection.close()

    async def clone_run(self, run_id: str, copies: int) -> None:
        """Fill the database with copies of a run, quicker than running them would."""
        await self.sql(
            """with copies as (
                insert into runs (
                    id, tenant_id, workflow_name, runtime, status, current_step, last_seq,
                    barrier_seq, epoch, created_at, updated_at, ended_at
                )
                select gen_random_uuid(), tenant_id, workflow_name, runtime, status, current_step,
                    last_seq, barrier_seq, epoch, created_at - n * interval '1 s', updated_at,
                    ended_at - n * interval '1 s'
                from runs, generate_series(1, $2) n where id = $1 returning id
            )
            insert into events (run_id, seq, at, epoch, type, name, payload)
            select id, seq, at, epoch, type, name, payload from copies, events where run_id = $1""",
            run_id,
            copies,
        )
        await self.sql("vacuum analyze")
