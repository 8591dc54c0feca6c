"""The native runtime against a model of it: two lists of messages, and two flags.

Steps finish only when a rule lets them, so most rules land in the middle of some work.
"""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack, nullcontext, suppress
from uuid import uuid4

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from highway_engine import Context, workflow
from highway_engine.core.errors import Conflict
from highway_engine.core.events import (
    CancelRequested,
    SignalReceived,
    StepCompleted,
    StepStarted,
    WorkflowPaused,
    WorkflowResumed,
    sent_event,
)
from highway_engine.core.runs import RunInfo
from highway_engine.core.steps import EngineContext
from highway_engine.core.workflows import as_program
from highway_engine.runtimes.native.worker import Worker
from highway_engine.runtimes.shared.capacity import Capacity
from highway_engine.store.store import Store
from tests.rig import PATIENCE

LANES = ("left", "right")
TENANT = "acme"

gates = {}


async def carry(run_id, value):
    await gates[run_id].wait()
    return value


@workflow
async def two_lanes(ctx: Context):
    busy = set()

    async def lane(name):
        while True:
            event = await ctx.wait_for_event(name)
            busy.add(name)
            number, snapshot = await ctx.step("carry", carry, ctx.run_id, event.payload)
            ctx.append_variable(name, number)
            busy.remove(name)
            if snapshot and not busy:
                await ctx.snapshot()

    try:
        await asyncio.gather(*map(lane, LANES))
    except asyncio.CancelledError:
        await ctx.step("tidy", carry, ctx.run_id, None)
        raise


async def load_program(run):
    return as_program(two_lanes)


class Shift:
    """A worker, from its start to its end."""

    def __init__(self, store, idle_runs):
        self.worker = Worker(store, EngineContext(), load_program, Capacity(idle_runs=idle_runs))
        self.over = asyncio.Event()
        self.task = asyncio.get_running_loop().create_task(self.work())

    async def work(self):
        async with self.worker.working():
            await self.over.wait()


