"""People, operators and deploys act at random, against a model of which approvals are open.

Every effect must match one decision, and none may follow an acknowledged withdrawal.
"""

import random
from collections import Counter
from dataclasses import dataclass, field

import pytest

from tests.agents.stage import is_summary
from tests.rig import eventually
from tests.rig.api import Run, data
from tests.rig.bookings import Answer
from tests.rig.model import Call

TRIPS_AT_ONCE = 5
STEPS_PER_WORKER = 16
EFFECTS = ("buy_ticket", "hold_seat", "pay")
WEIGHTS = {
    "ask": 2,
    "approve": 6,
    "edit": 3,
    "edit_badly": 2,
    "reject": 1,
    "chatter": 2,
    "mumble": 1,
    "stop": 2,
    "end_chat": 3,
    "cancel": 1,
    "fork": 2,
    "retry": 3,
}


@dataclass
class Trip:
    run: Run
    open: dict = field(default_factory=dict)
    """The approvals that were seen to be pending, and that nothing has closed since."""
    closed: dict = field(default_factory=dict)
    is_cancelled: bool = False

    def close(self, *titles):
        for key, card in list(self.open.items()):
            if not titles or card["title"] in titles:
                self.closed[key] = self.open.pop(key)


class Machine:
    def __init__(self, stage, url, seed):
        self.stage, self.url, self.dice = stage, url, random.Random(seed)
        self.trips = []
        self.approved = []
        """Each acknowledged approval: its trip, and the effect that it allows."""

    def step(self):
        """Two rules in a row, so that the second races the worker."""
        trip = self.dice.choice(self.going())
        if self.stage.worker.alive:
            self.raise_question(trip)
        for rule in self.dice.choices([*WEIGHTS], [*WEIGHTS.values()], k=2):
            print(trip.run.id, rule)
            self.look(trip)
            getattr(self, rule)(trip)

    def going(self):
        going = [trip for trip in self.trips if not trip.run.get()["ended_at"]]
        return going + [self.start() for _ in range(TRIPS_AT_ONCE - len(going))]

    def raise_question(self, trip):
        self.settle(trip)
        if not trip.run.approvals():
            self.ask(trip)
            self.settle(trip)
        self.look(trip)

    def start(self, run_id=None):
        run = Run(self.stage.api, run_id) if run_id else self.stage.api.start("trip", url=self.url)
        self.trips.append(Trip(run))
        return self.trips[-1]

    def look(self, trip):
        pending = {card["approval_key"]: card for card in trip.run.approvals()}
        assert not pending.keys() & trip.closed.keys(), "a closed approval is listed as open"
        assert pending.keys() >= trip.open.keys(), "an approval closed for no reason"
        trip.open = pending

    def settle(self, trip):
        idle = """select bool_and(status not in ('pending', 'running') and due_at is null
            or status = 'sleeping' and due_at > now()) from runs where $1 in (id, root_id)"""
        eventually(lambda: self.stage.cluster.sql(idle, trip.run.id)[0][0])

    # Messages withdraw an agent's confirmations, and a cancel withdraws everything.

    def send(self, trip, name, payload=None):
        answer = trip.run.post("/signals", signal_name=name, signal_payload=payload)
        assert answer.status_code in (200, 409)  # the run may just have ended
        trip.close("buy_ticket", "hold_seat")

    def ask(self, trip):
        tool = self.dice.choice(["buy_ticket", "hold_seat", "trip_desk"])
        self.send(trip, "user_message", {"message": f"{tool} F{self.dice.getrandbits(32)}"})

    def chatter(self, trip):
        self.send(trip, "user_message", {"message": "Hello"})

    def mumble(self, trip):
        trip.run.post("/signals", signal_name="user_message", signal_payload={"message": " "})

    def stop(self, trip):
        self.send(trip, "stop")

    def end_chat(self, trip):
        self.send(trip, "end_chat")

    def cancel(self, trip):
        assert trip.run.post("/cancel", force=self.dice.random() < 0.5).status_code in (200, 409)
        trip.close()
        trip.is_cancelled = True

    # Decisions

    def decide(self, card, verb="approve", **body):
        return self.stage.api.post(f"/approvals/{card['approval_key']}/{verb}", json=body)

    def approve(self, trip, **edits):
        for card in list(trip.closed.values())[-2:]:
            assert self.decide(card).status_code == 409, "a closed approval was approved"
        for key, card in list(trip.open.items()):
            answer = self.decide(card, arguments=edits or None)
            assert answer.status_code == 200, answer.text
            allowed = card["approval_data"]["arguments"] | edits
            effect = card["workflow_run_id"], allowed["what"], allowed["party"]["seats"]
            self.approved.append((trip, effect))
            trip.closed[key] = trip.open.pop(key)

    def edit(self, trip):
        self.approve(trip, party={"seats": self.dice.randint(2, 9)})

    def edit_badly(self, trip):
        is_too_many = self.dice.random() < 0.5
        for card in trip.open.values():
            by_code = is_too_many and card["title"] != "Pay"
            edits = {"party": {"seats": 10}} if by_code else {"cabin": "first"}
            assert self.decide(card, arguments=edits).status_code == 400, "a bad edit was taken"

    def reject(self, trip):
        for card in trip.open.values():
            data(self.decide(card, "reject"))
        trip.close()

    # A fork or a retry is a new trip, which no earlier decision covers.

    def rerun(self, original, path, **body):
        answer = original.run.post(path, **body)
        assert answer.status_code in (200, 201, 409), answer.text
        run_id = answer.is_success and data(answer)["new_workflow_run_id"]
        if run_id and all(trip.run.id != run_id for trip in self.trips):
            self.start(run_id)
        return answer.is_success

    def fork(self, _):
        steps = [
            (trip, started["step_id"])
            for trip in self.trips
            for started in trip.run.payloads("step_started")
            if started["name"] in EFFECTS
        ]
        if steps:
            original, step_id = self.dice.choice(steps)
            self.rerun(original, "/fork", step_id=step_id, force=True)

    def retry(self, _):
        if failed := [trip for trip in self.trips if trip.run.get()["status"] == "failed"]:
            original = self.dice.choice(failed)
            if not self.rerun(original, "/retry"):
                self.rerun(original, "/retry", from_start=True)

    def finish(self):
        for trip in self.trips:
            self.end_chat(trip)
        eventually(lambda: all(map(self.has_ended, self.trips)))
        for trip in self.trips:
            self.settle(trip)

    def has_ended(self, trip):
        self.look(trip)
        if trip.open:
            self.approve(trip)
        return trip.run.get()["ended_at"]


