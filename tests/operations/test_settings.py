"""Settings are checked whole at start, and each wrong one is named."""

import json
import os
import subprocess
import sys
from ipaddress import ip_network

import pytest

from highway_engine.core.errors import InvalidInput
from highway_engine.settings import AllowedHosts, Settings

PASSWORD = "hunter2"

WRONG = [
    ("HWE_GUIDED", "bogus", "auto, always or never"),
    ("HWE_MODEL", "gpt-4o", "PROVIDER/NAME"),
    ("HWE_MODEL", "olama/small", "ollama"),
    ("HWE_MODEL_MAP", "big", "OLD=NEW"),
    ("HWE_MODEL_MAP", "a=b,c=", "OLD=NEW"),
    ("HWE_BASE_URL_MAP", "https://a.example=b.example", "https://"),
    ("HWE_MODEL_CONCURRENCY", "0", "above 0"),
    ("HWE_MODEL_CONCURRENCY", "olama=2", "ollama"),
    ("HWE_MODEL_TIMEOUT", "5m", "whole number"),
    ("HWE_CONTEXT_TOKENS", "-1", "above 0"),
    ("HWE_BUSY_RUNS", "0", "above 0"),
    ("HWE_IDLE_BYTES", "1GB", "from 0 up"),
    ("HWE_RETENTION_DAYS", "nan", "above 0"),
    ("HWE_LOG_LEVEL", "loud", "debug, info, warning or error"),
    ("HWE_ALLOW_HOSTS", "http://crm.test", "no scheme"),
    ("HWE_ALLOW_HOSTS", "*.test", "wildcard"),
    ("HWE_ALLOW_HOSTS", "crm.test shop.test", "list hosts"),
    ("HWE_ALLOW_HOSTS", "crm.test:99999", "list hosts"),
    ("HWE_ALLOW_HOSTS", "10.0.0.0/33", "ranges"),
    ("HWE_SANDBOX", "of", "on or off"),
    ("HWE_PYTHON_TENANTS", "acme:", "TENANT:NAME"),
    ("HWE_CORS_ORIGINS", "app.example", "https://"),
    ("HWE_SMTP_FROM", "nobody", "email address"),
    ("HWE_TEMPORAL_TLS", "maybe", "true or false"),
    ("HWE_TEMPORAL_ADDRESS", "localhost:port", "HOST:PORT"),
    ("HWE_SMTP_URL", f"me:{PASSWORD}@mail.test", "smtp://"),
    ("HWE_SMTP_URL", f"smtp://me:{PASSWORD}/@mail.test", "smtp://"),
    ("HWE_DATABASE_URL", f"host=db password={PASSWORD}", "postgresql://"),
    ("HWE_BASE_URL_MAP", f"me:{PASSWORD}@a.example", "OLD=NEW"),
    ("HWE_ALLOW_HOSTS", f"me:{PASSWORD}@crm.test", "list hosts"),
    ("HWE_MODEL", f"https://a.example/?key={PASSWORD}", "PROVIDER/NAME"),
]


def read(**variables):
    return Settings.from_environment(variables)


def error_of(**variables):
    with pytest.raises(InvalidInput) as refusal:
        read(**variables)
    return str(refusal.value)


def hwe(*arguments, **variables):
    command = [sys.executable, "-m", "highway_engine", *arguments]
    env = os.environ | {"API_TOKEN": ""} | variables
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(("name", "value", "remedy"), WRONG)
def test_a_wrong_value_is_named_with_what_it_should_be(name, value, remedy):
    message = error_of(**{name: value})
    assert f"{name} must" in message
    assert remedy in message
    assert PASSWORD not in message


def test_all_wrong_values_are_reported_at_once():
    variables = {name: value for name, value, _ in WRONG}
    _, *lines = error_of(**variables).splitlines()
    assert sorted(line.split()[0] for line in lines) == sorted(variables)


