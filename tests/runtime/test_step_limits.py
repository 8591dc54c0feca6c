"""Limits on the concurrency and rate of steps and tools, as the outside service sees them."""

import threading
from collections import Counter

import pytest

from highway_engine import InvalidInput, Limit, tool, workflow
from highway_engine.core.registry import Registry
from highway_engine.testing import LocalEngine
from tests.agents.stage import Chat, definition
from tests.definitions.building import problems
from tests.rig import eventually
from tests.rig.api import data
from tests.rig.bookings import Answer, Bookings
from tests.rig.model import Call, ModelServer
from tests.runtime import limited

MODULES = ["tests.runtime.limited"]
ONE = {"count": 1}


class Service(Bookings):
    """It notes the most calls that it has had at once, in all and for each customer."""

    def __init__(self):
        super().__init__()
        self.most, self._open, self._lock = Counter(), Counter(), threading.Lock()

    @property
    def customers(self):
        return [call.json["customer"] for call in self.calls]

    def _receive(self, call):
        names = ["all", call.json["customer"]]
        with self._lock:
            self._open.update(names)
            self.most |= self._open
        try:
            return super()._receive(call)
        finally:
            with self._lock:
                self._open.subtract(names)


@pytest.fixture
def service():
    with Service() as service:
        yield service


@pytest.fixture(scope="module")
def model():
    with ModelServer() as model:
        yield model


@pytest.fixture(scope="module")
def site(new_cluster, model):
    """One worker keeps its runs in memory, and the other replays them after every wait."""
    env = model.env() | {"HWE_ALLOW_HOSTS": "127.0.0.1", "HWE_PYTHON_TENANTS": "*"}
    with new_cluster() as cluster:
        if "HWE_TEMPORAL_ADDRESS" not in cluster.env:  # where a waiting step keeps a worker busy
            env["HWE_BUSY_RUNS"] = "4"
        cluster.serve(imports=MODULES, env=env)
        cluster.worker(imports=MODULES, env=env | {"HWE_IDLE_RUNS": "0"})
        yield cluster


@pytest.fixture
def api(site):
    with site.api() as api:
        yield api
    eventually(lambda: not site.sql("select from step_permits"))


def start(api, service, *customers, **options):
    return api.start("limited", url=service.url, customers=customers, **options)


def assert_rate(site, runs, count, per):
    """From the first run's creation, since a busy machine may hold up any one start."""
    first, *starts = site.sql(
        "select at from events where run_id = any($1) "
        "and (type = 'step_started' or (run_id, seq) = ($1[1], 1)) order by at",
        [run.id for run in runs],
    )
    for number, (at,) in enumerate(starts):
        assert (at - first[0]).total_seconds() >= number // count * per * 0.95


def test_concurrency_holds_across_runs_workers_and_tenants(site, api, service):
    service.hang()
    with site.api("globex") as other:
        runs = [start(each, service, *"abc", concurrency={"count": 3}) for each in [api, other] * 6]
        service.wait_for_calls(3)
        eventually(lambda: site.sql("select count(*) from step_permits")[0][0] == 36)
        service.delay = 0.01
        service.release()
        assert [run.output() for run in runs] == [["a", "b", "c"]] * 12
    assert (service.count, service.most["all"]) == (36, 3)


def test_each_key_has_its_own_slots_and_waiting_runs_block_no_worker(api, service):
    service.hang()
    runs = [start(api, service, "a", concurrency=ONE | {"key": "customer"}) for _ in range(12)]
    runs.append(start(api, service, "b", concurrency=ONE | {"key": "customer"}))
    service.wait_for_calls(2)
    assert sorted(service.customers) == ["a", "b"]
    service.release()
    assert [run.output() for run in runs] == [["a"]] * 12 + [["b"]]
    assert service.most["a"] == 1


