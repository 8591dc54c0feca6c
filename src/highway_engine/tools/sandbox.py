"""Tenant Python, run by Monty in a process that lives for that one run.

The interpreter has no files, network or environment, and only JSON text crosses the boundary.
"""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal
from weakref import WeakKeyDictionary

import msgspec
import pydantic_monty as monty

from highway_engine.core.errors import EngineError, Forbidden
from highway_engine.core.limits import MAX_VALUE_BYTES
from highway_engine.core.values import Json, decode, encode

DEFAULT_SECONDS = 10.0
MAX_SECONDS = 300.0
MAX_MEMORY_BYTES = 128 * 2**20
MAX_PRINTED_BYTES = 2**20
MAX_PROCESSES = max(4, 2 * (os.cpu_count() or 1))

_MAX_ERROR_LENGTH = 2000
_PRELUDE = "import json as _json\n_input = _json.loads(_input)"

_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


class Outcome(msgspec.Struct, frozen=True):
    value: Json
    stdout: str
    stderr: str


class SandboxError(EngineError):
    """The code raised an exception or passed a limit."""

    code = "sandbox_error"

    def __init__(
        self, kind: str, reason: str, line: int | None, printed: monty.CollectStreams
    ) -> None:
        self.kind = kind
        self.reason = reason[:_MAX_ERROR_LENGTH]
        self.stdout = _printed_to("stdout", printed)
        super().__init__(f"{kind}: {self.reason}" + (f" (line {line})" if line else ""))


def check_enabled() -> None:
    if os.environ.get("HWE_SANDBOX", "on").strip().lower() not in ("", "on", "1", "true"):
        raise Forbidden(
            "This server's operator has switched off sandboxed Python (HWE_SANDBOX). "
            "Use an `http` tool, or register a function with `hwe worker --import`."
        )


async def run_sandboxed(
    source: str,
    expression: str = "None",
    input: Json = None,
    *,
    prelude: str = "",
    seconds: float = DEFAULT_SECONDS,
    timezone: str = "UTC",
) -> Outcome:
    """Run `prelude` and `source`, then evaluate `expression`. All three can read `_input`."""
    check_enabled()
    seconds = min(seconds, MAX_SECONDS)
    printed = monty.CollectStreams(max_bytes=MAX_PRINTED_BYTES)
    limits = monty.ResourceLimits(
        max_feed_duration_secs=seconds,
        max_total_sleep_secs=seconds,
        max_memory=MAX_MEMORY_BYTES,
        max_recursion_depth=200,
        max_suspensions=1000,
    )
    policy = monty.OSPolicy(timezone=timezone, sleep_system_max=MAX_SECONDS + 1)
    slots = _slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(MAX_PROCESSES))
    with _translated(printed, seconds):
        async with (
            slots,
            monty.AsyncMonty(max_processes=1, request_timeout=seconds + 2) as pool,
            pool.checkout(limits=limits, os_policy=policy) as session,
            asyncio.timeout(seconds),
        ):
            given = {"_input": encode(input).decode()}
            await session.feed_run(f"{_PRELUDE}\n{prelude}", inputs=given, print_callback=printed)
            await session.feed_run(f"{source}\nNone", print_callback=printed)
            dump = f"_json.dumps({expression}, allow_nan=False)"
            text = await session.feed_run(dump, print_callback=printed)
    if not isinstance(text, str) or len(text) > MAX_VALUE_BYTES:
        reason = f"the result must be JSON of at most {MAX_VALUE_BYTES:,} bytes"
        raise SandboxError("LimitExceeded", reason, None, printed)
    with _translated(printed, seconds):
        value = decode(text)
    return Outcome(value, _printed_to("stdout", printed), _printed_to("stderr", printed))


@contextmanager
def _translated(printed: monty.CollectStreams, seconds: float) -> Iterator[None]:
    try:
        yield
    except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
        # Snippets are numbered from 0, and the tenant's source is the second.
        lines = [frame.line for frame in error.traceback() if frame.filename.endswith("-1>")]
        kind = type(error.exception()).__name__
        line = lines[-1] if lines else None
        raise SandboxError(kind, error.display("msg"), line, printed) from None
    except TimeoutError:
        reason = f"the code ran for longer than {seconds:g} s"
        raise SandboxError("TimeoutError", reason, None, printed) from None
    except (monty.MontyError, msgspec.DecodeError, RecursionError) as error:
        raise SandboxError(type(error).__name__, str(error), None, printed) from None


def _printed_to(stream: Literal["stdout", "stderr"], printed: monty.CollectStreams) -> str:
    return "".join(text for name, text in printed.output if name == stream)
