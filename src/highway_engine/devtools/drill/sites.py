"""Drills several sites at once, each in a process of its own, and adds up their reports.

Much of a fault's time is spent waiting, for a lease or a time-out. Other sites use that time.
"""

import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

from highway_engine.core.errors import EngineError, Unavailable
from highway_engine.devtools.drill.plan import Fault, plan_faults
from highway_engine.devtools.drill.report import Report
from highway_engine.devtools.drill.run import Options, SiteDrill

_REPORT_SECONDS = 0.5

_processes = multiprocessing.get_context("spawn")


def run_drill(options: Options, folder: Path, show_progress: Callable[[Report], None]) -> Report:
    """`folder` is empty, and gets a folder for each site."""
    dealt = _processes.Value("q", 0)
    reports: dict[Connection, Report] = {}
    with ExitStack() as processes, ExitStack() as pipes:
        for number in range(1, options.sites + 1):
            ours, theirs = _processes.Pipe(duplex=False)
            reports[pipes.enter_context(ours)] = Report()
            arguments = options, number, folder / f"site-{number}", dealt, theirs
            with theirs:
                process = _processes.Process(target=_drill_site, args=arguments)
                process.start()
            processes.callback(process.join)
        at_work = list(reports)
        while at_work:
            wait(at_work)
            for pipe in [pipe for pipe in at_work if pipe.poll()]:
                reports[pipe], is_last = _receive(pipe)
                if is_last:
                    at_work.remove(pipe)
            total = sum(reports.values(), Report())
            if total.violations:
                dealt.value = options.faults
            show_progress(total)
    return total


def _receive(pipe: Connection) -> tuple[Report, bool]:
    try:
        news: tuple[Report, bool] | str = pipe.recv()
    except EOFError:
        news = "A site of the drill ended without a report."
    if isinstance(news, str):
        raise Unavailable(news)
    return news


def _drill_site(
    options: Options, number: int, folder: Path, dealt: "Synchronized[int]", pipe: Connection
) -> None:
    """The process cleans up and ends as soon as the parent stops reading its reports."""
    for interruption in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interruption, lambda *_: None)
    reported_at = 0.0

    def send_progress(report: Report) -> None:
        nonlocal reported_at
        if time.monotonic() > reported_at + _REPORT_SECONDS:
            reported_at = time.monotonic()
            pipe.send((report.counts(), False))

    with suppress(BrokenPipeError):
        try:
            drill = SiteDrill(options, number, send_progress)
            pipe.send((drill.run(folder, _deal(options, dealt)), True))
        except EngineError as error:
            pipe.send(str(error))


def _deal(options: Options, dealt: "Synchronized[int]") -> Iterator[Fault]:
    """The sites share one plan. Each takes the next fault when it is ready for one."""
    plan = plan_faults(options.seed, options.faults, options.kinds)
    while True:
        with dealt.get_lock():
            index = dealt.value
            dealt.value += 1
        if index >= len(plan):
            return
        yield plan[index]
