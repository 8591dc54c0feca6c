import json
import re
import subprocess
import sys
import tomllib

import httpx2
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.rig import PATIENCE, eventually, require_program
from tests.rig.cluster import ROOT
from tests.rig.model import ModelServer


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_dependency_is_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    wanted = {canonicalize_name(Requirement(line).name) for group in groups for line in group}
    pinned = set(re.findall(r"^([\w-]+)==", (ROOT / "constraints.txt").read_text(), re.MULTILINE))
    assert wanted - pinned == {project["name"]}, "Run `make constraints`."


@pytest.mark.slow
@pytest.mark.parametrize("folder", [".", "usecases/web/agentic-bot"])
def test_compose_files_are_valid_and_publish_only_on_loopback(folder):
    compose = require_program("docker-compose")
    services = json.loads(run(compose, "config", "--format=json", cwd=ROOT / folder))["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_wheel_runs_the_demo_in_an_empty_environment(cluster, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)  # by way of the sdist
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    (wheel,) = tmp_path.glob("*.whl")
    run(tmp_path / "venv/bin/pip", "install", "-c", ROOT / "constraints.txt", wheel)
    hwe, log = tmp_path / "venv/bin/hwe", tmp_path / "demo.log"

    with ModelServer() as model, log.open("w") as output:
        model.script("Where to?")
        env = cluster.env | model.env() | {"HWE_DATABASE_URL": "", "XDG_CONFIG_HOME": str(tmp_path)}
        command = [hwe, "demo", "--port=0", "--api-port=0"]
        demo = subprocess.Popen(command, cwd=tmp_path, env=env, stdout=output, stderr=output)
        try:
            eventually(lambda: "API_TOKEN" in log.read_text() or demo.poll() is not None, 120)
            text = log.read_text()
            assert "API_TOKEN" in text, text
            for page in re.findall(r"(?:Chat app|Console) +(\S+)", text):
                assert "<html" in httpx2.get(page, trust_env=False).text
            env |= dict(re.findall(r"export (\w+)=(\S+)", text))
            assert run(hwe, "chat", "send", "Hello", cwd=tmp_path, env=env) == "Where to?\n"
            run(hwe, "init", "project", cwd=tmp_path)
        finally:
            demo.terminate()
            assert demo.wait(PATIENCE) == 0
