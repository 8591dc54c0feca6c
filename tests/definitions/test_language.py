import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from highway_engine.core.errors import EngineError, InvalidInput, LimitExceeded
from highway_engine.language.durations import seconds_of
from highway_engine.language.errors import ExpressionError, Unresolved
from highway_engine.language.meter import WorkMeter
from highway_engine.language.operations import SecretRef
from highway_engine.language.parser import parse_condition
from highway_engine.language.templates import parse_program, parse_template

VALUES = {
    "n": 7,
    "step-1": 1,
    "out": "200\n",
    "name": "Ada",
    "fetch-data": {
        "from": "OSL",
        "content-type": "text",
        "items": [1, 2, {"k": None}],
        "ok": False,
    },
}

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.sampled_from(["{{n}}", "{{", "}}", "' or true or '", "1e99", "9" * 200]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)


class Names(dict):
    def resolve(self, name, keys):
        if name not in self:
            raise Unresolved("no such name.")
        return self[name], keys


def metered(expression, values):
    with WorkMeter("too much").running():
        return expression.evaluate(Names(VALUES | values))


def evaluate(source, **values):
    return metered(parse_condition(source, []), values)


def render(template, **values):
    return metered(parse_template(template, []), values)


@pytest.mark.parametrize(
    "source",
    [
        "{{n}} < 50 and {{ n }} >= 7",
        "1 < n < 8",
        "{{name}} == 'Ada' and '{{name}}!' == \"Ada!\"",
        "{{out}} == '200' and {{out}} == 200 and {{out}} > '30' and {{out}} > 5",
        "{{fetch-data.ok}} == false and not {{fetch-data.ok}} and fetch-data.ok == False",
        "fetch-data.from == 'OSL' and fetch-data.content-type == fetch-data['content-type']",
        "fetch-data.items[2].k == null and fetch-data.items.0 == 1 and fetch-data.items[-2] == 2",
        "fetch-data.items.length == 3 and len(name) == 3",
        "'d' in name and 5 not in fetch-data.items and name contains 'A' and contains(name, 'a')",
        "name in ['Bob', 'Ada'] and 'from' in fetch-data",
        "n - 1 == 6 and 2 + 3 * 4 == 14 and -n % 4 == 1 and n / 2 == 3.5",
        "default(nope.x, 3) == 3 and default(n, 3) == 7",
        "name in ('Bob', 'Ada') and name is not None and step-1 is 1",
        "true or nope",
        "not (false and nope)",
        "parse_json(json(fetch-data)).from == 'OSL' and lower(trim(' A ')) == 'a'",
        "not 'false' and '2027-01-02' > '2026-12-31'",
    ],
)
def test_conditions_that_hold(source):
    assert evaluate(source) is True


@pytest.mark.parametrize(
    "source", ["null < 1", "name > 5", "name > '5'", "n / 0", "name * 3", "1 in n", "1e99 * 1e99"]
)
def test_mixed_types_and_bad_arithmetic_are_errors(source):
    with pytest.raises(ExpressionError):
        evaluate(source)


def test_an_unresolved_path_is_named_with_a_hint():
    with pytest.raises(Unresolved, match=r"'fetch-data.itmes\[0\]'.*Did you mean 'items'"):
        evaluate("fetch-data.itmes[0]")
    with pytest.raises(Unresolved):
        evaluate("name.__class__")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("n = 1", "Did you mean '=='"),
        ("a && b", "Did you mean 'and'"),
        ("lenn(n)", "Did you mean 'len'"),
        ("n ** 2", "expected a value"),
        ("{{n", "'}}'"),
        ("", "expected a value"),
        ("1e999", "smaller number"),
        ("(" * 100 + "1" + ")" * 100, "nest at most 32"),
        ("not " * 100 + "n", "nest at most 32"),
        ("1+" * 3000 + "1", "at most 4,096"),
    ],
)
def test_refused_conditions(source, message):
    with pytest.raises(InvalidInput, match=message):
        parse_condition(source, [])


def test_the_longest_chain_needs_no_deep_stack():
    assert evaluate("1+" * 2000 + "1") == 2001


def test_braces_as_text():
    assert render('{"a": {"b": {{n}}}}') == '{"a": {"b": 7}}'
    assert render("{{{n}}} {{ '{{' }}n}}") == "{7} {{n}}"
    with pytest.raises(InvalidInput, match="For the braces themselves"):
        render('{{"a": 1}}')


def test_in_a_program_only_paths_are_templates():
    program = parse_program("f'{{1}}' {{a: b}} {{name}}!", []).evaluate(Names(VALUES))
    assert program == {"text": ["f'{{1}}' {{a: b}} ", "!"], "values": ["Ada"]}


