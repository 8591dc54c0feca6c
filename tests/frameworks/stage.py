"""One server with every framework's agents, a model that obeys its user, and a shop."""

import json
import threading
from collections import defaultdict

from tests.agents.stage import Chat, is_summary
from tests.rig import eventually, free_port
from tests.rig.api import data
from tests.rig.bookings import Answer
from tests.rig.model import Call, Fail, ModelServer, Say

KINDS = ["own", "pydantic", "openai", "langgraph"]
MODULES = [
    f"tests.frameworks.{name}"
    for name in ("four", "in_pydantic_ai", "in_openai_agents", "in_langgraph")
]


def calls(**arguments_by_tool):
    """A message that has the model call these tools, all in one reply."""
    return json.dumps(arguments_by_tool)


def obey(request):
    """Calls the tools that the user names, and otherwise says back what it was last told."""
    if is_summary(request):
        return "They talked."
    # Pydantic AI adds a note of the tools that have gone.
    *_, last = (m for m in request.messages if "no longer available" not in str(m["content"]))
    told, role = last["content"], last["role"]
    if role == "user" and told.startswith("{"):
        return [Call(name, arguments) for name, arguments in json.loads(told).items()]
    if told == "hang":
        return Say("One two three four", hang_after=2)
    return Fail(404, "no such model") if told == "fail" else f"Got {told}"


class Shop:
    """Answers each tool's request with its arguments. A tool that is `held` gets no answer."""

    def __init__(self, bookings):
        self.url, self._bookings = bookings.url, bookings
        self._gates = defaultdict(threading.Event)
        self.held = set()
        bookings.respond = self._respond

    def _respond(self, call):
        if (tool := call.path[1:]) in self.held:
            self._gates[tool].wait()
        return Answer({"result": f"{tool} done"})

    def release(self):
        self.held.clear()
        for gate in self._gates.values():
            gate.set()
        self._gates.clear()

    def requests(self, chat, tool):
        return [c for c in self._bookings.calls if (c.json["run"], c.path[1:]) == (chat.id, tool)]

    def calls(self, chat, tool):
        return [call.json["arguments"] for call in self.requests(chat, tool)]

    def wait_for(self, chat, tool):
        eventually(lambda: self.calls(chat, tool))


class Stage:
    def __init__(self, cluster, **env):
        self.cluster, self.chats, self.model_port = cluster, [], free_port()
        with ModelServer(self.model_port) as model:
            self.env = model.env("openai") | {"HWE_MODEL_OUTAGE_SECONDS": "0"} | env
        self.start_server()
        self.api = cluster.api()

    def start_server(self, **env):
        self.server = self.cluster.serve(imports=MODULES, env=self.env | env)
        self.is_original = not env

    def kill_and_restart(self, **env):
        self.server.kill()
        self.start_server(**env)

    def start(self, workflow, shop, **inputs):
        whose = {"user_id": "ada", "context": {"shop": shop.url, "plan": "gold"}}
        body = {"workflow_name": workflow, "inputs": inputs, **whose}
        self.chats.append(
            Chat(self.api, data(self.api.post("/workflows", json=body))["workflow_run_id"])
        )
        return self.chats[-1]


def steps(chat, *kinds):
    return [p["name"] for p in chat.payloads("step_started") if p["kind"] in kinds]
