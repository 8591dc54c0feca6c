import pytest

STAY = "{'day': datetime.date(2031, 3, 3), 'nights': 2}"


def test_results_come_back_in_their_declared_types(api):
    assert api.start("typed_steps", day="2031-03-01").output() == [
        STAY,
        STAY,
        "Decimal('1.10')",
        "[{'day': datetime.date(2031, 3, 1)}]",
        "datetime.date(2031, 3, 2)",
        "datetime.date(2031, 3, 1)",
        "Bill(total=Decimal('2.10'))",
        "{PosixPath('/srv/a')}",
    ]


@pytest.mark.parametrize(("name", "value"), [("nights", 0), ("nights", "many"), ("day", "soon")])
def test_an_input_that_does_not_fit_fails_the_run_before_any_step(api, name, value):
    run = api.start("typed_steps", **{"day": "2031-03-01", name: value})
    assert f"Invalid {name}" in run.ended()["error"]["message"]
    assert run.events("step_started") == []


def test_a_secret_is_neither_stored_nor_turned_into_asterisks(api, notes):
    run = api.start("secret_step", notes=notes.path)
    assert "holds a secret" in run.ended()["error"]["message"]
    assert notes.calls() == []
    assert "hunter2" not in str(run.events())


def test_a_line_is_logged_once_however_often_the_run_is_replayed(api, server):
    run = api.start("chatty")
    assert [run.update("next") for _ in range(3)] == [0, 1, 2]
    run.ended()
    log = "".join(process.log for process in server.processes)
    assert [log.count(f"line {number} of {run.id}") for number in range(3)] == [1, 1, 1]
