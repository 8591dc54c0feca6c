"""A value comes back as it went in, or is refused: over generated types, and both runtimes."""

from collections import Counter
from datetime import date
from importlib import import_module
from random import Random
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
import pytest
from pydantic import AfterValidator, BaseModel

from highway_engine.core.codecs import result_codec
from highway_engine.core.errors import InvalidInput
from highway_engine.core.events import StepCompleted
from highway_engine.core.steps import StepCall
from highway_engine.runtimes.temporal import annotations, calls, wire
from tests.runtime.generated_types import echo_of, generate

CASES = 400

T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    items: list[T]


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


@pytest.mark.parametrize(
    "annotation", [None, Any, Page[date], dict[str, tuple[date, ...] | None], Literal["a", 1]]
)
def test_a_result_type_travels_as_json(annotation):
    call = StepCall("s:1", "s", shape, (1,), result_type=annotation)
    assert through_temporal(call).result_type == annotation


def test_a_result_type_that_no_other_worker_could_find_is_refused():
    for annotation in list[type("Local", (), {})], Annotated[str, AfterValidator(str.lower)]:
        with pytest.raises(InvalidInput, match="result_type"):
            annotations.pack(annotation)


def test_a_step_is_found_in_a_file_whose_name_has_a_hyphen(tmp_path, monkeypatch):
    (tmp_path / "my-steps.py").write_text("def greet(): ...")
    monkeypatch.syspath_prepend(tmp_path)
    greet = import_module("my-steps").greet
    assert through_temporal(StepCall("s:1", "s", greet, ())).function is greet
