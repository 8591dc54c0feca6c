import json
import logging

from highway_engine.telemetry.logs import REPEAT_SECONDS, REPEATS, Throttle
from tests.operations.conftest import PRIVATE, WORKFLOWS


def test_a_failing_step_is_logged_a_few_times_as_json_without_its_text(cluster):
    server = cluster.serve(imports=WORKFLOWS, env={"HWE_LOG_FORMAT": "json"})
    with cluster.api() as api:
        run = api.start("choking", words=PRIVATE, attempts=50)
        assert PRIVATE in run.ended()["error"]["message"]
    lines = [json.loads(line) for line in server.log.splitlines()]
    failures = [line for line in lines if run.id in line["message"]]
    assert len(failures) == REPEATS
    assert {"timestamp", "level", "logger"} <= failures[0].keys()
    for part in ("in choke", "KeyError", "ValueError"):
        assert part in failures[0]["exception"]
    assert PRIVATE not in server.log


def test_the_debug_level_shows_messages(cluster):
    server = cluster.serve(imports=WORKFLOWS, env={"HWE_LOG_LEVEL": "debug"})
    with cluster.api() as api:
        api.start("choking", words=PRIVATE).ended()
    assert f"ValueError: Cannot use {PRIVATE}" in server.log


def test_what_was_left_out_is_counted_and_other_lines_get_through():
    def record(at, line=1):
        fields = {"msg": "Failed", "created": at, "lineno": line, "levelno": logging.ERROR}
        return logging.makeLogRecord(fields)

    throttle = Throttle()
    assert sum(throttle.filter(record(0)) for _ in range(REPEATS + 7)) == REPEATS
    assert throttle.filter(record(0, line=2))
    assert throttle.filter(later := record(REPEAT_SECONDS + 1))
    assert later.getMessage() == "Failed (7 more like it were left out)"
