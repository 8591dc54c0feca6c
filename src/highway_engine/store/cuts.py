"""Where a fork or a retry leaves its original's log.

An approval is used once. So if a call that it allowed will run again, the cut moves back to just
before the workflow took the decision, and the new run asks again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from highway_engine.core.errors import Conflict, NotFound
from highway_engine.store.outline import NEVER, Outline, Request, Step


@dataclass
class Cut:
    step: Step
    """The step that was chosen, or that failed."""
    seq: int
    """The first entry that is left out."""
    retried: list[Step]
    """They run again, under the keys that they had."""
    finished: list[Step]
    """They were under way at the cut, and keep the outcome that came after it."""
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
    earlier = [step for step in log.actions(seq) if step.began < chosen.began]
    if lost := next((step for step in earlier if step not in calls.values()), None):
        raise Conflict(
            f"A fork from '{chosen.id}' must ask again for an approval that came before "
            f"'{lost.id}'. Fork from '{lost.id}', which then runs again too."
        )
    finished = _under_way(log, seq)
    anew = (s for s in log.actions() if s.last_began >= seq and s not in finished)
    if not force and (step := next((s for s in anew if not s.repeatable), None)):
        raise Conflict(
            f"This fork could do '{step.name}' a second time. Fork from a later step, or fork with "
            "force if that is what you want.",
            details={"needs": "force"},
        )
    return Cut(chosen, seq, [], finished, _open_requests(log, seq))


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
    if log.has_open_child(seq) or not all(map(_can_run_again, again)):
        return None
    retried = list(dict.fromkeys([*(s for s in steps if s.failed and s.ended >= seq), *again]))
    finished = [step for step in _under_way(log, seq) if step not in retried]
    return Cut(first, seq, retried, finished, _open_requests(log, seq))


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
        if request.entry.seq < seq <= request.taken and (request.approved or request.decided >= seq)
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
        shown = request.asked["approval_data"]
        if isinstance(shown, dict):
            call = shown.get("tool"), request.decision.get("arguments") or shown.get("arguments")
            for step in takewhile(lambda s: s.kind != "model", log.actions(request.taken)):
                if (step.name, step.arguments) == call and step not in calls.values():
                    calls[request] = step
                    break
    return calls


def _allowed(log: Outline, request: Request, is_fork: bool) -> Iterator[Step]:
    """What any other approval is taken to allow: the steps that begin together right after it.

    A fork makes new keys, so for it the next unrepeatable step counts too, unless another
    approval comes first.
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
    if is_fork:
        asked = (r.entry.seq for r in log.requests.values() if r.entry.seq > first.began)
        next_asked = next(asked, NEVER)
        before_it = takewhile(lambda s: s.began < next_asked, log.actions(request.taken))
        yield from islice((step for step in before_it if not step.repeatable), 1)
