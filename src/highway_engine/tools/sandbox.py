"""Tenant Python, run by Monty in a process that lives for that one run.

The interpreter has no files, network or environment, and only JSON text crosses the boundary.
"""

import ast
import asyncio
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import msgspec
import pydantic_monty as monty

from highway_engine.core.errors import EngineError, Forbidden, InvalidInput
from highway_engine.core.limits import MAX_VALUE_BYTES
from highway_engine.core.semaphores import keyed_semaphore
from highway_engine.core.values import Json, decode, encode
from highway_engine.settings import ToolSettings
from highway_engine.tools.secrets import excerpt
from highway_engine.tools.source_edits import edited, surrogate_pairs

DEFAULT_SECONDS = 10.0
MAX_SECONDS = 300.0
MAX_SOURCE_LENGTH = 256 * 2**10
MAX_MEMORY_BYTES = 128 * 2**20
MAX_PRINTED_BYTES = 2**20
MAX_PROCESSES = 8
"""For each tenant, so that one tenant's slow code does not delay another's."""

_PRELUDE = "import json as _json\n_input = _json.loads(_input)"

_threads = ThreadPoolExecutor(max_workers=1000, thread_name_prefix="sandbox")


class SandboxResult(msgspec.Struct, frozen=True):
    value: Json
    stdout: str
    stderr: str


class SandboxError(EngineError):
    """The code raised an exception or passed a limit."""

    code = "sandbox_error"
    has_returned = False
    """The code ran to its end, and only its result could not be read."""

    def __init__(
        self, kind: str, reason: str, line: int | None, printed: monty.CollectStreams
    ) -> None:
        self.kind = kind
        self.reason = excerpt(reason)
        self.stdout = _printed_to("stdout", printed)
        super().__init__(f"{kind}: {self.reason}" + (f" (line {line})" if line else ""))


def parse_source(source: str) -> ast.Module:
    if len(source) > MAX_SOURCE_LENGTH:
        raise InvalidInput(f"The source is over the limit of {MAX_SOURCE_LENGTH:,} characters.")
    try:
        return ast.parse(source.encode())  # parsed here, never run here
    except SyntaxError as error:
        raise InvalidInput(f"Syntax error on line {error.lineno}: {error.msg}.") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InvalidInput(f"The source cannot be parsed: {error}.") from None


async def run_sandboxed(
    source: str,
    expression: str = "None",
    input: Json = None,
    *,
    settings: ToolSettings,
    prelude: str = "",
    answer: Callable[[str], str] | None = None,
    seconds: float = DEFAULT_SECONDS,
    timezone: str = "UTC",
    tenant: str = "",
) -> SandboxResult:
    """Run `prelude` and `source`, then evaluate `expression`.

    All three can read `input` as `_input`, and call `_ask`, which runs `answer` in this process.
    """
    if not settings.sandbox:
        raise Forbidden(
            "This server's operator has switched off sandboxed Python (HWE_SANDBOX). "
            "Use an `http` tool, or register a function with `hwe worker --import`."
        )
    seconds = min(seconds, MAX_SECONDS)
    source = source.removeprefix("\ufeff")
    if "\\ud" in source.lower():
        source = edited(source, surrogate_pairs(parse_source(source)))
    snippets = [f"{_PRELUDE}\n{prelude}", f"{source}\nNone", f"_result = {expression}"]
    run = _SandboxRun(snippets, encode(input).decode(), answer, seconds, timezone)
    loop = asyncio.get_running_loop()
    with _translating_errors(run):
        async with keyed_semaphore("sandbox", tenant, at_once=MAX_PROCESSES):
            try:
                text = await asyncio.wait_for(loop.run_in_executor(_threads, run.execute), seconds)
            finally:
                run.end()
        if not isinstance(text, str) or len(text) > MAX_VALUE_BYTES:
            reason = f"the result must be JSON of at most {MAX_VALUE_BYTES:,} bytes"
            raise run.error("LimitExceeded", reason)
        value = decode(text)
    return SandboxResult(
        value, _printed_to("stdout", run.printed), _printed_to("stderr", run.printed)
    )


@dataclass
class _SandboxRun:
    """Monty's blocking API, for a thread. Its async one can abort Python as Python exits."""

    snippets: list[str]
    input: str
    answer: Callable[[str], str] | None
    seconds: float
    timezone: str

    def __post_init__(self) -> None:
        self.printed = monty.CollectStreams(max_bytes=MAX_PRINTED_BYTES)
        self._has_returned = False
        self._pid: int | None = None
        self._ended = threading.Event()

    def execute(self) -> object:
        limits = monty.ResourceLimits(
            max_feed_duration_secs=self.seconds,
            max_memory=MAX_MEMORY_BYTES,
            max_recursion_depth=200,
            max_suspensions=1000,
        )
        policy = monty.OSPolicy(timezone=self.timezone, sleep="call_host")
        with (
            monty.Monty(max_processes=1, request_timeout=self.seconds + 2) as pool,
            pool.checkout(limits=limits, os_policy=policy) as session,
        ):
            self._pid = session.worker_pid
            try:
                return None if self._ended.is_set() else self._feed(session)
            finally:
                self._pid = None

    def end(self) -> None:
        """Kill the process if it is still running, which frees the thread too."""
        self._ended.set()
        if pid := self._pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def error(self, kind: str, reason: str, line: int | None = None) -> SandboxError:
        error = SandboxError(kind, reason, line, self.printed)
        error.has_returned = self._has_returned
        return error

    def _feed(self, session: monty.MontySession) -> object:
        outside = {"_ask": self.answer} if self.answer else {}
        feed = partial(
            session.feed_run, external_lookup=outside, os=self._sleep, print_callback=self.printed
        )
        prelude, source, expression = self.snippets
        feed(prelude, inputs={"_input": self.input})
        feed(source)
        feed(expression)
        self._has_returned = True
        return feed("_json.dumps(_result, allow_nan=False)")

    def _sleep(self, *, name: str, args: tuple[Any, ...], **_: Any) -> object:
        """The one system call that is answered. Monty's own sleep could not be cut short."""
        if name not in ("time.sleep", "asyncio.sleep"):
            return monty.NOT_HANDLED
        self._ended.wait(min(args[0], MAX_SECONDS))
        return None


@contextmanager
def _translating_errors(run: _SandboxRun) -> Iterator[None]:
    try:
        yield
    except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
        # Snippets are numbered from 0, and the tenant's source is the second.
        lines = [frame.line for frame in error.traceback() if frame.filename.endswith("-1>")]
        kind = type(error.exception()).__name__
        line = lines[-1] if lines else None
        raise run.error(kind, error.display("msg"), line) from None
    except TimeoutError:
        raise run.error("TimeoutError", f"the code ran for longer than {run.seconds:g} s") from None
    except (monty.MontyError, msgspec.DecodeError, RecursionError) as error:
        raise run.error(type(error).__name__, str(error)) from None


def _printed_to(stream: Literal["stdout", "stderr"], printed: monty.CollectStreams) -> str:
    return "".join(text for name, text in printed.output if name == stream)
