from datetime import timedelta
from math import inf, nan

import pytest

from highway_engine import EngineError, Retry


@pytest.mark.parametrize(
    ("asked", "pause"), [(7, 7), (0, 0), ("7", 1), (timedelta(seconds=7), 1), (nan, 1), (-7, 1)]
)
def test_an_error_sets_the_pause_only_with_a_number_of_seconds(asked, pause):
    error = OSError()
    error.retry_after = asked
    assert Retry(delay=1).pause_after(1, error) == pause


def test_a_pause_stays_within_the_calendar():
    pause = Retry(attempts=100, backoff=1e30, max_delay=inf).pause_after(99, OSError())
    assert timedelta(seconds=pause).days == 36500


@pytest.mark.parametrize("delay", [timedelta(seconds=1), "1", -1, nan])
def test_a_delay_that_is_no_number_of_seconds_is_refused(delay):
    with pytest.raises(EngineError, match="Retry's delay"):
        Retry(delay=delay)
