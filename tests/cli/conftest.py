import json

import pytest
from click.testing import CliRunner

from highway_engine.cli import main
from tests.rig.model import ModelServer


class Terminal:
    """Runs `hwe` in this process, which is much quicker than starting one."""

    def __init__(self, env):
        self.env = env

    def __call__(self, *arguments, status=0, input=None, **env):
        result = CliRunner().invoke(
            main, list(map(str, arguments)), input, self.env | env, catch_exceptions=False
        )
        assert status in (None, result.exit_code), result.output
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture(scope="package")
def model():
    with ModelServer() as model:
        yield model


@pytest.fixture(scope="package")
def engine(new_cluster, model):
    with new_cluster() as cluster:
        cluster.serve(imports=["tests.client.workflows"], env=model.env())
        yield cluster


@pytest.fixture
def client(engine, request):
    with engine.client(request.node.originalname) as client:
        yield client


@pytest.fixture
def hwe(engine, request, tmp_path):
    """A terminal of a tenant that only this test uses."""
    token = engine.token(request.node.originalname)
    home = str(tmp_path)
    return Terminal(
        {"API_URL": engine.url, "API_TOKEN": token, "HOME": home, "XDG_CONFIG_HOME": home}
    )
