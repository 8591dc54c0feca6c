import pytest

from tests.rig import free_port
from tests.rig.model import NO_TOOL_SUPPORT, Call, ModelServer


@pytest.fixture
def settings(engine):
    return {"HWE_DATABASE_URL": engine.database_url}


def test_a_sound_installation_passes(hwe, settings):
    with ModelServer() as model:
        model.script("Hello", Call("GetWeather", {"city": "Oslo"}))
        found = hwe.json("doctor", **settings, **model.env())
    assert {found[name]["status"] for name in ("database", "api", "model", "tools")} == {"ok"}


@pytest.mark.parametrize("refusals", [[], [NO_TOOL_SUPPORT]])
def test_a_model_that_calls_no_tool_is_not_ok(hwe, settings, refusals):
    with ModelServer() as model:
        model.script("Hello", *refusals)
        model.respond = lambda request: "It is sunny."
        assert "ok    tools" not in hwe("doctor", status=None, **settings, **model.env()).stdout


def test_every_fault_is_reported(hwe):
    closed = f"127.0.0.1:{free_port()}"
    broken = {
        "HWE_DATABASE_URL": f"postgresql://me:hunter2@{closed}/db",
        "HWE_MODEL": "ollama/any",
        "OLLAMA_HOST": closed,
        "API_TOKEN": "hw_k1_wrong",
    }
    output = hwe("doctor", status=1, **broken).stdout
    failed = [line.split()[1] for line in output.splitlines() if line.startswith("fail")]
    assert failed == ["database", "api", "model"]
    assert "hunter2" not in output


def test_a_newer_database_is_reported(hwe, cluster):
    cluster.sql("insert into migrations (name) values ('9999_future')")
    found = hwe.json("doctor", status=1, HWE_DATABASE_URL=cluster.database_url, HWE_MODEL="")
    assert "newer release" in found["database"]["detail"]
