"""Waiting runs are kept in memory within a budget of bytes."""

import mmap
from pathlib import Path

import pytest

from highway_engine.runtimes.shared.footprint import Footprints
from tests.rig import eventually
from tests.runtime.hoarders import MEGABYTE


@pytest.fixture(scope="module")
def server(new_cluster):
    with new_cluster() as cluster:
        cluster.serve(imports=["tests.runtime.hoarders"], env={"HWE_IDLE_BYTES": str(MEGABYTE)})
        yield cluster


@pytest.fixture(scope="module")
def api(server):
    with server.api() as api:
        yield api


@pytest.mark.parametrize("way", ["input", "result", "variable", "message", "built"])
def test_a_run_over_the_budget_leaves_memory_and_a_small_one_stays(api, way):
    small = api.start("hoards", way="result", size=100)
    small_copy = small.update("which_copy")
    text = "x" * 2 * MEGABYTE
    large = api.start("hoards", way=way, size=len(text), text=text * (way == "input"))
    if way == "message":
        large.signal("unread", text)
    large_copy = large.update("which_copy")

    eventually(lambda: large.update("which_copy") != large_copy)
    assert small.update("which_copy") == small_copy
    for run in (large, small):
        run.signal("end")
        run.output()


def test_runs_that_pass_the_budget_together_leave_oldest_first(api):
    copies = {}
    for _ in range(6):
        run = api.start("hoards", way="built", size=MEGABYTE // 3)
        copies[run] = run.update("which_copy")
    oldest, *_, newest = copies
    eventually(lambda: copies[oldest] not in api.start("copies_in_memory").output())
    assert newest.update("which_copy") == copies[newest]
    assert oldest.update("which_copy") != copies[oldest]


def test_what_runs_share_is_counted_once():
    table, footprints = "x" * MEGABYTE, Footprints()
    sizes = [footprints.measure(f"run {n}", [table, "y" * (1000 + n)]) for n in range(4)]
    assert sizes[0] > MEGABYTE
    assert all(1000 < size < 2000 for size in sizes[1:])


def test_a_long_list_is_estimated_from_a_sample():
    rows = [{"text": str(number).ljust(1000)} for number in range(50_000)]
    assert Footprints().measure("run", rows) == pytest.approx(50_000 * 1250, rel=0.1)


@pytest.mark.slow
def test_the_memory_of_runs_that_leave_goes_back_to_the_system(cluster):
    def resident_megabytes():
        pages = Path(f"/proc/{server.pid}/statm").read_text().split()[1]
        return int(pages) * mmap.PAGESIZE // MEGABYTE

    server = cluster.serve(
        imports=["tests.runtime.hoarders"], env={"HWE_IDLE_BYTES": str(16 * MEGABYTE)}
    )
    with cluster.api() as api:
        api.start("hoards", way="input", size=0).update("which_copy")
        before = resident_megabytes()
        for _ in range(30):
            api.start("hoards", way="input", size=0, text="x" * 4 * MEGABYTE).update("which_copy")
    eventually(lambda: resident_megabytes() < before + 80)
