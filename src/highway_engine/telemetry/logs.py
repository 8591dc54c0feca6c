"""Logging setup. It throttles repeats, and keeps out the text of users, models and tools."""

import logging
import sys
import traceback
from dataclasses import dataclass
from types import TracebackType
from typing import TextIO

import asyncpg

from highway_engine.core.redaction import known_secrets, redact_message

REPEATS = 3
REPEAT_SECONDS = 60

_MAX_WINDOWS = 1000

_announcements = logging.getLogger("highway_engine.process")


def configure(format: str, level: str) -> None:
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    if format == "json":
        from pythonjsonlogger.json import JsonFormatter

        formatter = JsonFormatter(
            "%(levelname)s %(name)s %(message)s %(process)s",
            rename_fields={"levelname": "level", "name": "logger", "exc_info": "exception"},
            timestamp=True,
        )
    handler = RedactingHandler(sys.stderr)
    handler.setFormatter(formatter)
    if level != "debug":
        handler.addFilter(Throttle())
        handler.addFilter(strip_exception_text)
        logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it quotes what servers send
    logging.basicConfig(handlers=[handler])
    logging.getLogger("highway_engine").setLevel(level.upper())
    logging.captureWarnings(True)
    _announcements.setLevel(logging.INFO)


def announce(line: str) -> None:
    """Log a line whatever the configured level is."""
    _announcements.info(line)


class RedactingHandler(logging.StreamHandler[TextIO]):
    """Removes secrets from every record, including tracebacks and their source lines."""

    def format(self, record: logging.LogRecord) -> str:
        return redact_message(super().format(record), known_secrets())


@dataclass
class _Window:
    began: float
    count: int = 0


class Throttle(logging.Filter):
    """Passes a few records a minute from each source line and cause, and counts the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[tuple[object, ...], _Window] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING and not record.name.startswith("highway_engine"):
            return True  # the application enabled these itself
        if record.name == _announcements.name:  # all have one source line, and none is noise
            return True
        kind, _, trace = record.exc_info or (None, None, None)
        key = record.pathname, record.lineno, kind, _origin(trace)
        if len(self._windows) > _MAX_WINDOWS:
            self._windows.clear()
        window = self._windows.setdefault(key, _Window(record.created))
        if record.created - window.began > REPEAT_SECONDS:
            if (dropped := window.count - REPEATS) > 0:
                record.msg = f"{record.msg} ({dropped:,} more like it were left out)"
            window.began, window.count = record.created, 0
        window.count += 1
        return window.count <= REPEATS


def strip_exception_text(record: logging.LogRecord) -> bool:
    """An exception's message may quote anything, so only its type and its frames are shown."""
    if record.name == "asyncio":  # the later lines show the task, with its exception or result
        record.msg, record.args = record.getMessage().partition("\n")[0], ()
    if record.exc_info and (error := record.exc_info[1]):
        record.exc_info, record.exc_text = None, _without_messages(error)
    return True


def _without_messages(error: BaseException | None) -> str:
    chain: dict[int, str] = {}
    while error is not None and id(error) not in chain:
        frames = "".join(traceback.format_tb(error.__traceback__))
        chain[id(error)] = f"Traceback (most recent call last):\n{frames}{_summary(error)}"
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return "\nwhich led to\n".join(reversed(chain.values()))


def _summary(error: BaseException) -> str:
    """The error's type, with the OS's or the database's message unless that may quote a value."""
    reason = error.strerror if isinstance(error, OSError) else None
    if isinstance(error, asyncpg.PostgresError) and not isinstance(error, asyncpg.DataError):
        reason = error.message
    return ": ".join(filter(None, [type(error).__name__, reason]))


def _origin(trace: TracebackType | None) -> tuple[str, int] | None:
    while trace and trace.tb_next:
        trace = trace.tb_next
    return (trace.tb_frame.f_code.co_filename, trace.tb_lineno) if trace else None