def test_a_step_waits_in_order_says_why_and_keeps_its_timeout(api, service):
    service.hang()
    holder = start(api, service, "first", concurrency=ONE)
    service.wait_for_calls(1)
    runs = []
    for name in "abcd":
        runs.append(start(api, service, name, concurrency=ONE, timeout=5 if name == "a" else None))
        queued = runs[-1].wait_event("step_queued")
    assert queued == {"step_id": "post d:1", "name": "post d", "concurrency": ONE, "rate": None}
    waiting = runs[0].get()["waiting_for"]
    assert (waiting["reason"], waiting["step_id"]) == ("concurrency", "post a:1")
    assert "limited to 1 at once" in waiting["message"]
    assert not runs[0].events("step_started")

    runs[1].do("cancel")
    assert runs.pop(1).ended()["status"] == "cancelled"
    runs[1].do("pause")
    service.release()
    assert (holder.output(), runs[0].output(), runs[2].output()) == (["first"], ["a"], ["d"])
    runs[1].do("resume")
    assert runs[1].output() == ["c"]
    assert service.customers == ["first", "a", "d", "c"]
    assert len(runs[1].events("step_queued")) == 1


def test_a_rate_holds_across_workers_and_counts_retries(site, api, service):
    service.respond = lambda call: Answer(status=500 if service.count <= 3 else 200)
    rate = {"count": 4, "per": 0.4}
    runs = [start(api, service, *"abc", rate=rate, attempts=4) for _ in range(3)]
    assert [run.output() for run in runs] == [["a", "b", "c"]] * 3
    assert service.count == 12
    assert_rate(site, runs, **rate)


def test_a_step_that_waits_for_its_rate_holds_no_slot(api, service):
    limits = {"concurrency": ONE, "rate": {"count": 1, "per": 3600, "key": "customer"}}
    assert start(api, service, "a", **limits).output() == ["a"]
    waiting = start(api, service, "a", **limits)
    waiting.wait_event("step_queued")
    assert "limited to 1 in 3600 s" in waiting.get()["waiting_for"]["message"]
    assert start(api, service, *"bcd", **limits).output() == ["b", "c", "d"]
    assert (service.count, service.most["all"]) == (4, 1)
    waiting.do("cancel")


def test_a_deleted_runs_waiting_step_leaves_no_text_and_holds_nobody_up(cluster, service):
    cluster.serve(imports=MODULES, env={"HWE_IDLE_RUNS": "0"})
    service.hang()
    with cluster.api() as api:
        runs = [start(api, service, "first", concurrency=ONE)]
        service.wait_for_calls(1)
        for name in "private", "last":
            runs.append(start(api, service, name, concurrency=ONE))
            runs[-1].wait_event("step_queued")
        runs[1].do("cancel", force=True)
        data(api.delete(runs[1].path))
        eventually(lambda: not cluster.sql("select from step_permits where step_id ~ 'private'"))
        service.release()
        assert runs[2].output() == ["last"]
    eventually(lambda: not cluster.sql("select from step_permits"))


def test_keys_with_slots_of_their_own_share_a_rate(site, api, service):
    rate = {"count": 2, "per": 0.2}
    runs = [
        start(api, service, *"abc", concurrency=ONE | {"key": "customer"}, rate=rate) for _ in "12"
    ]
    assert [run.output() for run in runs] == [["a", "b", "c"]] * 2
    assert_rate(site, runs, **rate)


def test_a_crash_frees_the_slot_and_leaves_no_waiting_step_in_doubt(cluster, service):
    server = cluster.serve(imports=MODULES)
    service.hang()
    with cluster.api() as api:
        holder = start(api, service, "first", concurrency=ONE)
        service.wait_for_calls(1)
        waiting = start(api, service, *"ab", concurrency=ONE)
        waiting.wait_event("step_queued", 2)
        server.kill()
        service.release()
        cluster.serve(imports=MODULES)
        assert (holder.output(), waiting.output()) == (["outcome_unknown"], ["a", "b"])
    assert sorted(service.customers) == ["a", "b", "first"]


