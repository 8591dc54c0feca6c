from pathlib import Path

import pytest

from tests.rig import eventually

WORKFLOWS = [
    "tests.runtime.workflows",
    "tests.runtime.rerun_workflows",
    "tests.runtime.ordinary",
    "tests.runtime.typed",
]
MODES = {"resident": {}, "replaying": {"HWE_IDLE_RUNS": "0"}}


class Notes:
    """What the steps of `workflows` have noted."""

    def __init__(self, path):
        self.path = str(path)
        path.touch()

    def lines(self):
        return [line.split() for line in Path(self.path).read_text().splitlines()]

    def calls(self):
        return [what for what, _ in self.lines()]

    def wait_for(self, what, count=1):
        eventually(lambda: self.calls().count(what) >= count)

    def release(self, what):
        Path(f"{self.path}.{what}").touch()


@pytest.fixture
def notes(tmp_path):
    return Notes(tmp_path / "notes")


@pytest.fixture(scope="package", params=MODES)
def server(request, new_cluster):
    """A server that keeps runs in memory, and one that replays them at every wait."""
    with new_cluster() as cluster:
        cluster.serve(imports=WORKFLOWS, env=MODES[request.param])
        yield cluster


@pytest.fixture
def api(server):
    with server.api() as api:
        yield api
