"""The database loses its last commits, and Temporal's histories keep theirs."""

from tests.faults.test_failover import WORKFLOWS, approve, started, submit
from tests.rig.failover import replicated_cluster


def test_a_run_whose_history_is_ahead_is_parked_and_the_others_go_on(tmp_path, runtime, notes):
    with replicated_cluster(tmp_path, runtime) as cluster, cluster.api() as api:
        cluster.serve(imports=WORKFLOWS)
        intact, quiet, talked_to = (started(api, "chat") for _ in range(3))
        ended = started(api, "pays_if_approved", path=notes.path, payee="ended")
        slow = started(api, "pays_slowly", path=notes.path, payee="slow")
        slow.signal("go")
        notes.wait_for("slow")

        cluster.replica.lag()
        for run in quiet, talked_to:
            run.update("say", "lost")
        approve(ended)
        ended.output()
        submit(api, "key", "pays_at_once", path=notes.path, payee="vanished").output()
        cluster.fail_over()

        talked_to.signal("say", "new")
        for run in quiet, talked_to, ended:
            assert run.wait_status("parked")["error"]["code"] == "log_rewound"
        assert intact.update("say", "hello") == {"turn": 1, "text": "hello"}
        notes.release("slow")
        assert slow.output() == "slow"
        again = submit(api, "key", "pays_at_once", path=notes.path, payee="vanished")
        assert again.output() == "paid vanished"
        assert notes.calls() == ["slow", "ended", "vanished"]

        # Each activity checks for itself, so this needs no process that saw the failover.
        talked_to.do("resume")
        assert talked_to.wait_event("workflow_parked", 2)["error"]["code"] == "log_rewound"
        assert not talked_to.events("answered")
        for run in quiet, talked_to, ended:
            run.do("cancel")
            assert run.ended()["status"] == "cancelled"
