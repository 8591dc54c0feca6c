"""An API and a worker as real processes, and chats with them as a client sees them."""

from tests.rig import eventually, free_port
from tests.rig.api import Run, data
from tests.rig.model import ModelServer

MODULES = [
    "tests.agents.workflows",
    "tests.agents.customers",
    "tests.agents.deciding",
    "tests.agents.trips",
    "tests.agents.leaky",
    "tests.agents.loops",
    "tests.agents.librarian",
    "tests.agents.equipped",
]


class Stage:
    def __init__(self, cluster):
        self.cluster = cluster
        self.model_port = free_port()
        with ModelServer(self.model_port) as model:
            self.env = model.env() | {"HWE_ALLOW_HOSTS": "127.0.0.1"}
        cluster.serve(worker=False, imports=MODULES)
        self.api = cluster.api()
        self.chats = []
        self.start_worker()

    def start_worker(self, **env):
        self.worker = self.cluster.worker(imports=MODULES, env=self.env | env)

    def kill_and_replace_worker(self, **env):
        self.worker.kill()
        self.start_worker(**env)

    def restart_native_worker(self):
        """Have the chats replay. Temporal would take 20 s to notice, so there this does nothing."""
        if "HWE_TEMPORAL_ADDRESS" not in self.cluster.env:
            self.kill_and_replace_worker()

    def start(self, workflow, **inputs):
        self.chats.append(Chat(self.api, self.api.start(workflow, **inputs).id))
        return self.chats[-1]

    def chat(self, *tools, inputs=None, **fields):
        return self.start(definition(*tools, **fields), **inputs or {})


def definition(*tools, **fields):
    task = {"task_id": "chat", "operator_type": "agent", "instructions": "You book flights."}
    return {"name": "booking", "tasks": {"chat": task | {"tools": list(tools)} | fields}}


class Chat(Run):
    def send(self, text, **payload):
        return self.update("user_message", {"message": text, **payload})

    def say(self, text, **payload):
        result = self.send(text, **payload)
        assert result["status"] == "success", result
        return result["response"]["response"]

    def tell(self, text, **options):
        """Send a message without waiting for the answer."""
        return self.do(
            "updates",
            update_name="user_message",
            update_payload={"message": text},
            wait=False,
            **options,
        )

    def replies(self, count):
        self.wait_event("update_replied", count)
        return [reply["result"] for reply in self.payloads("update_replied")]

    def turn(self, number):
        """How the chat handed the word back for the `number`th time."""
        return self.wait_event("turn_ended", number)["status"]

    def pending(self, count=1):
        return eventually(lambda: len(found := self.approvals()) == count and found)

    def decide(self, approval, verdict="approve", **body):
        return self.api.post(f"/approvals/{approval['approval_key']}/{verdict}", json=body)

    def approve(self, **body):
        data(self.decide(self.pending()[0], **body))

    def messages(self, role=None):
        return [m for m in self.payloads("message_completed") if role in (None, m["role"])]

    def words(self):
        return [(m["role"], m["content"]) for m in self.query("history") if m["content"]]

    def on_screen(self):
        return on_screen(self.events())


def on_screen(events):
    """The text of the replies that a client has drawn from deltas alone."""
    texts = {}
    for event in events:
        payload = event["payload"]
        if event["event_type"] == "message_delta" and payload["channel"] == "text":
            texts[payload["message_id"]] = texts.get(payload["message_id"], "") + payload["text"]
        elif event["event_type"] == "message_discarded":
            texts.pop(payload["message_id"], None)
    return list(texts.values())


def said(request, role):
    return [message["content"] for message in request.messages if message["role"] == role]


def is_summary(request):
    return request.messages[0]["content"].startswith("Summarise")
