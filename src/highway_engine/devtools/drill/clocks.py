"""Wall clocks that can be stepped under a running process, by libfaketime."""

from functools import cache
from pathlib import Path

from highway_engine.core.errors import InvalidInput

NO_LIBRARY = "Clock steps need libfaketime, such as Debian's package `faketime`."


@cache
def library() -> Path | None:
    patterns = "lib*/faketime", "lib/*/faketime", "local/lib/faketime"
    found = (path for each in patterns for path in Path("/usr").glob(f"{each}/libfaketimeMT.so.1"))
    return next(found, None)


def clear_up_after(pid: int) -> None:
    """What the library leaves when a process is killed would stop the next one with that id."""
    for name in (f"faketime_shm_{pid}", f"sem.faketime_sem_{pid}"):
        Path("/dev/shm", name).unlink(missing_ok=True)


class FakeClock:
    """A process that is started with `env` follows it, a second late at most."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self.settings = {
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_CACHE_DURATION": "0",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
        self.env = self.settings | {"LD_PRELOAD": str(library())}

    def step(self, seconds: int) -> None:
        """Put it this far ahead of the true time."""
        if not library():
            raise InvalidInput(NO_LIBRARY)
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{seconds:+}\n")
        draft.chmod(0o644)  # the database server may be another user's
        draft.replace(self._file)
