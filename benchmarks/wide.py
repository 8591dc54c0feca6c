"""Each feature on a large input and on a tenth of it, through the interfaces that users call.

Figures are milliseconds. Time that grows no faster than the job shows as a ratio of ten or less.
"""

import asyncio
import subprocess
import sys
from typing import Any

from benchmarks.console import page_milliseconds
from benchmarks.site import Highway, Site, megabytes
from benchmarks.workloads import Figures, milliseconds
from highway_engine import Client

WAIT = 600


def _task(task_id: str, **fields: Any) -> dict[str, Any]:
    counting = {"operator_type": "task", "function": "tools.simple_counter.init_counter"}
    return {"task_id": task_id, **(fields if "operator_type" in fields else counting | fields)}


def _step(task_id: str, **fields: Any) -> dict[str, Any]:
    work = {"iterations": 1, "delay_seconds": 0}
    function = "tools.long_running.execute_no_manual_heartbeat"
    return _task(task_id, operator_type="task", function=function, kwargs=work, **fields)


def _definition(name: str, *tasks: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "tasks": {task["task_id"]: task for task in tasks}}


def _chain(size: int) -> dict[str, Any]:
    links = [_step(f"t{n}", dependencies=[f"t{n - 1}"] if n else []) for n in range(size)]
    return _definition("chain", *links)


def _foreach(*, parallel: bool) -> dict[str, Any]:
    loop = {"items": "{{items}}", "loop_body": [_step("body")], "parallel": parallel}
    return _definition("loop", _task("each", operator_type="foreach", **loop))


def _branches(size: int) -> dict[str, Any]:
    names = [f"b{n}" for n in range(size)]
    fork = _task(
        "fork",
        operator_type="parallel",
        branches={name: ["work"] for name in names},
        branch_workflows={name: _definition(name, _step("work")) for name in names},
    )
    function = "tools.workflow.wait_for_parallel_branches"
    join = _task("join", function=function, args=["{{fork}}"], dependencies=["fork"])
    return _definition("branches", fork, join)


def _sandboxed(size: int) -> tuple[dict[str, Any], dict[str, Any]]:
    body = _task("code", function="tools.code.exec", args=["print(sum(range(1000)))"])
    loop = _task("each", operator_type="foreach", items="{{items}}", loop_body=[body])
    return _definition("sandboxed", loop), {"items": list(range(size))}


# name: (the large size, the workflow and inputs for a size)
RUNS = {
    "definition_tasks": (2_000, lambda size: (_chain(size), {})),
    "foreach_items": (10_000, lambda size: (_foreach(parallel=False), {"items": [0] * size})),
    "parallel_items": (10_000, lambda size: (_foreach(parallel=True), {"items": [0] * size})),
    "definition_branches": (1_000, lambda size: (_branches(size), {})),
    "python_fan_out": (10_000, lambda size: ("fan_out", {"width": size})),
    "children": (1_000, lambda size: ("family", {"children": size})),
    "result_bytes": (3_000_000, lambda size: ("large", {"size": size})),
    "sandbox_calls": (200, _sandboxed),
}


async def large_runs(site: Site) -> Figures:
    """Big definitions, loops, fan-outs, families, results and sandboxed code, start to end."""
    server = await site.serve()
    client = await site.client()
    figures = {}
    for name, (large, make) in RUNS.items():
        for size in (large // 10, large):
            workflow, inputs = make(size)
            figures[f"{name}_{size}"] = await milliseconds(client.start(workflow, WAIT, **inputs))
    return figures | {"server_megabytes": megabytes(server)}


async def long_history(site: Site) -> Figures:
    """Reading and deleting a log of 100,000 events."""
    server = await site.serve()
    client = await site.client()
    figures = {}
    for size in (10_000, 100_000):
        run_id = (await client.start("fan_out", WAIT, width=size // 2))["workflow_run_id"]
        path = f"/workflows/{run_id}"
        last_row = "[role=option]:has-text('Completed')"
        figures[f"console_{size}"] = await page_milliseconds(client, f"runs/{run_id}", last_row)
        readings = {
            "sse": _download(client, f"{path}/events/stream"),
            "client_events": asyncio.to_thread(_all_events, client, run_id),
            "cli_watch": _hwe(client, "runs", "watch", run_id),
            "steps_page": client.call("GET", f"{path}/steps"),
            "history_query": client.call("GET", f"{path}/query?variable=history"),
            "get_run": client.call("GET", path),
            "delete": client.call("DELETE", path),
        }
        for name, reading in readings.items():
            figures[f"{name}_{size}"] = await milliseconds(reading)
    return figures | {"server_megabytes": megabytes(server)}


async def many_runs(site: Site) -> Figures:
    """Listing among a million runs, then deleting by age."""
    await site.serve()
    client = await site.client()
    await client.open()
    model = (await client.start("fan_out", WAIT, width=0))["workflow_run_id"]
    figures = {}
    for size, more in ((100_000, 100_000), (1_000_000, 900_000)):
        await site.clone_run(model, more)
        cursor = (await client.call("GET", "/workflows?page=1000"))["next_cursor"]
        listings = {
            "newest": "",
            "rare_status": "status=sleeping",
            "rare_name": "workflow_name=chat",
            "children": f"parent_run_id={model}",
            "deep_cursor": f"cursor={cursor}",
        }
        for name, query in listings.items():
            figures[f"{name}_{size}"] = await milliseconds(
                client.call("GET", f"/workflows?{query}")
            )
        figures[f"cli_list_{size}"] = await milliseconds(_hwe(client, "runs", "list"))
        figures[f"console_list_{size}"] = await page_milliseconds(client, "runs", "td .name")
    site.env["HWE_RETENTION_DAYS"] = "1"
    count = "select count(*) from runs"
    before = await site.sql(count)
    site.worker()
    await site.wait_for_workers(2)
    await asyncio.sleep(5)
    return figures | {"retention_runs_per_s": (before - await site.sql(count)) / 5}


async def _download(client: Highway, path: str) -> None:
    async with client.http.get(client.url + path, raise_for_status=True) as response:
        await response.read()


def _all_events(client: Highway, run_id: str) -> None:
    with Client(client.url, client.token) as python_client:
        list(python_client.events(run_id))


async def _hwe(client: Highway, *arguments: str) -> None:
    command = [sys.executable, "-m", "highway_engine", *arguments]
    env = {"API_URL": client.url, "API_TOKEN": client.token}
    await asyncio.to_thread(subprocess.run, command, env=env, check=True, capture_output=True)
