import os
import subprocess
import sys
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from highway_engine.core.fingerprints import fingerprint

SCALARS = st.integers() | st.text(st.characters()) | st.none()
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(SCALARS, inner), max_leaves=8
)


@given(VALUES, VALUES)
def test_different_values_differ(one, other):
    assert (fingerprint(one) == fingerprint(other)) == (one == other)


@given(st.dictionaries(SCALARS, VALUES))
def test_the_order_of_keys_does_not_count(value):
    assert fingerprint([value]) == fingerprint([dict(reversed(value.items()))])


def test_a_value_with_no_json_form_counts_beside_its_neighbours():
    inputs = [(object(), Path(path), name) for path in "ab" for name in ("jon", "kim")]
    assert len(set(map(fingerprint, inputs * 2))) == 4


def test_every_process_agrees():
    code = """
from highway_engine.core.fingerprints import fingerprint
from tests.runtime.changing import Gateway, Tagged
names = set("abcdefgh")
print(fingerprint([names, Tagged(tags=names), Gateway()]), fingerprint({1: names | {2, None}}))
"""
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(printed) == 1
