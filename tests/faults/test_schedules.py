from datetime import timedelta
from itertools import pairwise

from tests.faults.conftest import WORKFLOWS
from tests.rig import eventually


def test_each_time_of_a_schedule_fires_once_across_workers(site):
    workers = [site.worker(imports=WORKFLOWS) for _ in range(3)]
    with site.client() as client:
        client.schedule("tick", "identity", "* * * * *", catchup=True)

        # The workers race through two hours of missed times, and one dies on the way.
        ((first,),) = site.sql(
            """update schedules set next_run_at = next_run_at - interval '2 hours'
            returning next_run_at"""
        )
        eventually(lambda: site.sql("select from schedule_runs"))
        workers[0].kill()
        eventually(lambda: site.sql("select from schedules where next_run_at > now()"))
        client.pause_schedule("tick")
        eventually(lambda: not site.sql("select from runs where status <> 'completed'"))

    fired = site.sql(
        "select scheduled_for from runs left join schedule_runs on id = run_id order by 1"
    )
    times = [row["scheduled_for"] for row in fired]
    assert times[0] == first
    assert len(times) >= 120
    assert {later - earlier for earlier, later in pairwise(times)} == {timedelta(minutes=1)}
