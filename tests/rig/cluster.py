"""`hwe` processes on one database, to be started, killed and frozen."""

import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import asyncpg

from highway_engine import Client
from highway_engine.core.access import Permission
from highway_engine.store.store import Store
from tests.rig import PATIENCE, eventually, free_port
from tests.rig.api import Api

ROOT = Path(__file__).parents[2]
_SETTINGS = ("HWE_", "API_", "OLLAMA_", "OPENAI_", "ANTHROPIC_")


def run_async(coroutine):
    """Works in plain tests and in async ones."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def sql(url, statement, *args):
    async def fetch():
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetch(statement, *args)
        finally:
            await connection.close()

    return run_async(fetch())


class Process:
    def __init__(self, arguments, env, log_path):
        self.log_path = log_path
        with log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                [sys.executable, "-m", "highway_engine", *arguments],
                env=env,
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.pid = self.popen.pid

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def alive(self):
        return self.popen.poll() is None

    def wait_for(self, text):
        eventually(lambda: text in self.log or not self.alive)
        assert text in self.log, self.log
        return self

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def stop(self):
        self.popen.terminate()
        return self.popen.wait(PATIENCE)

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)


class Cluster:
    """`imports` are modules named from the project's root, such as `tests.runtime.workflows`."""

    def __init__(self, database_url, folder):
        self.database_url = database_url
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/api/v1"
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)},
            "HWE_DATABASE_URL": database_url,
            "HWE_DATA_DIR": str(folder / "data"),
        }
        self.processes = []
        self._tokens = {}

    def serve(self, *, worker=True, imports=(), env=None):
        """The API, always on the same port, so that it can be restarted."""
        arguments = ["serve", "--port", str(self.port), *([] if worker else ["--no-worker"])]
        return self._start(arguments, imports, env).wait_for("The API is at")

    def worker(self, *, imports=(), env=None, queues=()):
        arguments = ["worker", *(f"--queue={queue}" for queue in queues)]
        return self._start(arguments, imports, env).wait_for("The worker is ready")

    def token(self, tenant="acme"):
        if tenant not in self._tokens:
            self._tokens[tenant] = self.new_token(tenant)
        return self._tokens[tenant]

    def new_token(
        self, tenant="acme", permissions=Permission, lifetime=timedelta(days=1), roles=()
    ):
        async def issue():
            async with Store.open(self.database_url, str) as store:
                expires_at = datetime.now(UTC) + lifetime
                email = f"ops@{tenant}.example"
                return await store.tokens.issue(tenant, email, expires_at, permissions, roles=roles)

        return run_async(issue())[0]

    def client(self, tenant="acme"):
        return Client(self.url, self.token(tenant))

    def api(self, tenant="acme"):
        return Api(self.url, self.token(tenant))

    def hwe(self, *arguments, env=None, **options):
        """Run one command to its end, as the tenant `acme`."""
        client = {"API_URL": self.url, "API_TOKEN": self.token()}
        return subprocess.run(
            [sys.executable, "-m", "highway_engine", *arguments],
            env=self.env | client | (env or {}),
            capture_output=True,
            text=True,
            timeout=PATIENCE * 2,
            **options,
        )

    def sql(self, statement, *args):
        return sql(self.database_url, statement, *args)

    def close(self):
        for process in self.processes:
            process.kill()
            print(f"--- {process.log_path.name}\n{process.log[-5000:]}")

    def _start(self, arguments, imports, env):
        for module in imports:
            arguments += ["--import", module]
        log_path = self.folder / f"{len(self.processes)}-{arguments[0]}.log"
        self.processes.append(Process(arguments, self.env | (env or {}), log_path))
        return self.processes[-1]
