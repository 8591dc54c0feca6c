"""`hwe serve` and `hwe worker`."""

import asyncio
import gc
import os
import resource
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import click

from highway_engine.api.ports import API_PORT, HOST, listen
from highway_engine.cli.imports import import_modules, import_option
from highway_engine.cli.process_group import Inheritance
from highway_engine.cli.supervisor import Supervisor
from highway_engine.core.flow import served_queues
from highway_engine.engine import Engine
from highway_engine.runtimes.shared import watchdog
from highway_engine.runtimes.shared.worker_loop import WorkerLoop
from highway_engine.settings import Settings
from highway_engine.store.location import database_of
from highway_engine.telemetry import logs
from highway_engine.telemetry.observing import observing, traces_if_configured

EXIT_SECONDS = 5
MAX_PROCESSES = 256

Address: TypeAlias = tuple[str, int]


def _parse_address(ctx: click.Context, _: object, address: str | None) -> Address | None:
    if address is None:
        return None
    host, _, port = address.rpartition(":")
    return host.strip("[]") or HOST, click.IntRange(0, 65535)(port, ctx=ctx)


monitor_option = click.option(
    "--monitor",
    metavar="[HOST:]PORT",
    callback=_parse_address,
    help="Serve /livez, /readyz and /metrics here, with no token. HOST is 127.0.0.1 by default.",
)
processes_option = click.option(
    "--processes",
    type=click.IntRange(1, MAX_PROCESSES),
    metavar="N",
    help="Run N processes, such as one for each core, and replace any that dies.",
)
queue_option = click.option(
    "--queue",
    "queues",
    multiple=True,
    metavar="NAME",
    help="Serve this queue in place of `default`. Repeat it for several, or give '*' for all.",
)
supervised_option = click.option("--supervised", hidden=True)


@dataclass(frozen=True)
class _Options:
    modules: tuple[str, ...]
    queues: tuple[str, ...]
    monitor: Address | None
    processes: int | None
    supervised: str | None
    api: Address | None = None
    with_worker: bool = True
    reload: bool = False


@click.command()
@click.option("--host", default=HOST, show_default=True, help="The address to listen on.")
@click.option("--port", default=API_PORT, show_default=True, type=click.IntRange(0, 65535))
@click.option("--no-worker", is_flag=True, help="Leave the runs to `hwe worker` processes.")
@click.option("--reload", is_flag=True, help="Deploy each change to a .py file. For development.")
@import_option
@queue_option
@processes_option
@monitor_option
@supervised_option
def serve(host: str, port: int, no_worker: bool, **options: Any) -> None:
    """Run the API, with a worker inside."""
    _start(_Options(api=(host, port), with_worker=not no_worker, **options))


@click.command()
@import_option
@queue_option
@processes_option
@monitor_option
@supervised_option
def worker(**options: Any) -> None:
    """Run one more worker. SIGTERM lets its steps finish, then hands over its runs."""
    _start(_Options(**options))


def _start(options: _Options) -> None:
    settings = Settings.from_environment()
    if options.queues:
        if not options.with_worker:
            raise click.UsageError("--queue needs a worker, so it cannot go with --no-worker.")
        settings = replace(settings, queues=served_queues(options.queues))
    logs.configure(settings.log_format, settings.log_level)
    if options.supervised:
        given = Inheritance.parse(options.supervised)
        if given.number > 1:  # the first has logged them
            settings = replace(settings, warnings=())
        return _run(settings, options, given.listener, given.monitor, given.report_ready)
    with (
        _listen(options.api, "--port") as listener,
        _listen(options.monitor, "--monitor") as monitor,
    ):
        greeting = _greeting(listener)
        if not (options.processes or options.reload):
            return _run(settings, options, listener, monitor, partial(logs.announce, greeting))
        supervisor = Supervisor(settings, options.processes or 1, listener, monitor, greeting)
        with database_of(settings):  # an embedded one would stop whenever no process is up
            return asyncio.run(_supervise(supervisor, options))


def _listen(address: Address | None, option: str) -> AbstractContextManager[socket.socket | None]:
    return listen(address[1], option, address[0]) if address else nullcontext()


def _greeting(listener: socket.socket | None) -> str:
    if listener is None:
        return "The worker is ready."
    host, port = listener.getsockname()[:2]
    return f"The API is at http://{host}:{port}/api/v1"


async def _supervise(supervisor: Supervisor, options: _Options) -> None:
    if not options.reload:
        return await supervisor.run(supervisor.serve, _stop_signal())
    from highway_engine.cli.reloading import serve_reloading

    serve = partial(serve_reloading, supervisor, options.modules)
    return await supervisor.run(serve, _stop_signal())


def _stop_signal() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def _run(
    settings: Settings,
    options: _Options,
    listener: socket.socket | None,
    monitor: socket.socket | None,
    on_ready: Callable[[], None],
) -> None:
    import_modules(options.modules)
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
        runner.run(_until_stopped(settings, options, listener, monitor, on_ready))
        # Python would wait for a step's thread to the end, though its run has been handed over.
        deadline = threading.Timer(EXIT_SECONDS, os._exit, [0])
        deadline.daemon = True
        deadline.start()


async def _until_stopped(
    settings: Settings,
    options: _Options,
    listener: socket.socket | None,
    monitor: socket.socket | None,
    on_ready: Callable[[], None],
) -> None:
    stop = _stop_signal()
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
        if options.with_worker:
            await stack.enter_async_context(engine.working())
        on_ready()
        await stop.wait()
