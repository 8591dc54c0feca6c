"""Names the extra to install when a framework is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from highway_engine.core.errors import InvalidInput


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around the import of an adapter."""
    try:
        yield
    except ImportError as error:
        raise InvalidInput(
            f"{error}. Install it with `pip install 'highway-engine[{extra}]'`."
        ) from error
