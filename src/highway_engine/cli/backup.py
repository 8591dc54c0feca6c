"""`hwe backup`, `restore`, `hold` and `release`.

A backup is a ZIP file of SQL and the key to its secrets.
"""

import asyncio
import os
import tempfile
import zlib
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import click

from highway_engine.cli.database import with_store
from highway_engine.core.errors import Conflict, InvalidInput, NotFound
from highway_engine.settings import Settings
from highway_engine.store.location import database_of
from highway_engine.store.recovery.backup import dump, inspect_database, load

_SQL = "database.sql"
_KEY = "secret.key"


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--without-key", is_flag=True, help="Leave out the key that opens tenants' secrets.")
def backup(file: Path, without_key: bool) -> None:
    """Write the whole database to a new FILE. The engine may go on running."""
    settings = Settings.from_environment()
    if file.exists():
        raise Conflict(f"{file} exists already. Choose a new name.")
    key = settings.data_path / _KEY
    with_key = key.exists() and not (without_key or settings.secret_key)
    with database_of(settings) as url:
        if not asyncio.run(inspect_database(url)).migrations:
            raise NotFound("This database is empty. Check HWE_DATA_DIR and HWE_DATABASE_URL.")
        try:
            _write(file, url, key if with_key else None)
        except OSError as error:
            raise InvalidInput(f"Cannot write {file}: {error.strerror}.") from None
    click.echo(f"Wrote {file} ({file.stat().st_size:,} bytes).")
    if with_key:
        click.echo("It holds the key to tenants' secrets, so keep it as you would a password.")
    elif settings.secret_key or key.exists():
        click.echo(
            f"Its secrets open only with {'HWE_SECRET_KEY' if settings.secret_key else key}."
        )


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Load a backup into an empty database or a new HWE_DATA_DIR.

    Its open runs, schedules and queued webhooks are held until you release them.

    Restore only your own backups: one is a script that runs with the database's rights.
    """
    settings = Settings.from_environment()
    try:
        with ZipFile(file) as archive, archive.open(_SQL) as sql, database_of(settings) as url:
            if asyncio.run(inspect_database(url)).migrations:
                raise Conflict(
                    "This database is in use, and a restore overwrites nothing. Set HWE_DATA_DIR "
                    "to a new folder, or HWE_DATABASE_URL to an empty database."
                )
            if _KEY in archive.namelist():
                _install_key(settings, archive.read(_KEY).decode().strip())
            load(url, sql)
            held = with_store(lambda store: store.holds.count())
    except (BadZipFile, KeyError, EOFError, zlib.error) as error:
        raise InvalidInput(f"{file} is not a whole backup ({error}). No data was loaded.") from None
    except OSError as error:
        raise InvalidInput(f"Cannot restore {file}: {error}.") from None
    click.echo(f"Restored. {held.advice}" if any(held) else "Restored.")


@click.command()
def hold() -> None:
    """Hold every tenant's open runs, schedules and queued webhooks.

    A restored dump is held without this. Run it after a point-in-time recovery or a restore of a
    disk's snapshot, before you start a worker.
    """
    held = with_store(lambda store: store.holds.hold())
    click.echo(held.advice if any(held) else "There is nothing to hold.")


@click.command()
def release() -> None:
    """Let every tenant's held runs, schedules and webhooks go on.

    A run does again whatever it did after the backup was made, unrepeatable steps included. So
    first cancel those that must not: `hwe runs list --status paused` shows a tenant's.
    """
    held = with_store(lambda store: store.holds.release())
    click.echo(f"Released {held}." if any(held) else "Nothing is held.")


def _write(file: Path, url: str, key: Path | None) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".hwe-") as folder:
        draft = Path(folder, "backup")
        draft.touch(mode=0o600)
        with draft.open("wb") as output:
            with ZipFile(output, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                with archive.open(_SQL, "w", force_zip64=True) as sql:
                    dump(url, sql)
                if key:
                    archive.write(key, _KEY)
            output.flush()
            os.fsync(output.fileno())
        draft.rename(file)


def _install_key(settings: Settings, key: str) -> None:
    path = settings.data_path / _KEY
    if not (settings.secret_key or path.exists()):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(key)
    if settings.encryption_key() != key:
        remedy = "Unset HWE_SECRET_KEY" if settings.secret_key else f"Move {path} away"
        raise Conflict(f"The backup's secrets need another key than this one. {remedy} first.")
