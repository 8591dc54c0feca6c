"""`hwe serve` and `hwe worker`."""

import asyncio
import gc
import os
import resource
import signal
import socket
import threading
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

import click

from highway_engine.api.ports import API_PORT, HOST, listen
from highway_engine.cli.imports import import_modules, import_option
from highway_engine.engine import Engine
from highway_engine.runtimes.shared import watchdog
from highway_engine.runtimes.shared.worker_loop import WorkerLoop
from highway_engine.settings import Settings
from highway_engine.telemetry import logs
from highway_engine.telemetry.observing import observing, traces_if_configured

EXIT_SECONDS = 5


def _listen_for_probes(ctx: click.Context, _: object, address: str | None) -> socket.socket | None:
    if address is None:
        return None
    host, _, port = address.rpartition(":")
    number = click.IntRange(0, 65535)(port, ctx=ctx)
    return ctx.with_resource(listen(number, "--monitor", host.strip("[]") or HOST))


monitor_option = click.option(
    "--monitor",
    metavar="[HOST:]PORT",
    callback=_listen_for_probes,
    help="Serve /livez, /readyz and /metrics here, with no token. HOST is 127.0.0.1 by default.",
)


@click.command()
@click.option("--host", default=HOST, show_default=True, help="The address to listen on.")
@click.option("--port", default=API_PORT, show_default=True, type=click.IntRange(0, 65535))
@click.option("--no-worker", is_flag=True, help="Leave the runs to `hwe worker` processes.")
@click.option("--reload", is_flag=True, help="Deploy each change to a .py file. For development.")
@click.option("--inherit", "inherited", type=int, multiple=True, hidden=True)
@import_option
@monitor_option
def serve(
    host: str,
    port: int,
    no_worker: bool,
    reload: bool,
    inherited: tuple[int, ...],
    modules: tuple[str, ...],
    monitor: socket.socket | None,
) -> None:
    """Run the API, with a worker inside."""
    if inherited:  # a pipe on which to say that it is ready, and the sockets
        ready, *sockets = inherited
        listener, monitor = [*(socket.socket(fileno=fd) for fd in sockets), None][:2]
        for fd in inherited:
            os.set_inheritable(fd, False)
        return _run(modules, listener, monitor, with_worker=not no_worker, ready=ready)
    with listen(port, host=host) as listener:
        if not reload:
            return _run(modules, listener, monitor, with_worker=not no_worker)
        from highway_engine.cli.reloading import serve_reloading

        options = [f"--import={name}" for name in modules] + ["--no-worker"] * no_worker
        return serve_reloading(options, modules, [listener, monitor] if monitor else [listener])


@click.command()
@import_option
@monitor_option
def worker(modules: tuple[str, ...], monitor: socket.socket | None) -> None:
    """Run one more worker. SIGTERM lets its steps finish, then hands over its runs."""
    _run(modules, None, monitor, with_worker=True)


def _run(
    modules: tuple[str, ...],
    listener: socket.socket | None,
    monitor: socket.socket | None,
    *,
    with_worker: bool,
    ready: int | None = None,
) -> None:
    settings = Settings.from_environment()
    logs.configure(settings.log_format, settings.log_level)
    import_modules(modules)
    # A module may set variables, as load_dotenv() does. They count for all that its code uses.
    later = Settings.from_environment()
    settings = replace(
        settings, models=later.models, tools=later.tools, grants=later.grants, traces=later.traces
    )
    with suppress(ValueError, OSError):  # each stream is an open file
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # Turns make short-lived objects by the thousand, so young collections can be rare. Old ones
    # cannot: an evicted run is a cycle. Freezing what was imported keeps those cheap.
    gc.freeze()
    gc.set_threshold(20_000, 5, 3)
    with asyncio.Runner(loop_factory=WorkerLoop) as runner, watchdog.watching():
        runner.run(
            _until_stopped(settings, listener, monitor, with_worker=with_worker, ready=ready)
        )
        # Python would wait for a step's thread to the end, though its run has been handed over.
        deadline = threading.Timer(EXIT_SECONDS, os._exit, [0])
        deadline.daemon = True
        deadline.start()


async def _until_stopped(
    settings: Settings,
    listener: socket.socket | None,
    monitor: socket.socket | None,
    *,
    with_worker: bool,
    ready: int | None = None,
) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    # The worker drains first, so that the API can still deliver its last replies.
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(Engine.open(settings))
        if traces := traces_if_configured(engine.store, settings):
            await stack.enter_async_context(observing(engine.store, engine.context, traces))
        timed = None
        if monitor:
            from highway_engine.api.monitor import monitoring

            timed = await stack.enter_async_context(monitoring(engine, monitor, stop.is_set))
        if listener:
            from highway_engine.api.server import serving

            await stack.enter_async_context(serving(engine, listener, timed))
        if with_worker:
            await stack.enter_async_context(engine.working())
        if listener:
            host, port = listener.getsockname()[:2]
            logs.announce(f"The API is at http://{host}:{port}/api/v1")
        else:
            logs.announce("The worker is ready.")
        if ready:
            os.write(ready, b"\n")
        await stop.wait()
