"""Chooses the fork point: where a fork or a retry stops copying its original's log.

An approval is used once. So if a call that it allowed will run again, the fork point moves back to
just before the workflow took the decision, and the new run asks again. The steps in between keep
their results.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from highway_engine.core.errors import Conflict, NotFound
from highway_engine.store.runs.outline import NEVER, LoggedApproval, LoggedStep, LogOutline


@dataclass
class ForkPoint:
    step: LoggedStep
    """The step that was chosen, or that failed."""
    seq: int
    """The first event that is left out."""
    retried: list[LoggedStep]
    """Steps that run again, under the idempotency keys that they had."""
    finished: list[LoggedStep]
    """Steps that were under way at the fork point, and keep the outcome that came after it."""
    kept: list[LoggedStep]
    """Steps that began after the fork point, and run again only if their input has changed."""
    to_ask: list[LoggedApproval]
    """Approvals that the new run asks for again."""

    @property
    def failed(self) -> list[LoggedStep]:
        """The retried steps whose last attempt is under way at the fork point, and then failed."""
        return [
            step
            for step in self.retried
            if step.failed and step.last_began < self.seq <= min(step.ended, step.cancelled)
        ]


def for_fork(log: LogOutline, name_or_id: str, *, force: bool) -> ForkPoint:
    chosen = next((s for s in log.steps.values() if name_or_id in (s.id, s.name)), None)
    if chosen is None:
        raise NotFound(f"Run {log.run_id} has no step '{name_or_id}'. Its steps list their ids.")
    calls = _confirmed_calls(log)
    seq = _before_operator_retries(log, chosen.began)
    seq = _before_approvals(log, seq, calls, [], is_fork=True)
    if log.has_open_child(seq):
        raise Conflict(
            f"A child was still running at step '{chosen.id}'. Fork from a step before or after it."
        )
    earlier = [s for s in log.actions(seq) if s.began < chosen.began and s not in calls.values()]
    kept = _keepable(log, seq, [*earlier, *_listen_steps(log, seq, chosen.began)])
    if not force and (lost := {s for s in earlier if s.may_have_acted}.difference(kept)):
        raise Conflict(
            f"A fork from '{chosen.id}' must ask again for an approval, and would then do "
            f"'{min(lost, key=lambda step: step.began).id}' a second time. Fork with force if that "
            "is what you want.",
            details={"needs": "force"},
        )
    finished = _under_way(log, seq)
    repeated = (s for s in log.actions() if s.last_began >= seq and s not in finished)
    if not force and (step := next((s for s in repeated if not s.repeatable), None)):
        raise Conflict(
            f"This fork could do '{step.name}' a second time. Fork from a later step, or fork with "
            "force if that is what you want.",
            details={"needs": "force"},
        )
    return ForkPoint(chosen, seq, [], finished, kept, _open_approvals(log, seq))


def for_retry(log: LogOutline) -> ForkPoint | None:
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
    kept = _keepable(log, seq, [s for s in again if s.repeatable] + _listen_steps(log, seq, NEVER))
    if log.has_open_child(seq) or not all(map(_can_run_again, set(again).difference(kept))):
        return None
    retried = list(dict.fromkeys([*(s for s in steps if s.failed and s.ended >= seq), *again]))
    finished = [step for step in _under_way(log, seq) if step not in retried]
    return ForkPoint(first, seq, retried, finished, kept, _open_approvals(log, seq))


def _keepable(log: LogOutline, seq: int, steps: list[LoggedStep]) -> list[LoggedStep]:
    """Leaves out the starts of children, and steps after a snapshot, whose ids will change."""
    snapshot = log.next_snapshot(seq)
    return [s for s in steps if s.completed and not s.starts_child and s.began < snapshot]


def _listen_steps(log: LogOutline, seq: int, until: float) -> list[LoggedStep]:
    """Each listener's steps, up to the last that got a shared event. An open wait starts again."""
    own = (s for s in log.steps.values() if s.kind == "internal" and seq <= s.began < until)
    listens = [step for step in own if step.name.endswith(".listen")]
    last_taken = {step.name: step.began for step in listens if step.has_output}
    return [step for step in listens if step.began <= last_taken.get(step.name, 0)]


