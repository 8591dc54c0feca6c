"""A process's own log: few lines, and no text that a user, a model or a tool wrote."""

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

_MAX_KINDS = 1000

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
        handler.addFilter(withhold_text)
        logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it quotes what servers send
    logging.basicConfig(handlers=[handler])
    logging.getLogger("highway_engine").setLevel(level.upper())
    logging.captureWarnings(True)
    _announcements.setLevel(logging.INFO)


def announce(line: str) -> None:
    """Say something at any log level."""
    _announcements.info(line)


class RedactingHandler(logging.StreamHandler[TextIO]):
    """At every level and for every logger, in tracebacks and their lines of source too."""

    def format(self, record: logging.LogRecord) -> str:
        return redact_message(super().format(record), known_secrets())


@dataclass
class _Spell:
    began: float
    count: int = 0


class Throttle(logging.Filter):
    """Lets the same line with the same cause through a few times a minute, and counts the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._spells: dict[tuple[object, ...], _Spell] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING and not record.name.startswith("highway_engine"):
            return True  # somebody has asked for these
        kind, _, trace = record.exc_info or (None, None, None)
        key = record.pathname, record.lineno, kind, _origin(trace)
        if len(self._spells) > _MAX_KINDS:
            self._spells.clear()
        spell = self._spells.setdefault(key, _Spell(record.created))
        if record.created - spell.began > REPEAT_SECONDS:
            if (dropped := spell.count - REPEATS) > 0:
                record.msg = f"{record.msg} ({dropped:,} more like it were left out)"
            spell.began, spell.count = record.created, 0
        spell.count += 1
        return spell.count <= REPEATS


def withhold_text(record: logging.LogRecord) -> bool:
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
        chain[id(error)] = f"Traceback (most recent call last):\n{frames}{_name(error)}"
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return "\nwhich led to\n".join(reversed(chain.values()))


def _name(error: BaseException) -> str:
    """With the system's or the database's own words, unless those are about a value."""
    words = error.strerror if isinstance(error, OSError) else None
    if isinstance(error, asyncpg.PostgresError) and not isinstance(error, asyncpg.DataError):
        words = error.message
    return ": ".join(filter(None, [type(error).__name__, words]))


def _origin(trace: TracebackType | None) -> tuple[str, int] | None:
    while trace and trace.tb_next:
        trace = trace.tb_next
    return (trace.tb_frame.f_code.co_filename, trace.tb_lineno) if trace else None
