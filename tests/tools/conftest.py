from uuid import uuid4

import pytest

from highway_engine.core.errors import NotFound
from highway_engine.core.files import Attachment
from highway_engine.core.runs import RunInfo
from highway_engine.core.steps import EngineContext, StepCall
from highway_engine.runtimes.shared.step_attempt import StepAttempt, attempt_step
from highway_engine.settings import Settings
from highway_engine.tools import ToolInvocation, parse_tool_specs, run_tool
from tests.rig.bookings import Bookings
from tests.rig.network import Network


class SavedFiles(list):
    async def save(self, file):
        self.append(file)
        return Attachment(str(len(self) - 1), file.media_type, file.name, len(file.data))


class Vault(dict):
    """The part of a step's services that tools use."""

    memory = None

    def __init__(self):
        self.files = SavedFiles()

    async def get_secret(self, name):
        if name not in self:
            raise NotFound(f"There is no secret named '{name}'.")
        return self[name]


@pytest.fixture(autouse=True)
def network(monkeypatch):
    return Network(monkeypatch)


@pytest.fixture
def shop(network):
    with Bookings() as server:
        network.add("shop.test", server)
        yield server


@pytest.fixture
def vault():
    return Vault()


@pytest.fixture
async def step(vault):
    run = RunInfo(str(uuid4()), "acme", "test")
    return StepAttempt(run, "tool:1", 1, vault, None, EngineContext(Settings()))


@pytest.fixture
def configure(step):
    """Give the step's engine the settings that these variables stand for."""

    def apply(**variables):
        step.engine = EngineContext(Settings.from_environment(variables))

    return apply


@pytest.fixture
def in_step(step):
    """Call a step function as a runtime would."""
    return lambda function, *args: attempt_step(StepCall(step.id, "tool", function, args), step)


@pytest.fixture
def call(in_step):
    """Declare a tool that takes exactly these arguments, and call it."""

    def declare_and_call(fields, /, **arguments):
        parameters = {"type": "object", "properties": {name: {} for name in arguments}}
        [tool] = parse_tool_specs([{"name": "Tool", "parameters": parameters} | fields])
        return in_step(run_tool, ToolInvocation(tool, arguments))

    return declare_and_call
