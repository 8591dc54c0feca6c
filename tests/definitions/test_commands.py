"""`hwe validate`, `hwe submit` and `hwe schema`."""

import json
from datetime import datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from highway_engine.cli import main
from highway_engine.core.cron import next_time
from highway_engine.definitions.files import read_definition
from tests.definitions.building import flow, give
from tests.rig import eventually

PYTHON = """\
from highway_dsl import WorkflowBuilder

def get_workflow():
    builder = WorkflowBuilder("greet")
    return builder.task("t", "tools.variables.set", args=["v", "Hé {{who}}"]).build()
"""
WORKFLOW = give(flow("greet"), "t", "Hé {{who}}").build()
SOURCES = {"json": WORKFLOW.to_json(), "yaml": WORKFLOW.to_yaml(), "py": PYTHON}


@pytest.fixture
def hwe(replaying_engine):
    env = {"API_URL": replaying_engine.url, "API_TOKEN": replaying_engine.token()}
    return lambda *words: CliRunner().invoke(
        main, [*map(str, words)], env=env, catch_exceptions=False
    )


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("suffix", SOURCES)
def test_each_format_runs_as_windows_saves_it(hwe, file, suffix):
    path = file(f"greet.{suffix}", "\ufeff" + SOURCES[suffix].replace("\n", "\r\n"))
    assert hwe("validate", "--strict", path).stdout == f"{path}: 'greet' is valid.\n"
    assert json.loads(hwe("submit", path, "-i", "who=Ada", "--wait").stdout) == "Hé Ada"


def test_submit_prints_an_id_or_only_registers(hwe, file, api):
    path = file("greet.json", SOURCES["json"])
    run_id = hwe("submit", path, "--inputs", '{"who": 1}').stdout.strip()
    assert api.get(f"/workflows/{run_id}").json()["data"]["inputs"] == {"who": 1}
    stored = json.loads(hwe("submit", path, "--register", "--json").stdout)
    assert api.start(stored["workflow_name"], who="Bo").output() == "Hé Bo"
    failed = hwe("submit", path, "--wait")
    assert (failed.exit_code, "Cannot resolve 'who'" in failed.stderr) == (1, True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"name": "a",}', "line 1"),
        ("a.json", '{"name": "a", "name": "b"}', "'name' appears twice"),
        ("a.json", '{"name": "a", "variables": {"x": NaN}}', "cannot be stored as JSON"),
        ("a.json", "[" * 100_000, "nests too deeply"),
        ("a.json", '{"name": "é"}'.encode("latin-1"), "Save it as UTF-8"),
        ("a.yaml", "# to do", "Expected an object"),
        ("a.yaml", "- " * 900, "nests too deeply"),
        ("a.yaml", "name: a\nname: b", "'name' appears twice"),
        ("a.yaml", "name: a\nitems: {{xs}}", "line 2: a value that begins with {{ needs quotes"),
        ("a.yaml", "name: !!int five", "'five' does not fit"),
        ("a.yaml", "name: !!python/name:os.getcwd ''", "has the tag"),
        (
            "a.yaml",
            "name: a\ntasks:\n  t: {operator_type: wiat}",
            "tasks.t.operator_type: 'wiat' is not known. Did you mean 'wait'?",
        ),
        ("a.yaml", "name: a\nschedule: */5 * * * *", "begins with * needs quotes"),
        ("a.yaml", "name: a\nschedule: * * * * *", "begins with * needs quotes"),
        ("a.yaml", "name: a\nschedule: @daily", "begins with @ needs quotes"),
        ("a.yaml", "name: a\nstart_date: 2031-03-01", "needs a date and a time of day"),
        ("a.py", "def get_workflow(:", "line 1"),
        ("a.py", PYTHON.encode("utf-16"), "Save it as UTF-8"),
        ("a.py", PYTHON.encode("utf-16-le"), "Save it as UTF-8"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_file_gets_a_message(hwe, file, name, content, message):
    result = hwe("validate", file(name, content))
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_validate_goes_through_all_files_and_can_fail_on_warnings(hwe, file, tmp_path):
    warned = file("a.json", json.dumps(json.loads(SOURCES["json"]) | {"catchup": True}))
    assert (hwe("validate", warned).exit_code, hwe("validate", "--strict", warned).exit_code) == (
        0,
        1,
    )
    result = hwe("validate", tmp_path / "absent.json", warned)
    assert result.exit_code == 1
    assert all(text in result.output for text in ("No such file", "warning: catchup", "is valid"))


def test_yaml_text_stays_text(file):
    text = (
        "base: &b {a: 1}\nv: [no, 007, 12:30, 2027-01-02, '1', 1.5, True, ~]\n200: {<<: *b, on: 2}"
    )
    assert read_definition(file("a.yml", text)) == {
        "base": {"a": 1},
        "v": ["no", "007", "12:30", "2027-01-02", "1", 1.5, True, None],
        "200": {"a": 1, "on": 2},
    }


def test_yaml_has_the_numbers_of_json_and_a_tag_makes_text(file):
    tagged = read_definition(file("b.yml", "[!!int '5', !!float 5, !!bool 'true', !!null '']"))
    assert repr(tagged) == "[5, 5.0, True, None]"
    values = read_definition(file("a.yml", "[1e3, -2E-2, 1.5e1, !!str 5, !!str true, !!str , 1e]"))
    assert values == [1000, -0.02, 15, "5", "true", "", "1e"]


@pytest.mark.parametrize(
    ("cron", "first"),
    [
        ("@hourly", "2031-03-05T11:00"),
        ("@daily", "2031-03-06T00:00"),
        (" @Midnight ", "2031-03-06T00:00"),
        ("@weekly", "2031-03-09T00:00"),
        ("@monthly", "2031-04-01T00:00"),
        ("@yearly", "2032-01-01T00:00"),
        ("@annually", "2032-01-01T00:00"),
    ],
)
def test_cron_has_its_usual_names(cron, first):
    fires = next_time(cron, "Asia/Tokyo", datetime.fromisoformat("2031-03-05T10:30+09:00"))
    assert fires == datetime.fromisoformat(f"{first}+09:00")


def test_the_schema_is_printed_and_served(hwe, api):
    assert json.loads(hwe("schema").stdout) == api.get("/definition.schema.json").json()


def test_the_manuals_first_example_pays_only_what_may_be_paid(api, file, service):
    manual = (Path(__file__).parents[2] / "docs/reference/definitions.md").read_text()
    refund = read_definition(file("refund.yaml", manual.split("```yaml")[1].split("```")[0]))
    api.put("/secrets/PAYMENTS", json={"value": "key"})
    api.start(refund, amount=5, payments_url=service.url).output()
    for amount, verdict, status in ((200, "approve", "completed"), (300, "reject", "failed")):
        run = api.start(refund, amount=amount, payments_url=service.url)
        (approval,) = eventually(run.approvals)
        api.post(f"/approvals/{approval['approval_key']}/{verdict}", json={})
        assert run.ended()["status"] == status
    assert [call.json["amount"] for call in service.calls] == [5, 200]


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        ("a.yaml", "name: a\ntasks:\n\tt: {}\n", r"That line is '\tt: {}'"),
        ("a.json", '{\n// note\n"name": "a"}', "That line is '// note'"),
        ("a.json", "\n", "The file is empty."),
    ],
)
def test_a_file_that_does_not_parse_is_shown_where_it_fails(hwe, file, name, text, shown):
    result = hwe("validate", file(name, text))
    assert (result.exit_code, shown in result.output) == (1, True), result.output
