"""A value comes back as it went in, or is refused: over generated types, and both runtimes."""

from collections import Counter
from random import Random

import msgspec
import pytest

from highway_engine.core.codecs import result_codec
from highway_engine.core.errors import InvalidInput
from highway_engine.core.events import StepCompleted
from highway_engine.core.steps import StepCall
from highway_engine.runtimes.temporal import calls, wire
from tests.runtime.generated_types import echo_of, generate

CASES = 400


def shape(value):
    """Equality alone takes 1 for True, and a tuple for a NamedTuple."""
    if isinstance(value, dict):
        return [(shape(key), shape(item)) for key, item in value.items()]
    if isinstance(value, list | tuple | set | frozenset):
        return type(value), [shape(item) for item in value]
    return type(value), value


def natively(call):
    return call


def through_temporal(call):
    invocation = msgspec.json.decode(msgspec.json.encode(calls.pack(call)), type=wire.Invocation)
    return calls.unpack(invocation, StepCall(call.id, call.name, calls.function_of(invocation), ()))


@pytest.mark.parametrize("deliver", [natively, through_temporal])
def test_a_value_comes_back_or_is_refused(deliver):
    outcomes = Counter()
    for seed in range(CASES):
        annotation, value = generate(Random(seed), 1 + seed % 3)
        echo, received = echo_of(annotation)
        codec = result_codec(echo)
        if codec and codec.refusal:
            outcomes["refused by its type"] += 1
            continue
        call = deliver(StepCall("echo:1", "echo", echo, (value,)))
        if call.function is not echo:
            outcomes["refused by its value"] += 1
            continue
        try:
            event = call.returned(echo(*call.args))
        except InvalidInput as error:
            # A model decides for itself how its bytes are written, and which of a union it reads.
            assert "UTF-8" in str(error).upper() or "would come back as" in str(error), seed  # noqa: PT017
            outcomes["refused by its value"] += 1
            continue
        stored = event.read(StepCompleted).output
        returned = codec.load(stored) if codec else stored
        assert shape(received[0]) == shape(returned) == shape(value), seed
        outcomes["came back"] += 1
    assert outcomes["came back"] > 0.8 * CASES, outcomes
    assert outcomes["refused by its value"] < 0.03 * CASES, outcomes
