import pytest

WORKFLOWS = ["tests.runtime.workflows"]


@pytest.fixture(scope="package")
def server(new_cluster):
    with new_cluster() as cluster:
        cluster.serve(imports=WORKFLOWS, env={"HWE_CORS_ORIGINS": "https://app.example"})
        yield cluster


@pytest.fixture
def api(server):
    with server.api() as api:
        yield api


@pytest.fixture
def definition():
    """Makes a definition that ends at once."""

    def make(name, **variables):
        task = {"task_id": "nap", "operator_type": "wait", "wait_for": "PT0S"}
        return {"name": name, "variables": variables, "tasks": {"nap": task}}

    return make
