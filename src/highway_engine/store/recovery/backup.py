"""Inspecting, dumping and loading a whole database."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple
from urllib.parse import unquote, urlsplit

from highway_engine.core.errors import EngineError
from highway_engine.store.embedded import postgres_program
from highway_engine.store.migrate import connect_checked

# pg_dump writes this even for a server that is too old to know the setting.
_NEWER_THAN_15 = b"SET transaction_timeout = 0;\n"


class DatabaseInfo(NamedTuple):
    version: int
    is_durable: bool
    is_writable: bool
    migrations: list[str]
    """Empty if no engine has used the database."""


async def inspect_database(url: str) -> DatabaseInfo:
    """Look at a database, and change nothing."""
    connection = await connect_checked(url)
    try:
        is_durable = await connection.fetchval("select current_setting('fsync') = 'on'")
        is_writable = await connection.fetchval("show transaction_read_only") == "off"
        is_used = await connection.fetchval("select to_regclass('migrations') is not null")
        rows = (
            await connection.fetch("select name from migrations order by name") if is_used else []
        )
        version = connection.get_server_version().major
        return DatabaseInfo(version, is_durable, is_writable, [row["name"] for row in rows])
    finally:
        await connection.close()


def dump(url: str, target: IO[bytes]) -> None:
    """Write the database as SQL, all from one snapshot, while it is in use."""
    options = ["--no-owner", "--no-privileges", "--encoding=UTF8"]
    with _running("pg_dump", options, url) as (_, output):
        shutil.copyfileobj(output, target)


def load(url: str, source: IO[bytes]) -> None:
    """Load all of a dump or none of it."""
    options = ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", f"--output={os.devnull}"]
    with _running("psql", options, url) as (script, _):
        # Not --single-transaction, which would commit half of a dump if this process died.
        script.write(b"begin;\n")
        script.write(source.read(4096).replace(_NEWER_THAN_15, b""))
        shutil.copyfileobj(source, script)
        script.write(b"\ncommit;\n")


@contextmanager
def _running(name: str, options: list[str], url: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    # The shipped programs lack TLS, so for a remote server prefer the machine's own.
    is_here = urlsplit(url).hostname in (None, "localhost", "127.0.0.1", "::1")
    program = (None if is_here else shutil.which(name)) or postgres_program(name)
    env = dict(os.environ)
    if password := urlsplit(url).password:  # arguments are visible to every user
        url, env["PGPASSWORD"] = url.replace(f":{password}@", "@", 1), unquote(password)
    if option := re.search(r"(?<=[?&])password=([^&]*)&?", url):
        url, env["PGPASSWORD"] = url.replace(option[0], "").rstrip("?&"), unquote(option[1])
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        process = subprocess.Popen(
            [program, *options, "--no-password", f"--dbname={url}"],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
        )
        assert process.stdin is not None
        assert process.stdout is not None
        with suppress(BrokenPipeError), process:  # it failed, and `errors` says why
            yield process.stdin, process.stdout
        if process.wait():
            errors.seek(0)
            raise EngineError(f"{name} failed: {errors.read(2000).strip()}")
