"""Where the settings say that the database is."""

from collections.abc import Iterator
from contextlib import contextmanager

from highway_engine.settings import Settings
from highway_engine.store.database.urls import usable_url
from highway_engine.store.embedded import embedded_database


@contextmanager
def database_of(settings: Settings) -> Iterator[str]:
    """The database's URL. The embedded server runs for as long as any process is in this block."""
    if settings.database_url:
        yield usable_url(settings.database_url)
    else:
        with embedded_database(settings.data_path) as url:
            yield url
