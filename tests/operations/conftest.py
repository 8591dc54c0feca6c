import httpx2
from prometheus_client.parser import text_string_to_metric_families

from tests.rig import PATIENCE, free_port

WORKFLOWS = ["tests.runtime.workflows", "tests.operations.workflows"]
PRIVATE = "my-private-words"


class Monitored:
    """A process that was started with `--monitor`."""

    def __init__(self, cluster, *arguments, env=None):
        self.port = free_port()
        self.process = cluster._start([*arguments, "--monitor", str(self.port)], WORKFLOWS, env)
        self.process.wait_for("The worker is ready" if arguments == ("worker",) else "The API is")

    def get(self, path):
        return httpx2.get(f"http://127.0.0.1:{self.port}{path}", trust_env=False, timeout=PATIENCE)

    def metric(self, name, **labels):
        for family in text_string_to_metric_families(self.get("/metrics").text):
            for sample in family.samples:
                if (sample.name, sample.labels) == (name, labels):
                    return sample.value
        return None


def chat_with(*tools):
    task = {"task_id": "chat", "operator_type": "agent", "tools": list(tools)}
    return {"name": "helpdesk", "tasks": {"chat": task}}
