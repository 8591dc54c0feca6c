import resource

import pytest

from tests.rig.model import ModelServer

WORKFLOWS = ["tests.runtime.workflows", "tests.safety.workflows"]
MEMORY_CAP = 1500 * 2**20
SETTINGS = {
    "HWE_ALLOW_HOSTS": "127.0.0.1",
    "HWE_PYTHON_TENANTS": "acme, globex:identity, *:public_*",
    "HWE_SHELL_TENANTS": "acme",
    "HWE_STREAMS_PER_TENANT": "3",
}


def capped(process):
    """Past the cap an allocation fails, so a limit that is checked too late fails its test."""
    if hasattr(resource, "prlimit"):
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    return process


@pytest.fixture(scope="package")
def model():
    with ModelServer() as model:
        yield model


@pytest.fixture(scope="package")
def server(new_cluster, model):
    with new_cluster() as cluster:
        capped(cluster.serve(imports=WORKFLOWS, env=SETTINGS | model.env()))
        yield cluster


@pytest.fixture
def api(server):
    with server.api() as api:
        yield api


def task(function, task_id="only", **kwargs):
    return {"task_id": task_id, "operator_type": "task", "function": function, "kwargs": kwargs}


def definition(*tasks, **fields):
    return {"name": "trial", "tasks": {each["task_id"]: each for each in tasks}, **fields}


def agent(*tools):
    return definition({"task_id": "chat", "operator_type": "agent", "tools": list(tools)})