def test_output_is_bounded():
    with pytest.raises(LimitExceeded):
        render("{{big}}" * 1000, big="x" * 2**20)
    with pytest.raises(LimitExceeded):
        render([{"a": "{{big}}"}] * 1000, big=["x" * 2**20])
    with pytest.raises(LimitExceeded):
        evaluate("json(" * 30 + "big" + ")" * 30, big='"' * 1000)


LARGE = {"text": "x" * 2**20, "rows": [0] * 50_000, "table": [["x" * 1000]] * 1000}
LARGE |= {"index": dict.fromkeys(map(str, range(50_000))), "boxes": json.dumps([[]] * 50_000)}


@pytest.mark.parametrize(
    "costly",
    [
        "1 in rows",
        "'y' in text",
        "table != table",
        "[1] in table",
        "text != text",
        "text == 1",
        "text == true",
        "text < text",
        "not text",
        "len(lower(text)) < 0",
        "len(json(table)) < 0",
        "len([table]) < 0",
        "len(parse_json(boxes)) < 0",
        "default(index[text], false)",
    ],
)
def test_each_way_to_work_on_a_large_value_is_metered(costly):
    assert evaluate(costly, **LARGE) is False
    with pytest.raises(LimitExceeded, match="too much"):
        evaluate(" or ".join([costly] * 60), **LARGE)


@pytest.mark.parametrize(
    "cheap", ["len(table) < 0", "table == null", "'y' in index", "rows[7]", "default(index.y, 0)"]
)
def test_a_glance_at_a_large_value_does_not_cost_its_size(cheap):
    assert not evaluate(" or ".join([cheap] * 150), **LARGE)


@given(json_values)
def test_one_template_keeps_the_value_and_text_holds_it_once(value):
    assert render({"a": ["{{ v }}"]}, v=value) == {"a": [value]}
    inside = render("<{{v}}>", v=value)[1:-1]
    assert (inside if isinstance(value, str) else json.loads(inside)) == value


@given(json_values, json_values)
def test_values_are_bound_and_never_parsed(a, b):
    assert evaluate("{{a}} == {{a}}", a=a) is True
    assert (
        evaluate("a == b", a=a, b=b) == evaluate("b == a", a=a, b=b) != evaluate("a != b", a=a, b=b)
    )
    assert evaluate("{{a}} == 'no' and false", a=a) is False


def _joined(symbols):
    return lambda inner: st.tuples(inner, st.sampled_from(symbols), inner).flatmap(
        lambda parts: st.sampled_from([" ".join(parts), f"({' '.join(parts)})"])
    )


_sums = st.recursive(st.integers(-9, 9).map(str), _joined(["+", "-", "*"]), max_leaves=5)
_tests = _joined(["<", "<=", "==", "!=", ">"])(_sums)


@given(st.recursive(_tests | _tests.map("not {}".format), _joined(["and", "or"]), max_leaves=3))
def test_precedence_is_pythons(source):
    assert evaluate(source) == eval(source)


_TOKENS = [
    *"()[].,'\"\\-+*/%<> 0ab²٣\n",
    "{{",
    "}}",
    "==",
    " in ",
    "not ",
    " or ",
    "len(",
    "json(",
    "default(",
    "1e9",
    ".length",
]


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(_TOKENS), max_size=12).map("".join) | st.text(),
    json_values,
    json_values,
)
def test_any_text_is_evaluated_or_refused_cleanly(source, a, b):
    for run, text in ((evaluate, source), (render, source), (render, f"{{{{{source}}}}}")):
        with contextlib.suppress(EngineError):
            json.dumps(run(text, a=a, b=b), allow_nan=False)


@given(json_values, st.sampled_from(["+", "-", "*", "/", "%", "<", "in", "contains"]), json_values)
def test_any_values_give_json_or_a_clean_error(a, symbol, b):
    with contextlib.suppress(ExpressionError):
        json.dumps(evaluate(f"a {symbol} b", a=a, b=b), allow_nan=False)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("PT0S", 0),
        ("PT0.25S", 0.25),
        ("PT1M30.5S", 90.5),
        ("P1DT3S", 86_403),
        ("P1Y35DT2H", 400 * 86_400 + 7_200),
        ("duration:5", 5),
        (2.5, 2.5),
    ],
)
def test_durations(text, seconds):
    assert seconds_of(text) == seconds


@pytest.mark.parametrize("text", ["P", "PT", "5 minutes", -1, True, "P999Y", None])
def test_not_durations(text):
    with pytest.raises(InvalidInput, match="duration"):
        seconds_of(text)


def test_an_error_calls_a_secret_what_stored_runs_call_it():
    with pytest.raises(Unresolved, match="Secret has no 'part'"):
        parse_condition("token.part", []).evaluate(Names(token=SecretRef("TOKEN")))
