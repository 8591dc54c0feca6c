"""A person's edits to the arguments of an approval. They pass every check that the call did."""

from highway_engine.api.routing import Call
from highway_engine.core.errors import Conflict, InvalidInput
from highway_engine.core.events import Entry, EventType, inbox_name
from highway_engine.core.runs import Status
from highway_engine.core.schemas import Violation, summarize, validate
from highway_engine.core.values import JsonObject
from highway_engine.store.approvals import Approval
from highway_engine.tools.arguments import prepare_arguments, undeclared

CHECK_SECONDS = 20


class EditNotChecked(InvalidInput):
    code = "edit_not_checked"


async def apply_edits(call: Call, approval: Approval, edits: JsonObject) -> JsonObject:
    """The arguments to approve, or InvalidInput."""
    shown, schema = approval.shown_arguments or {}, approval.arguments_schema
    if schema is None:
        raise InvalidInput("This approval has no arguments to edit. Approve or reject it.")
    arguments = shown | edits
    validate(schema, arguments, "The edited arguments")
    if paths := sorted({*undeclared(schema, arguments)} - {*undeclared(schema, shown)}):
        found = [Violation(field=path, message="There is no such argument") for path in paths]
        raise InvalidInput(f"The edit was refused. {summarize(found)}", details=found)
    if approval.kind != "tool_call" or arguments == shown:
        return arguments

    prepared = prepare_arguments(schema, arguments)
    if not prepared.ok:
        raise InvalidInput(f"The edit was refused. {prepared.complaint}")
    if await call.store.approvals.checks_edits(call.tenant_id, approval.approval_key):
        await _ask_run(call, approval, prepared.values)
    return prepared.values


async def _ask_run(call: Call, approval: Approval, arguments: JsonObject) -> None:
    """Only the run has the tool's code. It gets the edit as an update, and replies."""
    run = await call.store.runs.get(call.tenant_id, approval.workflow_run_id)
    if run.status in (Status.PAUSED, Status.PARKED):
        raise _not_checked(f"its run is {run.status}")
    if not await call.store.claims.live_workers(run.runtime):
        raise _not_checked("no worker is up")

    # It comes in under the decision's name, so the wait for that is all the run needs.
    name = inbox_name(EventType.APPROVAL_RESOLVED, approval.approval_key)
    update = Entry.of(EventType.UPDATE_RECEIVED, {"name": name, "payload": arguments}, name)
    await call.store.control.send(call.tenant_id, run.info.id, update, None)

    def is_answer(entry: Entry) -> bool:
        is_reply = entry.type == EventType.UPDATE_REPLIED and entry.name == str(update.seq)
        return is_reply or (entry.type, entry.name) == (EventType.APPROVAL_RESOLVED, name)

    answer = await call.wait_for(run.info.id, update.seq, CHECK_SECONDS, is_answer, fresh=False)
    if answer is None:
        raise _not_checked(f"its run has not done so within {CHECK_SECONDS} s")
    if answer.type != EventType.UPDATE_REPLIED:
        raise Conflict(f"Approval '{approval.approval_key}' was closed while the edit was checked.")
    if error := answer.payload["result"]["edit_error"]:
        raise InvalidInput(f"The edit was refused. {error['message']}")


def _not_checked(reason: str) -> EditNotChecked:
    return EditNotChecked(
        f"The tool's own code must check this edit, and {reason}. The approval is still open: "
        "send the edit again later, or decide it as it is."
    )
