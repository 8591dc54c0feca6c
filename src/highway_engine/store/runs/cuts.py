"""Where a fork or a retry leaves its original's log.

An approval is used once. So if a call that it allowed will run again, the cut moves back to just
before the workflow took the decision, and the new run asks again. The steps in between keep their
results.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from highway_engine.core.errors import Conflict, NotFound
from highway_engine.store.runs.outline import NEVER, Outline, Request, Step


@dataclass
class Cut:
    step: Step
    """The step that was chosen, or that failed."""
    seq: int
    """The first event that is left out."""
    retried: list[Step]
    """They run again, under the keys that they had."""
    finished: list[Step]
    """They were under way at the cut, and keep the outcome that came after it."""
    kept: list[Step]
    """They began after the cut, and run again only if their input has changed."""
    to_ask: list[Request]


def for_fork(log: Outline, name_or_id: str, *, force: bool) -> Cut:
    chosen = next((s for s in log.steps.values() if name_or_id in (s.id, s.name)), None)
    if chosen is None:
        raise NotFound(f"Run {log.run_id} has no step '{name_or_id}'. Its steps list their ids.")
    calls = _confirmed_calls(log)
    seq = _before_approvals(log, _before_resolutions(log, chosen.began), calls, [], is_fork=True)
    if log.has_open_child(seq):
        raise Conflict(
            f"A child was still running at step '{chosen.id}'. Fork from a step before or after it."
        )
    earlier = [s for s in log.actions(seq) if s.began < chosen.began and s not in calls.values()]
    kept = _keepable(log, seq, [*earlier, *_listens(log, seq, chosen.began)])
    if not force and (lost := {s for s in earlier if s.may_have_acted}.difference(kept)):
        raise Conflict(
            f"A fork from '{chosen.id}' must ask again for an approval, and would then do "
            f"'{min(lost, key=lambda step: step.began).id}' a second time. Fork with force if that "
            "is what you want.",
            details={"needs": "force"},
        )
    finished = _under_way(log, seq)
    anew = (s for s in log.actions() if s.last_began >= seq and s not in finished)
    if not force and (step := next((s for s in anew if not s.repeatable), None)):
        raise Conflict(
            f"This fork could do '{step.name}' a second time. Fork from a later step, or fork with "
            "force if that is what you want.",
            details={"needs": "force"},
        )
    return Cut(chosen, seq, [], finished, kept, _open_requests(log, seq))


def for_retry(log: Outline) -> Cut | None:
    """None if the run cannot go on from its failure.

    A step that began after a failure may have undone earlier ones, as a refund does, so only the
    failures since the last new step count.
    """
    steps = log.steps.values()
    latest = max((s.began if s.repeatable else s.last_began for s in steps), default=0)
    failed = [step for step in steps if step.failed and step.ended > latest]
    if not failed:
        return None
    first = min(failed, key=lambda step: step.ended)
    seq = _before_approvals(log, int(first.ended), _confirmed_calls(log), failed, is_fork=False)
    again = list(log.actions(seq))
    kept = _keepable(log, seq, [*(s for s in again if s.repeatable), *_listens(log, seq, NEVER)])
    if log.has_open_child(seq) or not all(map(_can_run_again, set(again).difference(kept))):
        return None
    retried = list(dict.fromkeys([*(s for s in steps if s.failed and s.ended >= seq), *again]))
    finished = [step for step in _under_way(log, seq) if step not in retried]
    return Cut(first, seq, retried, finished, kept, _open_requests(log, seq))


def _keepable(log: Outline, seq: int, steps: list[Step]) -> list[Step]:
    """Not a child's start, and not what follows a snapshot, whose ids shift by asking again."""
    snapshot = log.next_snapshot(seq)
    return [s for s in steps if s.completed and not s.starts_child and s.began < snapshot]


def _listens(log: Outline, seq: int, until: float) -> list[Step]:
    """The steps that took emitted events, and those that led to them. An open wait begins anew."""
    own = (s for s in log.steps.values() if s.kind == "internal" and seq <= s.began < until)
    listens = [step for step in own if step.name.endswith(".listen")]
    last_taken = {step.name: step.began for step in listens if step.has_output}
    return [step for step in listens if step.began <= last_taken.get(step.name, 0)]


def _can_run_again(step: Step) -> bool:
    return step.failed or (step.repeatable and step.ended == NEVER)


def _under_way(log: Outline, seq: int) -> list[Step]:
    """The engine's own steps are left out, as their results may name the original."""
    return [
        s for s in log.steps.values() if s.kind != "internal" and s.began < seq <= s.ended < NEVER
    ]


def _open_requests(log: Outline, seq: int) -> list[Request]:
    """A refusal that is still unread stands."""
    return [
        request
        for request in log.requests.values()
        if request.event.seq < seq <= request.taken and (request.approved or request.decided >= seq)
    ]


def _before_resolutions(log: Outline, seq: int) -> int:
    """An operator's word to run a step again also serves once."""
    for resolved, step in reversed(log.second_chances.items()):
        again = next((s for s in log.actions(resolved) if s.name == step.name), None)
        if again and resolved < seq <= again.began:
            seq = resolved
    return seq


def _before_approvals(
    log: Outline, seq: int, calls: dict[Request, Step], failed: list[Step], *, is_fork: bool
) -> int:
    def runs_again(step: Step) -> bool:
        was_cut_off = step.repeatable and step.ended == NEVER and step.cancelled >= seq
        return step.began >= seq or was_cut_off or step in failed

    for request in reversed(_approved(log)):
        if request.taken < seq:
            allowed = [calls[request]] if request in calls else [*_allowed(log, request, is_fork)]
            if not allowed or any(map(runs_again, allowed)):
                seq = int(request.taken)
    return seq


def _approved(log: Outline) -> list[Request]:
    taken = (r for r in log.requests.values() if r.approved and r.taken < NEVER)
    return sorted(taken, key=lambda request: request.taken)


def _confirmed_calls(log: Outline) -> dict[Request, Step]:
    """An agent's approval shows its call, which begins before the model is asked again."""
    calls: dict[Request, Step] = {}
    for request in _approved(log):
        shown = request.asked.approval_data
        if request.decision and isinstance(shown, dict):
            call = shown.get("tool"), request.decision.arguments or shown.get("arguments")
            for step in takewhile(lambda s: s.kind != "model", log.actions(request.taken)):
                if (step.name, step.arguments) == call and step not in calls.values():
                    calls[request] = step
                    break
    return calls


def _allowed(log: Outline, request: Request, is_fork: bool) -> Iterator[Step]:
    """What any other approval is taken to allow, as the log does not say.

    That is the steps that begin together right after it. Since those may only look things up, it
    is also the next unrepeatable step and, for a fork, which makes its calls under new keys, every
    step on the way there. Another approval ends the search, and for a retry a snapshot.
    """
    first = next(log.actions(request.taken), None)
    if first is None:
        return
    until = NEVER
    for step in log.actions(request.taken):
        if step.began > until:
            break
        until = min(until, step.ended, step.cancelled)
        yield step
    asked = (r.event.seq for r in log.requests.values() if r.event.seq > first.began)
    end = min(next(asked, NEVER), NEVER if is_fork else log.next_snapshot(request.taken))
    for step in takewhile(lambda s: s.began < end, log.actions(request.taken)):
        if is_fork or not step.repeatable:
            yield step
        if not step.repeatable:
            break
