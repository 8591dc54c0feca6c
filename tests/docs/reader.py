"""Runs a page's examples in order, and then the tests among them, as a reader would.

    python -m tests.docs.reader PAGE

Each page has a process of its own, since what it registers cannot be taken back.
"""

import os
import sys
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from tests.docs.pages import examples_of


@contextmanager
def a_server_with_a_support_agent():
    from highway_engine import Agent
    from highway_engine.testing import LocalEngine, ScriptedModel

    Agent("support", "You help with orders.")
    with ScriptedModel() as model, LocalEngine() as engine:
        model.respond = lambda request: "It is on its way."
        os.environ.update(API_URL=engine.client.url, API_TOKEN=engine.token)
        yield {}


@contextmanager
def a_signed_request():
    from standardwebhooks import Webhook

    secret, body, now = "whsec_" + "a" * 32, "{}", datetime.now(UTC)
    headers = {
        "webhook-id": "1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign("1", now, body),
    }
    yield {"secret": secret, "request": SimpleNamespace(body=body, headers=headers)}


@contextmanager
def a_module_of_workflows():
    sys.modules["my_workflows"] = import_module("tests.runtime.workflows")
    yield {}


TAKEN_FOR_GRANTED = {
    "client.md": a_server_with_a_support_agent,
    "temporal.md": a_module_of_workflows,
    "webhooks.md": a_signed_request,
}


def read(page):
    with TAKEN_FOR_GRANTED.get(page.name, lambda: nullcontext({}))() as names:
        names["__name__"] = __name__
        for example in examples_of(page):
            exec(compile(example, page, "exec"), names)
        for name, value in list(names.items()):
            if name.startswith("test_"):
                value()


if __name__ == "__main__":
    read(Path(sys.argv[1]))
