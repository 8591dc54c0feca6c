import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from highway_engine.core.errors import InvalidInput
from highway_engine.core.json_schema import validate, violations
from highway_engine.tools import prepare_arguments

TRIP = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "date": {"type": "string", "format": "date"},
        "seats": {"type": "integer", "minimum": 1, "default": 1},
        "cabin": {"enum": ["economy", "business"]},
        "bags": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/Bag"}}, {"type": "null"}]},
    },
    "required": ["city", "date"],
    "$defs": {"Bag": {"type": "object", "properties": {"kg": {"type": "number", "default": 23}}}},
}


def prepare_one(kind, value):
    return prepare_arguments({"properties": {"x": {"type": kind}}}, {"x": value})


@pytest.mark.parametrize(
    ("kind", "written", "meant"),
    [
        ("integer", "2", 2),
        ("integer", 2.0, 2),
        ("number", "2.5", 2.5),
        ("boolean", "False", False),
        ("string", 482, "482"),
        ("array", "[1]", [1]),
        (["string", "integer"], "007", "007"),
    ],
)
def test_lossless_repairs_are_made(kind, written, meant):
    prepared = prepare_one(kind, written)
    assert prepared.ok
    assert repr(prepared.values["x"]) == repr(meant)


@pytest.mark.parametrize(
    ("kind", "written"),
    [
        *[("integer", text) for text in (2.5, "2.5", "two", True, "1e30")],
        *[("number", text) for text in ("1,000", "NaN", "1e999")],
        *[("boolean", text) for text in ("yes", 1, "1")],
        *[("string", text) for text in (1.10, True, ["a"])],
    ],
)
def test_guesses_are_not_made(kind, written):
    prepared = prepare_one(kind, written)
    assert list(prepared.problems) == ["x"]
    assert prepared.values == {"x": written}


def test_defaults_and_repairs_reach_nested_values():
    raw = {"city": "Rome", "date": "2031-03-03", "cabin": "Business", "bags": [{}, {"kg": "7"}]}
    prepared = prepare_arguments(TRIP, raw | {"seats": None, "undeclared": 1})
    assert prepared.ok
    assert prepared.values == raw | {
        "seats": 1,
        "cabin": "business",
        "bags": [{"kg": 23}, {"kg": 7}],
    }


def test_missing_is_told_apart_from_wrong():
    prepared = prepare_arguments(TRIP, {"city": " ", "date": "2031-02-30", "cabin": None})
    assert (prepared.missing, list(prepared.problems)) == (["city"], ["date"])
    assert prepared.error_message.startswith("Missing required arguments: city. Invalid date: ")


def test_open_schema_keeps_undeclared_names():
    schema = {"properties": {}, "additionalProperties": {"type": "integer"}}
    assert prepare_arguments(schema, {"extra": 1}).values == {"extra": 1}


def test_validation_names_the_field_and_stays_short():
    with pytest.raises(InvalidInput) as caught:
        validate(TRIP, {"city": "Rome", "date": "x" * 100_000})
    assert [fault["field"] for fault in caught.value.details] == ["date"]
    assert len(str(caught.value)) < 400


ANY_JSON = st.recursive(
    st.sampled_from([None, True, 0, 2, 2.0, 2.5, "", "2", "[]", "null", "ECONOMY", "2031-03-03"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("kg"), inner),
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.dictionaries(st.sampled_from([*TRIP["properties"], "other"]), ANY_JSON))
def test_what_was_shown_is_not_changed_by_preparing_it_again(raw):
    prepared = prepare_arguments(TRIP, raw)
    assert prepared.ok == (violations(TRIP, prepared.values) == [])
    assert prepare_arguments(TRIP, prepared.values) == prepared
