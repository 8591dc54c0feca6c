"""The API over bare HTTP: no retries, and statuses in plain sight."""

import json

import httpx2

from tests.rig import PATIENCE, eventually


def data(response):
    assert response.is_success, f"{response.status_code}: {response.text}"
    return response.json()["data"]


class Api(httpx2.Client):
    def __init__(self, url, token):
        headers = {"Authorization": f"Bearer {token}"}
        super().__init__(base_url=url, headers=headers, timeout=PATIENCE * 2, trust_env=False)

    def start(self, workflow, /, **inputs):
        """Start a workflow by its name or its definition."""
        field = "workflow_name" if isinstance(workflow, str) else "workflow_definition"
        started = data(self.post("/workflows", json={field: workflow, "inputs": inputs}))
        return Run(self, started["workflow_run_id"])


class Run:
    def __init__(self, api, run_id):
        self.api = api
        self.id = run_id
        self.path = f"/workflows/{run_id}"

    def get(self, path="", **query):
        return data(self.api.get(self.path + path, params=query))

    def post(self, path, key=None, **body):
        headers = {"X-Idempotency-Key": key} if key else {}
        return self.api.post(self.path + path, json=body, headers=headers)

    def do(self, action, **body):
        return data(self.post(f"/{action}", **body))

    def update(self, name, payload=None, **options):
        return self.do("updates", update_name=name, update_payload=payload, **options)["result"]

    def signal(self, name, payload=None, **options):
        return self.do("signals", signal_name=name, signal_payload=payload, **options)

    def query(self, variable):
        return self.get("/query", variable=variable)["value"]

    def ended(self):
        run = self.get(wait=PATIENCE)
        assert run["ended_at"], run
        return run

    def output(self):
        run = self.ended()
        assert run["status"] == "completed", run
        return run["result"]["output"]

    def wait_status(self, status):
        return eventually(lambda: (run := self.get())["status"] == status and run)

    def events(self, *types):
        events, query = [], {"limit": 1000, "types": ",".join(types)}
        while page := self.get("/events", after=events[-1]["seq"] if events else 0, **query)[
            "events"
        ]:
            events += page
        return events

    def payloads(self, *types):
        return [event["payload"] for event in self.events(*types)]

    def wait_event(self, type, count=1):
        """The payload of the `count`th event of a type."""
        return eventually(lambda: self.payloads(type)[count - 1 :])[0]

    def approvals(self, status="pending"):
        query = {"workflow_run_id": self.id, "status": status}
        return data(self.api.get("/approvals", params=query))["approvals"]

    def stream(self, last_event_id=None, **query):
        """Yields the events of one SSE connection."""
        headers = {"Last-Event-ID": str(last_event_id)} if last_event_id else {}
        url = f"{self.path}/events/stream"
        with self.api.stream("GET", url, params=query, headers=headers) as response:
            assert response.status_code == 200, response.read()
            for line in response.iter_lines():
                if line.startswith("data: "):
                    yield json.loads(line.removeprefix("data: "))
