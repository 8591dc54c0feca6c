"""Keeps the lines that a workflow logs from being written again whenever it is replayed."""

import asyncio
import logging
from functools import cache
from typing import Any

from highway_engine.runtimes.shared.loop import WorkflowLoop


@cache
def silence_replays() -> None:
    """A filter covers one logger or handler, but no handler takes a record of a negative level."""
    make_record = logging.getLogRecordFactory()

    def make_unless_replayed(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        loop = asyncio._get_running_loop()
        if isinstance(loop, WorkflowLoop) and loop.is_replaying:
            record.levelno = -1
        return record

    logging.setLogRecordFactory(make_unless_replayed)
