import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)  # fmt: skip


def test_a_run_logs_its_step_and_its_result(api):
    run = api.start("identity", value="hello")
    assert run.output() == "hello"
    assert [(event["seq"], event["event_type"]) for event in run.events()] == [
        (1, "workflow_started"),
        (2, "step_started"),
        (3, "step_completed"),
        (4, "workflow_completed"),
    ]


@settings(max_examples=40)
@given(JSON)
def test_any_json_comes_back_unchanged(api, value):
    assert api.start("identity", value=value).output() == value


@pytest.mark.parametrize(
    "text", ["a\x00b", "🛫 \u2028 مرحبا \\u0000 {{x}} '); --", "x" * 3_000_000]
)
def test_any_text_comes_back_as_a_result_and_as_an_error(api, text):
    assert api.start("identity", value=text).output() == text
    assert api.start("raising", message=text[:1000]).ended()["error"]["message"] == text[:1000]


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("nan", "not JSON compliant"),
        ("object", "object has no JSON form"),
        ("surrogate", "surrogates"),
        ("huge", "over the limit"),
        ("error", "half \\ud83d and \x00"),
        ("exit", "3"),
    ],
)
def test_what_cannot_be_stored_fails_the_step_with_the_reason(api, kind, cause):
    run = api.start("bad_result", kind=kind)
    assert cause in run.ended()["error"]["message"]
    assert len(run.events("step_started")) == 1


def test_a_step_is_retried_with_backoff_under_one_idempotency_key(api, notes):
    run = api.start("flaky", path=notes.path, succeeds_on=3, attempts=3, delay=0.1)
    assert run.output() == 3
    assert len({key for _, key in notes.lines()}) == 1
    (step,) = run.get("/steps")["steps"]
    assert [attempt["error"] and attempt["error"]["message"] for attempt in step["attempts"]] == [
        "try 1 failed",
        "try 2 failed",
        None,
    ]
    assert step["duration_seconds"] >= 0.1 + 0.2


def test_the_last_failure_fails_the_run(api, notes):
    run = api.start("flaky", path=notes.path, succeeds_on=9, attempts=2)
    error = {"code": "exception", "type": "ValueError", "message": "try 2 failed"}
    assert run.ended()["error"] == error


def test_a_non_retryable_error_is_not_retried(api):
    run = api.start("raising", message="no")
    assert run.ended()["error"]["code"] == "non_retryable"
    assert len(run.events("step_started")) == 1


@pytest.mark.parametrize(
    ("repeatable", "outcome", "attempts"),
    [(True, ["StepFailed", "step_timeout"], 2), (False, ["OutcomeUnknown", "outcome_unknown"], 1)],
)
def test_only_a_repeatable_step_is_retried_after_a_time_out(api, repeatable, outcome, attempts):
    run = api.start("slow", repeatable=repeatable)
    assert run.output() == outcome
    assert len(run.events("step_started")) == attempts


def test_inputs_and_results_have_their_declared_types(api):
    run = api.start("typed", day="2031-05-04")
    run.wait_status("sleeping")
    run.signal("go")
    assert run.output() == ["Quote", "Fare", 2031]


def test_a_wide_fan_out(api):
    assert api.start("fan_out", width=1500).output() == sum(range(1500))


@pytest.mark.parametrize(
    ("how", "advice"),
    [
        ("thread", "ctx.step()"),
        ("forge", "engine's event types"),
        ("deadlock", "blocked on something other than `ctx`"),
    ],
)
def test_code_that_cannot_be_replayed_fails_with_advice(api, how, advice):
    assert advice in api.start("misuse", how=how).ended()["error"]["message"]
