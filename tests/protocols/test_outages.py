"""A model's outage, as each protocol's client sees it."""

from uuid import uuid4

import pytest

from tests.protocols import test_agui, test_ai_sdk
from tests.protocols.test_agui import HELLO, events_of
from tests.rig.api import Api
from tests.rig.model import Fail, Say


@pytest.fixture
def user(site):
    site.model.script(Say("Half a reply", cut_after=2), Fail(503, "gpu-7 is down"), "Back.")
    with Api(site.url, site.token_of("ada")) as api:
        yield api


def test_agui_has_each_wait_as_a_custom_event(user):
    events = events_of(test_agui.post(user, "/agui/cashier", str(uuid4()), [HELLO]))
    waits = [event["value"] for event in events if event.get("name") == "model_retrying"]
    assert [wait["attempt"] for wait in waits] == [1, 2]
    assert (events[-1]["type"], "gpu-7" in str(events)) == ("RUN_FINISHED", False)


def test_the_ai_sdk_has_each_wait_as_a_data_part(user):
    events = events_of(test_ai_sdk.post(user, str(uuid4()), test_ai_sdk.message("Hello")))
    waits = [event["data"] for event in events if event["type"] == "data-retrying"]
    assert [wait["attempt"] for wait in waits] == [1, 2]
    assert (events[-1]["type"], "gpu-7" in str(events)) == ("finish", False)