def _can_run_again(step: LoggedStep) -> bool:
    return step.failed or (step.repeatable and step.ended == NEVER)


def _under_way(log: LogOutline, seq: int) -> list[LoggedStep]:
    """The engine's own steps are left out, as their results may name the original."""
    return [
        s for s in log.steps.values() if s.kind != "internal" and s.began < seq <= s.ended < NEVER
    ]


def _open_approvals(log: LogOutline, seq: int) -> list[LoggedApproval]:
    """Those not yet taken at `seq`, except any already refused: a refusal stays in force."""
    return [
        approval
        for approval in log.approvals.values()
        if approval.event.seq < seq <= approval.taken
        and (approval.approved or approval.decided >= seq)
    ]


def _before_operator_retries(log: LogOutline, seq: int) -> int:
    """Move `seq` back before an operator's choice to retry a step, which also is used once."""
    for resolved, step in reversed(log.operator_retries.items()):
        again = next((s for s in log.actions(resolved) if s.name == step.name), None)
        if again and resolved < seq <= again.began:
            seq = resolved
    return seq


def _before_approvals(
    log: LogOutline,
    seq: int,
    calls: dict[LoggedApproval, LoggedStep],
    failed: list[LoggedStep],
    *,
    is_fork: bool,
) -> int:
    """Move `seq` back before each approval whose calls would run again."""

    def runs_again(step: LoggedStep) -> bool:
        was_cut_off = step.repeatable and step.ended == NEVER and step.cancelled >= seq
        return step.began >= seq or was_cut_off or step in failed

    for approval in reversed(_approved(log)):
        if approval.taken < seq:
            call = calls.get(approval)
            allowed = [call] if call else list(_allowed(log, approval, is_fork))
            if not allowed or any(map(runs_again, allowed)):
                seq = int(approval.taken)
    return seq


def _approved(log: LogOutline) -> list[LoggedApproval]:
    taken = (a for a in log.approvals.values() if a.approved and a.taken < NEVER)
    return sorted(taken, key=lambda approval: approval.taken)


def _confirmed_calls(log: LogOutline) -> dict[LoggedApproval, LoggedStep]:
    """Match an agent's approvals to their tool calls, which begin before the next model call."""
    calls: dict[LoggedApproval, LoggedStep] = {}
    for approval in _approved(log):
        shown = approval.request.approval_data
        if approval.decision and isinstance(shown, dict):
            call = shown.get("tool"), approval.decision.arguments or shown.get("arguments")
            for step in takewhile(lambda s: s.kind != "model", log.actions(approval.taken)):
                if (step.name, step.arguments) == call and step not in calls.values():
                    calls[approval] = step
                    break
    return calls


def _allowed(log: LogOutline, approval: LoggedApproval, is_fork: bool) -> Iterator[LoggedStep]:
    """The steps that a workflow's own approval is assumed to allow, since the log does not say.

    That is the steps that begin together right after it. Since those may only look things up, it
    is also the next unrepeatable step and, for a fork, which makes its calls under new keys, every
    step on the way there. Another approval ends the search, and for a retry a snapshot.
    """
    first = next(log.actions(approval.taken), None)
    if first is None:
        return
    until = NEVER
    for step in log.actions(approval.taken):
        if step.began > until:
            break
        until = min(until, step.ended, step.cancelled)
        yield step
    asked = (a.event.seq for a in log.approvals.values() if a.event.seq > first.began)
    end = min(next(asked, NEVER), NEVER if is_fork else log.next_snapshot(approval.taken))
    for step in takewhile(lambda s: s.began < end, log.actions(approval.taken)):
        if is_fork or not step.repeatable:
            yield step
        if not step.repeatable:
            break
