"""What can be done to a run now, so that a page need not know the rules."""

from highway_engine.core.access import Permission
from highway_engine.core.runs import Status
from highway_engine.core.workflows import is_public
from highway_engine.schemas.runs import RunAction
from highway_engine.service.context import RequestContext
from highway_engine.store.runs.admission import can_copy_log
from highway_engine.store.runs.queries import Run


def actions_on(ctx: RequestContext, run: Run) -> list[RunAction]:
    """Those that both the run's state and the token's permissions allow."""
    is_open, is_held = not run.has_ended, run.status in (Status.PAUSED, Status.PARKED)
    # The new run would have no parent, and would be outside a scoped token's reach.
    can_repeat = not ctx.principal.is_scoped and bool(
        run.info.definition_id or is_public(run.info.workflow_name)
    )
    rules: dict[RunAction, tuple[Permission, bool]] = {
        "pause": (Permission.MANAGE_WORKFLOWS, is_open and not is_held),
        "resume": (Permission.MANAGE_WORKFLOWS, is_held),
        "signal": (Permission.SIGNAL_WORKFLOWS, is_open),
        "resolve": (Permission.MANAGE_WORKFLOWS, is_open),
        "cancel": (Permission.CANCEL_WORKFLOWS, is_open),
        "retry": (Permission.RETRY_WORKFLOWS, can_repeat and run.status is Status.FAILED),
        "fork": (Permission.RETRY_WORKFLOWS, can_repeat and can_copy_log(run, ctx.engine.runtime)),
        "delete": (Permission.MANAGE_WORKFLOWS, run.has_ended and not run.info.parent_id),
    }
    return [action for action, (needs, fits) in rules.items() if fits and ctx.principal.may(needs)]
