"""`hwe serve --reload`: each change to the code is a rolling deploy on one listening socket."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import watchfiles

from highway_engine.cli.imports import path_of
from highway_engine.cli.process_group import StartFailed
from highway_engine.cli.supervisor import Supervisor
from highway_engine.telemetry import logs

POLL_MILLISECONDS = 100


async def serve_reloading(supervisor: Supervisor, modules: Sequence[str]) -> None:
    # A cached module would hide an edit of the same length within the same second.
    supervisor.env["PYTHONDONTWRITEBYTECODE"] = "1"
    changes = watchfiles.awatch(
        *_folders(modules),
        watch_filter=watchfiles.PythonFilter(),
        rust_timeout=POLL_MILLISECONDS,
        yield_on_timeout=True,  # so that the first server starts once the watch has begun
        ignore_permission_denied=True,
    )
    deploys: set[asyncio.Task[None]] = set()
    is_first = True
    async with asyncio.TaskGroup() as tasks:
        async for changed in changes:
            if changed:
                logs.announce(f"Reloading, as {min(path for _, path in changed)} has changed.")
            if changed or is_first:
                is_first, settled = False, asyncio.Event()
                deploy = tasks.create_task(_deploy(supervisor, list(deploys), settled))
                deploys.add(deploy)
                deploy.add_done_callback(deploys.discard)
                await settled.wait()


def _folders(modules: Sequence[str]) -> set[Path]:
    paths = [path for name in modules if (path := path_of(name))]
    return {Path.cwd(), *(path if path.is_dir() else path.parent for path in paths)}


async def _deploy(
    supervisor: Supervisor, earlier: Sequence[asyncio.Task[None]], settled: asyncio.Event
) -> None:
    """Once the new code is ready, the old finishes its steps and hands over its runs."""

    def take_over() -> None:
        for deploy in earlier:
            deploy.cancel()
        settled.set()

    try:
        await supervisor.serve(take_over)
    except StartFailed:
        is_served = not all(deploy.done() for deploy in earlier)
        state = "The last code that did still serves." if is_served else "Waiting for a change."
        logs.announce(f"The code does not start. {state}")
        settled.set()