def test_a_local_engine_skips_the_waits_of_a_rate():
    registry = Registry()
    workflow(limited.hourly, registry=registry)
    with LocalEngine(registry=registry) as engine:
        seconds = engine.result(engine.client.submit("hourly")["workflow_run_id"])
    assert seconds == pytest.approx(2 * 3600, abs=120)


def task(function, **fields):
    call = {"task_id": "call", "operator_type": "task", "function": function}
    return {"name": "caller", "tasks": {"call": call | fields}}


def test_a_tasks_key_may_be_an_input(api, service):
    service.hang()
    request = {"url": service.url, "method": "POST", "json_data": {"customer": "{{who}}"}}
    caller = task("tools.http.request", kwargs=request, concurrency=ONE | {"key": "who"})
    runs = [api.start(caller, who=who) for who in "aab"]
    service.wait_for_calls(2)
    eventually(lambda: any(run.events("step_queued") for run in runs))
    service.release()
    assert [run.ended()["status"] for run in runs] == ["completed"] * 3
    assert service.most == {"all": 2, "a": 1, "b": 1}


def test_a_functions_limit_holds_for_all_who_call_it(api, service, model):
    service.hang()
    call = Call("notify", {"url": service.url})
    model.respond = lambda request: "Done." if request.messages[-1]["role"] == "tool" else call
    lifted = {"concurrency": {"count": 9}}
    by_task = api.start(task("tools.python.run", args=["notify", service.url], **lifted))
    service.wait_for_calls(1)
    agents = "notifier", definition({"function": "notify"} | lifted)
    chats = [Chat(api, api.start(agent).id) for agent in agents]
    for chat in chats:
        chat.tell("Notify them.")
        chat.wait_event("step_queued")
    service.release()
    assert [chat.turn(1) for chat in chats] == ["answered"] * 2
    assert by_task.ended()["status"] == "completed"
    assert (service.count, service.most["all"]) == (3, 1)


def test_a_definitions_tool_has_a_limit_in_each_tenant(site, api, service, model):
    service.hang()
    call = Call("tell", {"customer": "a"})
    model.respond = lambda request: "Done." if request.messages[-1]["role"] == "tool" else call
    parameters = {"type": "object", "properties": {"customer": {"type": "string"}}}
    agent = definition(service.tool("tell", parameters=parameters, confirm=False, concurrency=ONE))
    with site.api("globex") as other:
        chats = [Chat(each, each.start(agent).id) for each in (api, api, other)]
        for chat in chats:
            chat.tell("Tell them.")
        service.wait_for_calls(2)
        eventually(lambda: any(chat.events("step_queued") for chat in chats[:2]))
        service.release()
        assert [chat.turn(1) for chat in chats] == ["answered"] * 3
    assert service.most["all"] == 2


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"concurrency": {"count": 1, "per": 5}}, "must be like Limit(2)"),
        ({"rate": ONE}, "must be like Limit(100, per=60)"),
        ({"concurrency": ONE | {"key": "custmer"}}, "Choose one of: customer, url"),
    ],
)
def test_a_wrong_limit_is_refused(api, service, limits, message):
    assert message in start(api, service, "a", **limits).ended()["error"]["message"]

    def send(url: str, customer: str):
        """Send it."""

    with pytest.raises(InvalidInput) as refusal:
        tool(send, registry=Registry(), **{name: Limit(**each) for name, each in limits.items()})
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("wrong", "field"),
    [
        (task("tools.http.request", args=["http://a"], rate=ONE), "tasks.call.rate"),
        (
            task("tools.workflow.execute", args=["a"], concurrency=ONE),
            "tasks.call.concurrency",
        ),
        (
            definition({"name": "a", "agent": {}, "concurrency": ONE}),
            "tasks.chat.tools[0].concurrency",
        ),
        (definition({"function": "f", "name": "a", "rate": ONE}), "tasks.chat.tools[0].rate"),
        (
            definition({"function": "f", "name": "a", "concurrency": {"count": 0}}),
            "tasks.chat.tools[0]",
        ),
    ],
)
def test_a_wrong_limit_in_a_definition_is_refused(wrong, field):
    assert field in problems(wrong)
