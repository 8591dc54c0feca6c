"""A message for an idle run in the same process is committed together with its effects."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from itertools import count

import pytest

from highway_engine.core.events import LogEvent
from highway_engine.devtools.drill.proxy import Proxy
from highway_engine.service.watcher import BUFFER_BYTES
from highway_engine.store.log.feed import Feed
from highway_engine.store.log.reader import Position
from tests.faults.conftest import WORKFLOWS
from tests.faults.test_database import until_accepted
from tests.rig import eventually
from tests.rig.api import Run
from tests.rig.cluster import Cluster

_IS_LAST_SHARED = """
select message.xmin = effect.xmin from events message join events effect using (run_id)
where run_id = $1 and message.type = 'update_received' and effect.seq = message.seq + 1
order by message.seq desc limit 1
"""

# As a commit waits for a replica: it holds its locks, and goes on when its client has gone.
_DELAY_COMMIT = [
    "create table delay as select",
    """create function delay() returns trigger language plpgsql as $$ begin
        while exists (select from delay) loop perform pg_sleep(0.01); end loop;
        return null;
    end $$""",
    """create trigger delay after insert on events for each row
    when (new.payload::text like '%"payload":"delayed"%') execute function delay()""",
]
_WAITS = "select from pg_stat_activity where datname = current_database() and wait_event = $1"


@pytest.fixture(scope="module")
def server(new_cluster):
    with new_cluster() as cluster, closing(Proxy(cluster.database_url)) as cluster.proxy:
        cluster.serve(imports=WORKFLOWS, env={"HWE_DATABASE_URL": cluster.proxy.url})
        yield cluster


def idle_till(server, notes, **inputs):
    """A run of `takes_orders` that waits, and whose last order has shared its commit."""
    till, numbers = server.api().start("takes_orders", path=notes.path, **inputs), count()

    def shares_a_commit():
        till.update("order", f"trial{next(numbers)}", key="first" if not notes.calls() else None)
        return server.sql(_IS_LAST_SHARED, till.id)[0][0]

    eventually(shares_a_commit)
    return till


def order(till, what):
    return till.post("/updates", key=what, update_name="order", update_payload=what)


def test_a_repeated_key_pays_nothing_more(server, notes):
    till = idle_till(server, notes)
    assert till.update("order", "trial0", key="first") == "paid"
    assert till.post("/updates", "first", update_name="order").status_code == 409
    assert till.update("order", "last") == "paid"
    assert notes.calls() == [update["payload"] for update in till.payloads("update_received")]
    assert notes.calls().count("trial0") == 1


def test_a_repeated_key_uses_up_nothing_of_a_rate(server, notes):
    till = idle_till(server, notes, per_hour=1000)
    assert till.update("order", "trial0", key="first") == "paid"
    assert till.update("order", "last") == "paid"
    assert len(server.sql("select from rate_starts")) == len(notes.calls())


def test_a_streamed_update_gets_a_reply_that_overflows_its_buffer(server):
    tally, text = server.api().start("tally"), "x" * BUFFER_BYTES

    def shares_a_commit():
        answer = tally.post("/updates/stream", update_name="say", update_payload=text)
        assert "update_replied" in answer.text
        return server.sql(_IS_LAST_SHARED, tally.id)[0][0]

    eventually(shares_a_commit)
    assert "A follower" not in server.processes[0].log


def test_another_tenant_cannot_reach_the_run(server, notes):
    till = idle_till(server, notes)
    assert order(Run(server.api("other"), till.id), "stolen").status_code == 404
    assert till.update("order", "last") == "paid"
    assert "stolen" not in notes.calls()


def test_a_lost_answer_does_not_make_the_outcome_unknown(server, notes):
    till = idle_till(server, notes)
    server.proxy.lose_answer('"payload":"tea"')
    statuses, answer = until_accepted(lambda: order(till, "tea"))
    assert (statuses[0], answer["result"]) == (503, "paid")
    assert notes.calls().count("tea") == 1
    assert not till.events("step_failed")


def test_a_commit_that_outlasts_its_connection_does_not_make_the_outcome_unknown(server, notes):
    till = idle_till(server, notes)
    for statement in _DELAY_COMMIT:
        server.sql(statement)
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(order, till, "delayed")
        eventually(lambda: server.sql(_WAITS, "PgSleep"))
        server.proxy.go_away()
        server.proxy.come_back()
        assert sending.result().status_code == 503
    eventually(lambda: server.sql(_WAITS + " and query like '%set owner = null%'", "transactionid"))
    server.sql("delete from delay")
    assert until_accepted(lambda: order(till, "delayed"))[1]["result"] == "paid"
    assert notes.calls().count("delayed") == 1


def test_a_message_that_an_outage_refused_is_not_handled_later(server, notes):
    till = idle_till(server, notes)
    server.proxy.go_away()
    try:
        assert order(till, "refused").status_code == 503
    finally:
        server.proxy.come_back()
    assert until_accepted(lambda: order(till, "last"))[1]["result"] == "paid"
    assert "refused" not in notes.calls()
    assert "refused" not in [update["payload"] for update in till.payloads("update_received")]


def test_messages_from_two_processes_are_taken_once_and_in_the_order_of_the_log(cluster, tmp_path):
    owner = cluster.serve(imports=WORKFLOWS)
    with closing(Cluster(cluster.database_url, tmp_path)) as second:
        second.serve(worker=False)
        near = cluster.api().start("tally")
        far = Run(second.api(), near.id)
        for n in range(5):
            assert near.update("say", n) == list(range(n + 1))
            if n == 3:  # the next owner replays a snapshot that shared its message's commit
                owner.kill()
                cluster.serve(imports=WORKFLOWS)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: (near, far)[n % 2].update("say", n), range(5, 60)))
        heard = near.update("say", 60)
    assert heard == [update["payload"] for update in near.payloads("update_received")]
    assert sorted(heard) == list(range(61))


def test_the_sender_gets_the_rest_of_the_commit_without_a_read():
    at = datetime.now(UTC)
    message, reply = LogEvent("asked", b"{}", at, seq=3), LogEvent("replied", b"{}", at, seq=4)
    feed, received = Feed(None), []
    feed.keep_for_sender("run", [message, reply])
    feed.follow(Position.of("run", message), received.extend, pytest.fail)
    assert received == [reply]
