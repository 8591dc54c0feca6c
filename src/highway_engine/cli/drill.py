"""`hwe drill`."""

import os
import secrets
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from highway_engine.cli.output import plain, print_fields
from highway_engine.core.errors import InvalidInput
from highway_engine.devtools.drill import Kind, Options, Report, Violation, clocks, run_drill

FAULT_LABELS = {
    Kind.KILL: "Workers killed",
    Kind.FREEZE: "Workers frozen",
    Kind.API: "API restarts",
    Kind.DEPLOY: "Rolling deploys",
    Kind.CRASH: "PostgreSQL crashes",
    Kind.DISCONNECT: "All connections cut",
    Kind.SILENCE: "All connections silenced",
    Kind.READ_ONLY: "Read-only spells",
    Kind.FAILOVER: "Failovers",
    Kind.LOST_TAIL: "Failovers with a lost tail",
    Kind.DATABASE_CLOCK: "Steps of the database's clock",
    Kind.WORKER_CLOCK: "Steps of a worker's clock",
    Kind.CANCEL: "Cancels racing an approval",
    Kind.STOP: "Stops racing an approval",
}
_EXAMPLES = 10


@click.command(context_settings={"show_default": True})
@click.option(
    "--seed", type=int, help="Decides the faults and the conversations. [default: random]"
)
@click.option("--faults", default=50, type=click.IntRange(0), help="How many faults to inject.")
@click.option(
    "--conversations",
    default=300,
    type=click.IntRange(1),
    help="The least number. More begin while faults remain.",
)
@click.option(
    "--sites", default=1, type=click.IntRange(1, 64), help="Installations that share the faults."
)
@click.option(
    "--at-once",
    default=20,
    type=click.IntRange(1, 200),
    help="Conversations at a time, at each site.",
)
@click.option(
    "--grace",
    default=5.0,
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="Added to the time allowed for each recovery, for the drill's own load.",
)
@click.option(
    "--only",
    multiple=True,
    type=click.Choice([kind.value for kind in Kind]),
    help="Inject only this kind of fault. May be repeated.",
)
@click.option(
    "--import",
    "modules",
    multiple=True,
    metavar="MODULE",
    help="A module for the drill's API and workers to import. May be repeated.",
)
@click.option("--keep", is_flag=True, help="Keep the database and the logs even if all is well.")
def drill(
    seed: int | None,
    faults: int,
    conversations: int,
    sites: int,
    at_once: int,
    grace: float,
    only: tuple[str, ...],
    modules: tuple[str, ...],
    keep: bool,
) -> None:
    """Book flights on a scratch engine while breaking it, and count what went wrong.

    It makes a database of its own and never touches yours. It exits with 1 on any violation.
    """
    seed = secrets.randbelow(10**6) if seed is None else seed
    options = Options(seed, faults, conversations, sites, at_once, grace, _kinds(only), modules)
    click.echo(f"Seed {seed}: {faults:,} faults, at least {conversations:,} conversations.")
    # Stop as on Ctrl-C, since a frozen worker cannot notice that the drill has gone.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="hwe-drill-"))
    progress = _Progress(faults)
    try:
        report = run_drill(options, folder, progress.show)
        progress.finish(report)
        keep |= bool(report.violations)
        _print_report(report)
    finally:
        if keep:
            click.echo(f"The database and the logs are in {folder}")
        else:
            shutil.rmtree(folder)
    sys.exit(1 if report.violations else 0)


def _kinds(only: tuple[str, ...]) -> set[Kind]:
    kinds = {Kind(kind) for kind in only or Kind}
    for kind, reason in _impossible().items():
        if kind in only:
            raise InvalidInput(f"The fault '{kind}' cannot be done. {reason}")
        if not only:
            click.echo(f"The fault '{kind}' is left out. {reason}", err=True)
            kinds.remove(kind)
    return kinds


def _impossible() -> dict[Kind, str]:
    reasons = {}
    if not clocks.library():
        reasons[Kind.DATABASE_CLOCK] = reasons[Kind.WORKER_CLOCK] = clocks.NO_LIBRARY
    if os.environ.get("HWE_TEMPORAL_ADDRESS", "").strip():
        reasons[Kind.LOST_TAIL] = "On Temporal, a run whose log has lost its tail cannot go on."
    return reasons


class _Progress:
    """One line that rewrites itself on a terminal, and a line now and then anywhere else."""

    def __init__(self, faults: int) -> None:
        self._faults = faults
        self._is_live = sys.stderr.isatty()
        self._began = self._shown_at = time.monotonic()

    def show(self, report: Report) -> None:
        if time.monotonic() - self._shown_at > (0.2 if self._is_live else 10):
            self._write(report, end="\r" if self._is_live else "\n")

    def finish(self, report: Report) -> None:
        self._write(report, end="\n")

    def _write(self, report: Report, end: str) -> None:
        self._shown_at = time.monotonic()
        line = (
            f"{self._shown_at - self._began:5.0f} s  "
            f"faults {report.faults.total():,}/{self._faults:,}  "
            f"conversations {report.totals['conversations']:,}  "
            f"violations {len(report.violations):,}"
        )
        click.echo(line + end, err=True, nl=False)


def _print_report(report: Report) -> None:
    totals = report.totals
    found = Counter(violation for violation, _ in report.violations)
    counts = {
        "Faults injected": report.faults.total(),
        **{f"  {label}": report.faults[kind] for kind, label in FAULT_LABELS.items()},
        "Conversations": totals["conversations"],
        "  Messages sent": totals["messages"],
        "  Events streamed": totals["events"],
        "  Bookings made": totals["bookings"],
        "  Bookings in doubt, resolved": totals["resolved"],
        "  Runs parked, resumed": totals["parked"],
        "  Approvals refused as too late": totals["refused"],
        "  Logs that lost a tail": totals["cut"],
        "  Events in those tails": totals["lost"],
        "  Streams told to start again": totals["resets"],
        "Violations": found.total(),
        **{f"  {violation}": found[violation] for violation in Violation},
    }
    click.echo()
    print_fields(
        {label: f"{number:>9,}" for label, number in counts.items()}
        | {
            f"Recovery from {kind}": _spread(seconds)
            for kind in Kind
            if (seconds := report.recovery_seconds(kind))
        }
    )
    click.echo()
    for violation, detail in report.violations[:_EXAMPLES]:
        click.echo(plain(f"{violation}: {detail}"))
    if report.violations:
        click.secho("FAILED", fg="red", bold=True)
    else:
        click.secho("PASSED", fg="green", bold=True)


def _spread(seconds: list[float]) -> str:
    median, longest = statistics.median(seconds), max(seconds)
    return f"median {median:.2f} s, longest {longest:.2f} s, of {len(seconds):,}"