def test_spaces_letter_case_and_empty_values_are_forgiven():
    settings = read(
        HWE_MODEL=" ollama/small:3b ",
        HWE_FALLBACK_MODELS="a, ,openai/b,",
        HWE_MODEL_MAP=" big = small , *=ollama/x=y",
        HWE_MODEL_CONCURRENCY="ollama=2, 64",
        HWE_MODEL_TIMEOUT="030",
        HWE_GUIDED="",
        HWE_BUSY_RUNS=" ",
        HWE_IDLE_RUNS="1e3",
        HWE_RETENTION_DAYS="0.5",
        HWE_SANDBOX=" OFF",
        HWE_TEMPORAL_TLS="True",
        HWE_CORS_ORIGINS="https://a.example http://localhost:3000, *",
        HWE_ALLOW_HOSTS=" CRM_1.test, ::1,[fd00::1]:81,127.0.0.1:9000,,10.1.2.3/16",
        HWE_SMTP_URL="smtps://me%40a.example:p[w]@mail.test",
    )
    models, tools = settings.models, settings.tools
    assert (models.default, models.fallbacks) == ("ollama/small:3b", ("a", "openai/b"))
    assert models.model_map == {"big": "small", "*": "ollama/x=y"}
    assert (models.concurrency, models.timeout, models.guided) == ({"ollama": 2, "": 64}, 30, None)
    assert (settings.busy_runs, settings.idle_runs, settings.retention_days) == (2000, 1000, 0.5)
    assert (tools.sandbox, settings.temporal_tls) == (False, True)
    assert settings.cors_origins == ("https://a.example", "http://localhost:3000", "*")
    hosts = {("crm_1.test", None), ("::1", None), ("fd00::1", 81), ("127.0.0.1", 9000)}
    assert tools.allowed_hosts == AllowedHosts(hosts, (ip_network("10.1.0.0/16"),))
    assert (tools.smtp_url.username, tools.smtp_url.password) == ("me@a.example", "p[w]")


def test_a_list_of_no_tenants_allows_none():
    assert read().grants.allow("acme", "refund")
    assert not read(HWE_PYTHON_TENANTS=",").grants.allow("acme", "refund")


@pytest.mark.parametrize(
    "uses_it",
    [
        {"HWE_MODEL": "openai/big"},
        {"HWE_MODEL": "ollama/small", "HWE_FALLBACK_MODELS": "openai/big"},
        {"HWE_MODEL_MAP": "*=openai/big"},
    ],
)
def test_a_providers_url_is_checked_only_if_a_setting_uses_that_provider(uses_it):
    broken = {"OPENAI_BASE_URL": f"me:{PASSWORD}@a.example"}
    assert read(HWE_MODEL="ollama/small", **broken).models.default == "ollama/small"
    assert read(HWE_MODEL="openai/big", HWE_MODEL_MAP="big=ollama/small", **broken)
    message = error_of(**uses_it, **broken)
    assert "OPENAI_BASE_URL must" in message
    assert PASSWORD not in message


def test_printing_the_settings_shows_no_secret():
    urls = {
        "HWE_DATABASE_URL": "postgresql",
        "HWE_SMTP_URL": "smtp",
        "OPENAI_BASE_URL": "https",
        "HWE_BASE_URL_MAP": "old=https",
    }
    keys = dict.fromkeys(("HWE_SECRET_KEY", "HWE_TEMPORAL_API_KEY", "OPENAI_API_KEY"), PASSWORD)
    settings = read(
        **keys, **{name: f"{start}://me:{PASSWORD}@host" for name, start in urls.items()}
    )
    assert PASSWORD not in repr(settings)


def test_an_unknown_variable_gets_a_warning_with_the_likely_name():
    [warning] = read(HWE_ALLOWED_HOSTS=PASSWORD, OTHER="1").warnings
    assert warning.startswith("HWE_ALLOWED_HOSTS is not a setting")
    assert warning.endswith("Did you mean 'HWE_ALLOW_HOSTS'?")
    assert PASSWORD not in warning


def test_a_worker_logs_the_warning_and_starts(cluster):
    assert "Did you mean 'HWE_GUIDED'?" in cluster.worker(env={"HWE_GUIDE": "never"}).log


def test_an_imported_module_may_set_the_variables_of_tools_and_models(cluster):
    cluster.serve(imports=["tests.operations.sets_variables"])
    with cluster.api() as api:
        refusal = api.post("/workflows", json={"python_dsl": "def get_workflow(): return {}"})
    assert "HWE_SANDBOX" in refusal.text


@pytest.mark.parametrize("command", [["serve", "--port", "0"], ["worker"]])
def test_a_process_does_not_start_with_wrong_settings(command, tmp_path):
    ended = hwe(*command, HWE_GUIDED="bogus", HWE_MODEL_MAP="big", HWE_DATA_DIR=str(tmp_path))
    assert ended.returncode == 1
    assert "HWE_GUIDED must" in ended.stderr
    assert "HWE_MODEL_MAP must" in ended.stderr
    assert "Traceback" not in ended.stderr
    assert not any(tmp_path.iterdir())


def test_the_doctor_reports_wrong_settings():
    ended = hwe("doctor", "--json", HWE_GUIDED="bogus", HWE_SANDBOX="of")
    found = json.loads(ended.stdout)["settings"]
    assert (ended.returncode, found["status"]) == (1, "fail")
    assert "HWE_GUIDED must" in found["detail"]
    assert "HWE_SANDBOX must" in found["detail"]
