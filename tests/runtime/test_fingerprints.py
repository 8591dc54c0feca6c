import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from highway_engine.core.fingerprints import fingerprint, with_bound_values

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


def test_a_plain_record_counts_and_a_client_does_not():
    class Payee:
        def __init__(self, name):
            self.name = name

    class Client(Payee):
        def pay(self): ...

    assert fingerprint(Payee("jon")) == fingerprint(Payee("jon")) != fingerprint(Payee("kim"))
    assert fingerprint(Client("old key")) == fingerprint(Client("new key"))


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


@dataclass
class Gateway:
    payee: str
    calls: int = 0
    seen: list = field(default_factory=list)

    def charge(self):
        self.calls += 1
        self.seen.append(self.payee)


@dataclass
class Invoice:
    lines: list

    def __call__(self):
        return len(self.lines)


def steps_for(payee):
    calls, seen, gateway, invoice = 0, [], Gateway(payee), Invoice([payee])

    def counting():
        nonlocal calls
        calls += 1
        return payee

    return {
        "method": gateway.charge,
        "dataclass": invoice,
        "nonlocal": counting,
        "list": lambda: seen.append(payee),
        "service": lambda: (gateway.charge(), payee),
        "record": lambda: invoice.lines,
        "keyword": lambda *, to=payee: to,
    }


@pytest.mark.parametrize("how", steps_for(""))
def test_what_a_step_brings_along_counts_but_not_its_own_state(how):
    used = steps_for("jon")[how]
    used()
    steps = used, steps_for("jon")[how], steps_for("ida")[how]
    jon, jon_again, ida = (fingerprint(with_bound_values(step, ())) for step in steps)
    assert jon == jon_again != ida
