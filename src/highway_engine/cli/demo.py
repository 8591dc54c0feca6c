"""`hwe demo`: the whole product, from one command."""

import asyncio
import os
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import click
import httpx2

from highway_engine.api import ports
from highway_engine.cli import child_process, keyboard
from highway_engine.core.errors import Unauthenticated, Unavailable
from highway_engine.core.grants import DEMO_TENANT
from highway_engine.llm import current_gateway
from highway_engine.settings import Settings
from highway_engine.small_models.ready import ready_model
from highway_engine.store.location import database_of
from highway_engine.store.store import Store

_TOKEN_LIFETIME = timedelta(days=365)
_START_SECONDS = 120
_RESTART_SECONDS = 2.0  # long enough to see on the timeline, and to spare a crash loop
_DRAIN_SECONDS = "3"
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_Port = click.IntRange(0, 65535)


class _Supervised:
    """A child process that is started again when it dies."""

    def __init__(self, name: str, arguments: Sequence[str], env: dict[str, str]) -> None:
        self.name = name
        self._start = partial(child_process.start, arguments, env)
        self._restart_at: float | None = None
        self.process = self._start()

    def restart_if_dead(self) -> None:
        if (status := self.process.poll()) is None:
            return
        if self._restart_at is None:
            cause = child_process.describe_exit(status)
            click.secho(f"The {self.name} (pid {self.process.pid}) {cause}.", fg="red")
            self._restart_at = time.monotonic() + _RESTART_SECONDS
        elif time.monotonic() >= self._restart_at:
            self.stop()
            self.process, self._restart_at = self._start(), None
            click.secho(f"Started a new {self.name} (pid {self.process.pid}).", fg="green")

    def stop(self) -> None:
        child_process.stop(self.process)


@click.command()
@click.option("--port", default=ports.APP_PORT, show_default=True, type=_Port, help="The app's.")
@click.option("--api-port", default=ports.API_PORT, show_default=True, type=_Port)
def demo(port: int, api_port: int) -> None:
    """Run a database, the API, a worker, a model and a chat app that books flights.

    Press k to kill the worker with SIGKILL, and q or Ctrl-C to stop. Port 0 picks a free one.
    """
    settings = Settings.from_environment()
    for number in _STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
            signal.signal(number, _interrupt)
    with suppress(KeyboardInterrupt, EOFError), ExitStack() as stack:
        stack.enter_context(keyboard.unbuffered())
        services = _start(stack, settings, port, api_port)
        stack.callback(_ignore_stop_signals)
        while (key := keyboard.read_key(0.1)) != b"q":
            if key == b"k":
                services["worker"].process.kill()
            for service in services.values():
                service.restart_if_dead()
    click.echo("\nStopped. Conversations are kept for next time.")


def _start(
    stack: ExitStack, settings: Settings, port: int, api_port: int
) -> dict[str, _Supervised]:
    # Claimed first, so that a clash is reported before a model is downloaded.
    with ports.listen(api_port, "--api-port") as api_spot, ports.listen(port) as app_spot:
        api_port, port = api_spot.getsockname()[1], app_spot.getsockname()[1]
        token = asyncio.run(_token(settings, stack.enter_context(database_of(settings))))
        model = stack.enter_context(ready_model(current_gateway()))

    api_origin, app_url = (f"http://{ports.HOST}:{number}" for number in (api_port, port))
    api_url = f"{api_origin}/api/v1"
    engine_env = {"HWE_DRAIN_SECONDS": _DRAIN_SECONDS, **os.environ, "HWE_MODEL": model}
    app_env = {**os.environ, "API_URL": api_url, "API_TOKEN": token}
    services = {}
    for name, arguments, env in (
        ("API", ["highway_engine", "serve", "--no-worker", f"--port={api_port}"], engine_env),
        ("chat app", ["agentic_bot", f"--port={port}"], app_env),
        ("worker", ["highway_engine", "worker"], engine_env),
    ):
        services[name] = _Supervised(name, arguments, env)
        stack.callback(services[name].stop)
    _wait_until_ready(list(services.values()), api_url, app_url)

    keys = "Press k to kill it, and q to stop." if keyboard.is_attached() else "Ctrl-C stops all."
    click.echo(
        f"""
  Chat app  {click.style(app_url, bold=True, fg="cyan")}
  Console   {api_origin}/console/
  Model     {model}
  Data      {"HWE_DATABASE_URL" if settings.database_url else settings.data_path}

For the console, or for `hwe chat` in another terminal:

  export API_URL={api_url}
  export API_TOKEN={token}

The worker's pid is {services["worker"].process.pid}. {keys}
"""
    )
    return services


async def _token(settings: Settings, database_url: str) -> str:
    """The same token as last time while it is good, so that other terminals keep working."""
    saved = settings.data_path / "demo.token"
    async with Store.open(database_url, settings.encryption_key) as store:
        with suppress(FileNotFoundError, Unauthenticated):
            token = saved.read_text().strip()
            await store.tokens.authenticate(token)
            return token
        expires_at = datetime.now(UTC) + _TOKEN_LIFETIME
        token, _ = await store.tokens.issue(DEMO_TENANT, "demo@localhost", expires_at)
    saved.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    saved.touch(mode=0o600)
    saved.write_text(token)
    return token


def _wait_until_ready(services: list[_Supervised], api_url: str, app_url: str) -> None:
    deadline = time.monotonic() + _START_SECONDS
    with httpx2.Client(trust_env=False) as http:
        while time.monotonic() < deadline:
            for service in services:
                if service.process.poll() is not None:
                    raise Unavailable(f"The {service.name} did not start. Its output is above.")
            with suppress(httpx2.HTTPError):
                health = http.get(f"{api_url}/health").raise_for_status().json()["data"]
                if health["status"] == "healthy" and http.get(f"{app_url}/healthz").is_success:
                    return
            time.sleep(0.05)
    raise Unavailable(f"The demo was not ready after {_START_SECONDS} s. Try `hwe doctor`.")


def _interrupt(*_: object) -> None:
    _ignore_stop_signals()
    raise KeyboardInterrupt


def _ignore_stop_signals() -> None:
    """A second Ctrl-C must not cut the clean-up short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
