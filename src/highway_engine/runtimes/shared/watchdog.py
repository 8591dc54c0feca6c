"""Interrupts workflow code that does not yield, since it blocks every run on its worker.

A thread counts ticks, not seconds, so that a suspended process is not taken for a stall. It
interrupts with a signal, which also ends a blocking call, but reaches only the main thread.
"""

import asyncio
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from highway_engine.core.errors import WorkflowStalled

TICK_SECONDS = 0.25
CPU_SECONDS = 4
BLOCKED_TICKS = 20
MAX_TICKS = 80
"""For code that is neither busy nor blocked, as it may only be short of a processor."""
SHOWN_FRAMES = 12

_SIGNAL = signal.SIGURG  # ignored by default, so a late one does no harm

_running: dict[int | None, "Watch"] = {}
"""The watch of the code that each thread is running, by the thread's id."""
_stalled_before: set[tuple[str, CodeType]] = set()
"""Each workflow and function that has stalled. Other runs are interrupted there after one tick."""


class Interrupt(BaseException):
    """Raised in the stalled code. `except Exception` does not catch it."""


class Watch:
    """Watches one run's code. A pass is one call of `run`."""

    def __init__(self, workflow: str) -> None:
        self.workflow = workflow
        self.passes = 0
        self.slow_pass = 0
        self.ticks = 0
        """How long the slow pass has taken."""
        self.cpu_at: float | None = None  # the thread's CPU time at the first tick
        self.stall: WorkflowStalled | None = None

    def run(self, work: Callable[[], None]) -> None:
        """`work` must return once `stall` is set."""
        thread, tracer = threading.get_ident(), sys.gettrace()
        self.passes, self.stall = self.passes + 1, None
        try:
            _running[thread] = self
            work()
            del _running[thread]
        except Interrupt:
            pass
        finally:
            _running.pop(thread, None)
            if self.stall:
                sys.settrace(tracer)

    def is_stalled(self, frame: FrameType) -> bool:
        self.cpu_at = self.cpu_at or time.thread_time()
        cpu = time.thread_time() - self.cpu_at
        is_blocked = self.ticks >= BLOCKED_TICKS and cpu < TICK_SECONDS / 2
        is_known = (self.workflow, frame.f_code) in _stalled_before
        return is_known or is_blocked or cpu >= CPU_SECONDS or self.ticks >= MAX_TICKS


@contextmanager
def watching() -> Iterator[None]:
    stop = threading.Event()
    if threading.current_thread() is threading.main_thread():
        signal.signal(_SIGNAL, _interrupt)
        watcher = threading.Thread(None, _count_ticks, "watchdog", [threading.get_ident(), stop])
        watcher.daemon = True
        watcher.start()
    try:
        yield
    finally:
        stop.set()


def _count_ticks(thread: int, stop: threading.Event) -> None:
    while not stop.wait(TICK_SECONDS):
        if (watch := _running.get(thread)) is None:
            continue
        if watch.slow_pass == watch.passes:
            watch.ticks += 1
            signal.pthread_kill(thread, _SIGNAL)
        else:
            watch.ticks, watch.cpu_at, watch.slow_pass = 0, None, watch.passes


def _interrupt(_: int, frame: FrameType | None) -> None:
    watch = _running.get(threading.get_ident())
    if not (frame and watch and watch.slow_pass == watch.passes):
        return
    frames = _workflow_frames(frame)
    if watch.stall:  # a bare `except` has swallowed the last one, so raise from inside that too
        for each in frames:
            each.f_trace = _raise_at_next_line
        sys.settrace(lambda *_: None)
    elif watch.is_stalled(frame):
        _stalled_before.add((watch.workflow, frame.f_code))
        watch.stall = _stalled(frames)
    else:
        return
    raise Interrupt


def _raise_at_next_line(frame: FrameType, event: str, argument: object) -> Any:
    if event == "line":
        raise Interrupt
    return _raise_at_next_line


def _workflow_frames(frame: FrameType | None) -> list[FrameType]:
    """From the innermost out to the task's own. Between two tasks there are none."""
    frames: list[FrameType] = []
    while frame and frame.f_code is not Watch.run.__code__:
        if frame.f_code is asyncio.Handle._run.__code__:
            return frames
        frames.append(frame)
        frame = frame.f_back
    return []


def _stalled(frames: list[FrameType]) -> WorkflowStalled:
    """The error leaves out the innermost frames of a deep stack, which are usually a library's."""
    shown = [(frame, frame.f_lineno) for frame in reversed(frames[-SHOWN_FRAMES:])]
    stack = "".join(traceback.StackSummary.extract(iter(shown)).format())
    return WorkflowStalled(
        "The workflow's code ran too long without waiting for a step, a message or a timer. "
        "End its loop, or move slow work into a step, and the run continues after the deploy. "
        f"It was interrupted here:\n{stack}"
    )
