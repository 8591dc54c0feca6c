from itertools import islice

from highway_engine.core.errors import causes


def test_a_cycle_of_causes_ends():
    first, second = ValueError(), KeyError()
    first.__cause__, second.__cause__ = second, first
    assert list(islice(causes(first), 5)) == [first, second]
