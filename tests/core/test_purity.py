"""`core` does no I/O, starts no thread and reads no environment variable."""

import re
from pathlib import Path

from highway_engine import core

FORBIDDEN = r"os|threading|concurrent|multiprocessing|subprocess|socket|httpx2|asyncpg"


def test_core_imports_nothing_that_reaches_outside_the_process_or_starts_a_thread():
    pattern = re.compile(rf"^\s*(?:import|from) ({FORBIDDEN})\b|to_thread\(", re.MULTILINE)
    sources = {path.name: path.read_text() for path in Path(core.__file__).parent.glob("*.py")}
    assert "context.py" in sources
    assert [name for name, source in sources.items() if pattern.search(source)] == []