def respond_with(url):
    def respond(request):
        name, _, what = request.last["content"].rpartition("\n")[2].partition(" ")
        if is_summary(request) or request.last["role"] != "user" or name not in request.tools:
            return "Fine."
        party = {"seats": 1}
        return Call(name, {"task": f"buy_ticket {what}", "url": url, "what": what, "party": party})

    return respond


@pytest.mark.parametrize(("seed", "workers"), [(0, 1), pytest.param(11, 2, marks=pytest.mark.slow)])
def test_every_effect_matches_one_decision(stage, model, bookings, seed, workers):
    model.respond = respond_with(bookings.url)
    # A payment for one seat is declined, which fails its run.
    bookings.respond = lambda call: Answer(
        status=402 if (call.json["what"], call.json["seats"]) == ("payment", 1) else 200
    )
    machine = Machine(stage, bookings.url, seed)
    for number in range(workers):
        for _ in range(STEPS_PER_WORKER):
            machine.step()
        for trip in machine.going():
            machine.raise_question(trip)
        machine.dice.choice([stage.worker.kill, stage.worker.stop])()
        for _ in range(STEPS_PER_WORKER // 2):
            machine.step()
        stage.start_worker(RELEASE=str(number + 2))
    machine.finish()

    # A repeatable call that a kill cut off is sent again under its key, and is one effect.
    effects = Counter(
        effect for effect, _ in {(tuple(c.json.values()), c.key) for c in bookings.calls}
    )
    allowed = Counter(effect for _, effect in machine.approved)
    assert allowed
    assert not effects - allowed, "an effect had no decision"
    for trip, effect in machine.approved:
        asker = Run(stage.api, effect[0])
        was_cut_off = "outcome_unknown" in str(asker.payloads("step_failed"))
        assert effect in effects or trip.is_cancelled or was_cut_off, "a decision had no effect"
