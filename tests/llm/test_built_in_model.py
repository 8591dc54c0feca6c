"""The trip planner on the built-in model, with real weights. It needs 4 GB and some minutes."""

import json
import tempfile
from datetime import UTC, datetime, timedelta
from itertools import islice
from unittest.mock import patch

import psutil
import pytest
from agentic_bot import workflow_path

from highway_engine.settings.models import BUILT_IN_MODEL
from highway_engine.small_models.local.files import ModelFiles, is_held
from highway_engine.small_models.local.weights import gguf_file
from tests.agents.stage import Chat
from tests.rig.bookings import Answer, Bookings

pytestmark = [pytest.mark.slow, pytest.mark.long, pytest.mark.timeout(1800)]

SOURCE = BUILT_IN_MODEL.removeprefix("local/")
GUIDE = b"""<html><head><title>Lisbon</title></head><body><main><h1>Lisbon</h1>
<p>Lisbon is known for the Pelican Tower, a blue lighthouse that visitors can climb.</p>
</main></body></html>"""


@pytest.fixture(scope="module")
def guides():
    with Bookings() as site:
        site.respond = lambda request: Answer(GUIDE, headers={"Content-Type": "text/html"})
        yield site


@pytest.fixture(scope="module")
def files():
    """Those of a model's process that nothing else on this machine shares."""
    gguf_file(SOURCE, print)
    with tempfile.TemporaryDirectory() as folder:
        with patch.object(tempfile, "tempdir", folder):
            files = ModelFiles(SOURCE)
        yield files
        kill_model(files)


@pytest.fixture(scope="module")
def api(new_cluster, guides, files):
    env = {"HWE_MODEL": BUILT_IN_MODEL, "TMPDIR": str(files.socket.parents[1])}
    with new_cluster() as cluster, cluster.api() as api:
        cluster.serve(env=env | guides.env)
        yield api


@pytest.fixture
def planner(api, guides):
    definition = workflow_path("trip_planner").read_text()
    definition = definition.replace("https://en.wikivoyage.org", guides.url)
    chat = Chat(api, api.start(json.loads(definition)).id)
    yield chat
    chat.signal("stop")  # a turn that is still under way would keep the model from the next test
    for message in chat.messages():  # shown if the test fails
        print(message)


def kill_model(files):
    if is_held(files.server_lock):
        psutil.Process(int(files.server_lock.read_text())).kill()


def wait_for(chat, kind, number=1):
    """Follows the stream, since polling would take much of the CPU that the model needs."""
    events = (event for event in chat.stream() if event["event_type"] == kind)
    return next(islice(events, number - 1, None))["payload"]


def end_of_turn(chat, number):
    """Its status, and the sub-agent that has the chat."""
    turn = wait_for(chat, "turn_ended", number)
    return turn["status"], turn.get("agent")


def results(chat, tool):
    return [json.loads(m["content"]) for m in chat.messages("tool") if m["name"] == tool]


def test_the_scout_reads_the_guide(planner, guides):
    planner.tell("What is there to see in Lisbon?")
    assert end_of_turn(planner, 1) == ("answered", None)
    assert [(call.method, call.path) for call in guides.calls] == [("GET", "/wiki/Lisbon")]
    scouts = [m["content"] for m in planner.messages("assistant") if m.get("agent")]
    assert "Pelican Tower" in scouts[-1]


def test_flights_land_in_time_and_a_dropped_flight_leads_back_to_the_planner(planner):
    eve = datetime.now(UTC).date() + timedelta(days=20)
    planner.tell(f"Find me a flight to Sydney, arrival by {eve:%B} {eve.day}")
    assert end_of_turn(planner, 1) == ("answered", "ArrangeFlight")

    planner.tell("From London")
    assert end_of_turn(planner, 2) == ("answered", "ArrangeFlight")
    (search,) = results(planner, "SearchFlights")
    assert search["arrives_by"] == str(eve) > search["date"]

    planner.tell(f"Book flight {search['flights'][0]['flight_id']}")
    assert end_of_turn(planner, 3) == ("waiting", "ArrangeFlight")

    planner.tell("Forget the flight")
    assert end_of_turn(planner, 4) == ("answered", None)


def test_a_turn_outlasts_the_models_process(planner, files):
    planner.tell("I want a flight")
    wait_for(planner, "message_delta")
    kill_model(files)
    assert end_of_turn(planner, 1)[0] == "answered"
    assert planner.events("model_retrying")
    (shown,) = planner.on_screen()
    assert shown.strip() == planner.messages("assistant")[-1]["content"].strip()
