import json
import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from highway_engine.cli.drill import FAULT_LABELS
from highway_engine.devtools.drill import Violation
from tests.rig import require_program
from tests.rig.cluster import ROOT


def drill(options, **env):
    """The exit status, and each count of the report by its label."""
    own = {name: value for name, value in os.environ.items() if not name.startswith("HWE_")}
    done = subprocess.run(
        [sys.executable, "-m", "highway_engine", "drill", *options.split()],
        env=own | env,
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    print(done.stdout, done.stderr)
    for folder in re.findall(r"the logs are in (.*)", done.stdout):
        shutil.rmtree(folder)
    counts = re.findall(r"^ *(\S.*?)  +([\d,]+)$", done.stdout, re.MULTILINE)
    return done.returncode, {label: int(count.replace(",", "")) for label, count in counts}


def test_it_leaves_the_users_database_and_model_alone(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        address = f"127.0.0.1:{theirs.getsockname()[1]}"
        status, counts = drill(
            "--seed 1 --faults 2 --only kill --conversations 4 --at-once 4",
            HWE_DATABASE_URL=f"postgresql://{address}/production",
            HWE_DATA_DIR=str(tmp_path / "data"),
            HWE_MODEL="openai/costly",
            OPENAI_BASE_URL=f"http://{address}",
            OLLAMA_HOST=address,
        )
        theirs.setblocking(False)
        with pytest.raises(BlockingIOError):
            theirs.accept()

    assert (status, counts["Workers killed"], counts["Violations"]) == (0, 2, 0)
    assert not (tmp_path / "data").exists()


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_engine_passes_a_short_drill():
    require_program("faketime")
    status, counts = drill(
        "--seed 7 --faults 30 --conversations 30 --sites 4 --at-once 4 --grace 15"
    )

    assert (status, counts["Violations"]) == (0, 0)
    assert counts["Faults injected"] == 30
    assert all(counts[label] for label in FAULT_LABELS.values())
    assert counts["Logs that lost a tail"] > 0
    assert counts["Conversations"] >= 30
    assert counts["Bookings made"] > 10


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_it_notices_when_fencing_is_off():
    status, counts = drill(
        "--seed 7 --faults 40 --only freeze --at-once 40 --import tests.drill.unfenced"
    )

    assert status == 1
    assert counts["Stale writes accepted"] > 0


@pytest.mark.slow
def test_it_notices_doubled_messages():
    status, counts = drill("--seed 7 --faults 0 --conversations 20 --import tests.drill.forgetful")

    assert status == 1
    assert counts["Messages doubled"] > 0


SABOTEURS = {
    "headstrong": ("--only stop", Violation.BOOKING_WITHDRAWN),
    "hasty": ("--only database-clock --grace 60", Violation.NEEDLESS_UNKNOWN_OUTCOME),
    "heedless": ("--only lost-tail --grace 60", Violation.STREAM_GAP),
    "amnesic": ("--only lost-tail --grace 60", Violation.BOOKING_DOUBLED),
    "stubborn": ("--only silence --grace 0 --faults 3", Violation.NO_RECOVERY),
}


@pytest.fixture(scope="module")
def sabotaged():
    """All at once, since they mostly wait. The first violation ends each."""
    require_program("faketime")
    shared = "--seed 7 --faults 30 --conversations 1 --at-once 4"
    with ThreadPoolExecutor(len(SABOTEURS)) as pool:
        yield {
            name: pool.submit(drill, f"{shared} --import tests.drill.{name} {options}")
            for name, (options, _) in SABOTEURS.items()
        }


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.long
@pytest.mark.parametrize("saboteur", SABOTEURS)
def test_it_notices_a_saboteur(sabotaged, saboteur):
    status, counts = sabotaged[saboteur].result()

    assert status == 1
    assert counts[SABOTEURS[saboteur][1]] > 0


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.long
def test_the_temporal_runtime_passes_a_short_drill(temporal):
    options = "--seed 7 --faults 13 --conversations 20 --sites 3 --at-once 4 --grace 30"
    status, counts = drill(options, **temporal.env)

    assert (status, counts["Violations"]) == (0, 0)
    on_cluster = json.loads(temporal.cli("workflow", "count").stdout)
    assert int(on_cluster["count"]) >= counts["Conversations"]
