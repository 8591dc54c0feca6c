"""Runs benchmarks, each time on a fresh database, and prints medians with their range."""

import json
import os
import statistics
from collections import defaultdict
from pathlib import Path

import click
import uvloop

from benchmarks import (
    compare,
    costs,
    flow,
    frameworks,
    large_agents,
    on_temporal,
    processes,
    scale,
    soak,
    storage,
    streaming,
    wide,
)
from benchmarks.site import Site
from benchmarks.workloads import Figures

GROUPS = {
    "compare": [
        compare.highway,
        compare.highway_split,
        compare.restate,
        compare.against_restate,
        compare.temporal,
        compare.dbos,
        compare.absurd,
        compare.langgraph,
    ],
    "scale": [
        compare.highway_remote,
        scale.long_workflow,
        scale.long_agent,
        scale.idle,
        streaming.streaming,
        scale.open_streams,
        scale.flood,
        scale.takeover,
        scale.start_up,
    ],
    "frameworks": [
        frameworks.adapters,
        frameworks.long_adapters,
        frameworks.frameworks_alone,
        frameworks.pydantic_ai_on_dbos,
        frameworks.pydantic_ai_on_temporal,
        frameworks.langgraph_on_postgres,
    ],
    "temporal_runtime": [
        on_temporal.ordinary_activities,
        on_temporal.highway_on_temporal,
        compare.temporal,
        on_temporal.short_steps_on_temporal,
        on_temporal.takeover_on_temporal,
    ],
    "costs": [costs.native_costs, costs.temporal_costs, costs.fleet_costs],
    "wide": [wide.large_runs, wide.long_history, wide.many_runs, large_agents.large_agents],
    "flow": [flow.queued_million],
    "processes_and_limits": [processes.processes, processes.step_limits],
    "storage": [storage.reply_storage, storage.open_chat, storage.steps_page],
    "soak": [soak.soak],
}
BENCHMARKS = {benchmark.__name__: benchmark for group in GROUPS.values() for benchmark in group}
LISTING = "\n\n".join(
    f"\b\n{name}\n" + "\n".join(f"  {each.__name__:<15} {each.__doc__}" for each in group)
    for name, group in GROUPS.items()
)


async def run_once(name: str) -> Figures:
    async with Site.open() as site:
        return await BENCHMARKS[name](site)


def shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@click.command(epilog=LISTING)
@click.argument("names", nargs=-1, type=click.Choice([*GROUPS | BENCHMARKS]), metavar="[NAME]...")
@click.option("--repeats", default=3, show_default=True)
@click.option("--save", type=click.Path(path_type=Path), help="Write every figure here, as JSON.")
def main(names: tuple[str, ...], repeats: int, save: Path | None) -> None:
    """Run benchmarks or groups of them; by default, the group `compare`."""
    chosen = [
        benchmark.__name__
        for name in names or ["compare"]
        for benchmark in GROUPS.get(name) or [BENCHMARKS[name]]
    ]
    results: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in chosen}
    for repeat in range(repeats):  # in turn, so that a noisy minute does not fall on one engine
        for name in chosen:
            click.echo(f"{repeat + 1}/{repeats} {name} (load {os.getloadavg()[0]:.1f})", err=True)
            for figure, value in uvloop.run(run_once(name)).items():
                results[name][figure].append(float(value))
            if save:
                save.write_text(json.dumps(results, indent=1))
    for name, figures in results.items():
        click.echo(f"\n{name}")
        for figure, values in figures.items():
            spread = f"  ({shown(min(values))} to {shown(max(values))})" if repeats > 1 else ""
            click.echo(f"  {figure:<28}{shown(statistics.median(values)):>9}{spread}")


main()