class Machine(RuleBasedStateMachine):
    def __init__(self, do, clients, workers):
        super().__init__()
        self.do, self.clients, self.workers = do, clients, workers
        self.control = clients.control
        self.run = RunInfo(str(uuid4()), TENANT, "two_lanes")
        self.gate = gates[self.run.id] = asyncio.Event()
        self.shifts = []
        self.do(clients.creator.create(self.run, {}, "native"))

        self.sent = {lane: [] for lane in LANES}
        self.receipts = []
        self.paused = self.cancelled = False

    @initialize(idle_runs=st.sampled_from([1, 0]))
    def start_worker(self, idle_runs):
        async def start():
            self.shifts.append(Shift(self.workers, idle_runs))

        self.do(start())

    @rule(drain=st.booleans(), idle_runs=st.sampled_from([1, 0]))
    def replace_worker(self, drain, idle_runs):
        old = self.shifts[-1]
        old.over.set() if drain else old.task.cancel()
        self.start_worker(idle_runs)
        self.do(asyncio.sleep(0.002))

    @rule()
    def evict(self):
        async def evict(worker):
            worker._idle.expire(0)

        self.do(evict(self.shifts[-1].worker))

    @rule()
    def finish_steps(self):
        """Only those under way. The next ones are held again."""
        self.gate.set()
        self.gate.clear()

    @rule(
        messages=st.lists(st.tuples(st.sampled_from(LANES), st.booleans()), min_size=1, max_size=3)
    )
    def send(self, messages):
        for lane, snapshot in messages:
            number = len(self.receipts)
            with self.unless_ended():
                self.receipts.append((lane, number, snapshot, self.post(lane, number, snapshot)))
                self.sent[lane].append(number)

    @precondition(lambda self: not (self.paused or self.cancelled))
    @rule(lane=st.sampled_from(LANES), snapshot=st.booleans())
    def begin_step(self, lane, snapshot):
        self.send([(lane, snapshot)])
        self.wait_until(lambda: self.gate._waiters)

    @precondition(lambda self: self.receipts)
    @rule(pick=st.integers(0, 99))
    def resend(self, pick):
        *message, seq = self.receipts[pick % len(self.receipts)]
        assert self.post(*message) == seq

    @rule()
    def pause_or_resume(self):
        order = self.control.resume if self.paused else self.control.pause
        with self.unless_ended():
            self.do(order(TENANT, self.run.id, "test"))
            self.paused = not self.paused

    @precondition(lambda self: len(self.receipts) > 2 and not self.cancelled)
    @rule()
    def cancel(self):
        self.do(self.control.cancel(TENANT, self.run.id, "enough", "test"))
        self.paused, self.cancelled = False, True

    @rule()
    def settle(self):
        """Left alone, the run comes to what the model says."""
        self.gate.set()
        if self.cancelled and self.paused:
            self.pause_or_resume()
        self.wait_until(self.is_settled)
        self.gate.clear()

    def check_log(self):
        """Once at the end is enough, as a log only grows."""
        for lane, handled in self.handled().items():
            assert handled == self.sent[lane][: len(handled)]
        log = self.log()
        assert [entry.seq for entry in log] == list(range(1, len(log) + 1))
        paused, finished = False, set()
        for entry in log:
            if entry.type == StepStarted.type:
                assert not paused
            if entry.type in (StepStarted.type, StepCompleted.type):
                assert entry.name not in finished
            if entry.type == StepCompleted.type:
                finished.add(entry.name)
            elif entry.type == WorkflowPaused.type:
                paused = True
            elif entry.type in (WorkflowResumed.type, CancelRequested.type):
                paused = False

    def teardown(self):
        try:
            if self.shifts:
                if self.paused:
                    self.pause_or_resume()
                self.settle()
                self.check_log()
        finally:
            for shift in self.shifts:
                shift.task.cancel()
                self.do(asyncio.wait([shift.task]))
            self.do(self.clients.db.fetch("delete from runs"))

    def is_settled(self):
        status = self.do(self.clients.runs.get(TENANT, self.run.id)).status
        if not self.cancelled:
            if self.paused:
                return status == "paused"
            return status == "sleeping" and self.handled() == self.sent
        if status != "cancelled":
            return False
        counts = Counter((entry.type, (entry.name or "")[:4]) for entry in self.log())
        assert counts["step_completed", "tidy"] == counts["cancel_requested", ""]
        return True

    def unless_ended(self):
        return suppress(Conflict) if self.cancelled else nullcontext()

    def post(self, lane, number, snapshot):
        entry = sent_event(SignalReceived.type, lane, [number, snapshot])
        return self.do(self.control.send(TENANT, self.run.id, entry, str(number))).seq

    def handled(self):
        variables = self.do(self.clients.events.variables(self.run.id))
        return {lane: variables.get(lane, []) for lane in LANES}

    def log(self):
        return self.do(self.clients.events.page(self.run.id))

    def wait_until(self, condition):
        for _ in range(PATIENCE * 200):
            if condition():
                return
            self.do(asyncio.sleep(0.005))
        raise AssertionError([(entry.type, entry.name) for entry in self.log()])


def test_the_runtime_agrees_with_its_model(database_url):
    with asyncio.Runner() as runner:
        do, stack = runner.get_loop().run_until_complete, AsyncExitStack()
        # Two stores, as in two processes: each learns of the other's writes late.
        clients, workers = (
            do(stack.enter_async_context(Store.open(database_url, str))) for _ in range(2)
        )
        try:
            run_state_machine_as_test(
                lambda: Machine(do, clients, workers),
                # Timing plays a part, so a failing sequence would not shrink.
                settings=settings(
                    max_examples=120, stateful_step_count=15, phases=[Phase.generate]
                ),
            )
        finally:
            do(stack.aclose())
