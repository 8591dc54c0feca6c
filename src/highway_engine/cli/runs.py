"""`hwe runs`: find, watch and steer runs."""

from itertools import islice
from typing import Literal, get_args

import click

from highway_engine.cli.arguments import JSON
from highway_engine.cli.output import (
    json_option,
    local_time,
    one_line,
    print_fields,
    print_json,
    print_list,
    print_table,
)
from highway_engine.cli.usage import cost
from highway_engine.client import Client
from highway_engine.client.records import RunRecord
from highway_engine.core.runs import Status
from highway_engine.core.values import Json, JsonObject
from highway_engine.schemas.runs import Attention

_CELL_WIDTH = 60
_EVENT_WIDTH = 160

run_argument = click.argument("run_id")


@click.group()
def runs() -> None:
    """Find, watch and steer runs. Needs API_URL and API_TOKEN."""


@runs.command("list")
@click.option("--status", multiple=True, type=click.Choice([status.value for status in Status]))
@click.option("--workflow", help="Only runs of the workflow with this name.")
@click.option("--parent", metavar="RUN_ID", help="Only the children of this run.")
@click.option("--user", help="Only this user's runs.")
@click.option("--search", help="Words that were said, the start of an id, or part of a name.")
@click.option(
    "--attention",
    type=click.Choice(get_args(Attention)),
    help="Only runs that need a person for this reason.",
)
@click.option("--limit", default=20, show_default=True, type=click.IntRange(1, 10**9))
@json_option
def list_runs(
    status: tuple[str, ...],
    workflow: str | None,
    parent: str | None,
    user: str | None,
    search: str | None,
    attention: Attention | None,
    limit: int,
    as_json: bool,
) -> None:
    """List runs, newest first."""
    found = Client().runs(
        status=",".join(status) or None,
        workflow_name=workflow,
        parent_run_id=parent,
        user_id=user,
        search=search,
        attention=attention,
    )
    shown = list(islice(found, limit))
    headings = ["RUN", "WORKFLOW", "STATUS", "ACTIVE", "AT", "USER", "COST", "TITLE"]
    print_list(shown, as_json, headings, _run_row)
    if not as_json and next(found, None):
        click.echo("There are more. Raise --limit to see them.", err=True)


@runs.command()
@run_argument
@json_option
def show(run_id: str, as_json: bool) -> None:
    """Show one run."""
    _print_run(Client().run(run_id), as_json)


@runs.command()
@run_argument
@click.argument("step", required=False)
@json_option
def steps(run_id: str, step: str | None, as_json: bool) -> None:
    """List a run's steps, or show one STEP with its attempts, input and output."""
    if step:
        (print_json if as_json else _print_step)(Client().step(run_id, step))
    else:
        headings = ["STEP", "KIND", "STATUS", "ATTEMPTS", "SECONDS", "WORKER", "RESULT"]
        print_list(Client().steps(run_id), as_json, headings, _step_row)


@runs.command()
@run_argument
@click.option("--after", default=0, type=click.IntRange(0), help="Skip events up to this seq.")
@click.option("--types", default="", metavar="A,B", help="Only events of these types.")
@click.option("--json", "as_json", is_flag=True, help="Print each event whole, as a line of JSON.")
def watch(run_id: str, after: int, types: str, as_json: bool) -> None:
    """Print a run's events until it ends. The exit status is 1 unless it completes."""
    client = Client()
    for event in client.follow(run_id, after=after, types=types.split(",")):
        if as_json:
            print_json(event, indent=None)
        else:
            at, kind = local_time(event["timestamp"], "%H:%M:%S"), one_line(event["event_type"])
            payload = one_line(event["payload"], _EVENT_WIDTH)
            click.echo(f"{event['seq']:>5}  {at}  {kind:<18}  {payload}")
    client.result(run_id)


@runs.command()
@run_argument
@click.argument("name")
@click.argument("payload", type=JSON, default="{}")
def signal(run_id: str, name: str, payload: Json) -> None:
    """Send the signal NAME, with a PAYLOAD in JSON."""
    Client().signal(run_id, name, payload)
    click.echo("The signal is stored.")


@runs.command()
@run_argument
def pause(run_id: str) -> None:
    """Let steps under way finish, and start no more."""
    Client().pause(run_id)
    click.echo("Paused.")


@runs.command()
@run_argument
def resume(run_id: str) -> None:
    """Continue a run that is paused, parked, or held since a restore."""
    Client().resume(run_id)
    click.echo("Resumed.")


@runs.command()
@run_argument
@click.option("--reason", default="", help="Kept in the run's log.")
@click.option("--force", is_flag=True, help="End it at once, with no clean-up.")
def cancel(run_id: str, reason: str, force: bool) -> None:
    """Stop a run and its children, and let it clean up."""
    client = Client()
    client.cancel(run_id, reason=reason, force=force)
    run = client.run(run_id)
    if run.status is Status.CANCELLED:
        click.echo("Cancelled.")
    elif run.ended_at:
        click.echo(f"Asked to stop, but it has ended as {run.status}.")
    else:
        click.echo(f"Cancelling. {_why_not_ended(run)}")
        click.echo("To end it now, with no clean-up, use --force.")


def _why_not_ended(run: RunRecord) -> str:
    if run.status is Status.PARKED:
        return "It is parked, and cleans up once it can go on."
    if run.cancel_requested and run.cancel_requested.is_cleaning_up:
        return "It is cleaning up."
    return "No worker has taken the request yet."


@runs.command()
@run_argument
@click.option("--from-start", is_flag=True, help="Do every step again, finished ones too.")
@json_option
def retry(run_id: str, from_start: bool, as_json: bool) -> None:
    """Go on from where a run failed, as a new run."""
    _print_run(Client().retry(run_id, from_start=from_start), as_json)


@runs.command()
@run_argument
@click.argument("step")
@click.option("--force", is_flag=True, help="Even if that does unrepeatable steps again.")
@json_option
def fork(run_id: str, step: str, force: bool, as_json: bool) -> None:
    """Start a new run that keeps all before STEP, and does the rest anew."""
    _print_run(Client().fork(run_id, step, force=force), as_json)


@runs.command()
@run_argument
@click.argument("step")
@click.argument("outcome", type=click.Choice(["completed", "failed", "retry"]))
@click.option("--output", type=JSON, help="The step's result, if it completed.")
@click.option("--comment", default="", help="Kept in the run's log.")
def resolve(
    run_id: str,
    step: str,
    outcome: Literal["completed", "failed", "retry"],
    output: Json,
    comment: str,
) -> None:
    """Say how a step with an unknown outcome really ended."""
    Client().resolve(run_id, step, outcome, output=output, comment=comment)
    click.echo("Resolved.")


@runs.command()
@run_argument
@click.confirmation_option(prompt="Delete the run, its children and all their text for good?")
def delete(run_id: str) -> None:
    """Delete an ended run and its children."""
    Client().delete(run_id)
    click.echo("Deleted.")


def _print_run(run: JsonObject, as_json: bool) -> None:
    if as_json:
        print_json(run)
        return
    print_fields(
        {
            "Run": run["workflow_run_id"],
            "Workflow": run["workflow_name"],
            "Title": run["title"],
            "User": run["user_id"],
            "Status": _status(run),
            "At": run["current_step"],
            **_flow(run),
            "Parent": run["parent_run_id"],
            **_links(run),
            "Started": local_time(run["created_at"]),
            "Ended": local_time(run["ended_at"]),
            "Tokens": run["usage"]["input_tokens"] + run["usage"]["output_tokens"],
            "Cost": cost(run["usage"]),
            "Inputs": run["inputs"],
            "Output": (run["result"] or {}).get("output"),
            "Error": _message(run["error"]),
        }
    )


def _status(run: JsonObject) -> str:
    notes = {
        "cancel_requested": "cancelling",
        "unknown_outcomes": "outcome unknown",
        "staff": "with staff",
    }
    if waiting := run.get("waiting_for"):
        notes["waiting_for"] = f"waits for {waiting['reason']}"
    return " ".join([run["status"], *(f"({note})" for name, note in notes.items() if name in run)])


def _flow(run: JsonObject) -> JsonObject:
    fields = {
        "Waiting": run.get("waiting_for", {}).get("message"),
        "Queue": run.get("queue"),
        "Priority": run.get("priority"),
    }
    return {name: value for name, value in fields.items() if value}


def _links(run: JsonObject) -> dict[str, str]:
    links = {}
    if origin := run.get("origin"):
        links[f"{origin['kind'].title()} of"] = origin["workflow_run_id"]
    for label, kind in (("Retries", "retry"), ("Forks", "fork")):
        if ids := [s["workflow_run_id"] for s in run.get("successors", []) if s["kind"] == kind]:
            links[label] = ", ".join(ids)
    if steps := run.get("unknown_outcomes"):
        links["Unknown"] = ", ".join(f"{s['step_id']} of run {s['workflow_run_id']}" for s in steps)
    return links


def _run_row(run: JsonObject) -> list[Json]:
    return [
        *(run["workflow_run_id"], run["workflow_name"], _status(run)),
        local_time(run["last_activity_at"]),
        one_line(run["current_step"], _CELL_WIDTH),
        run["user_id"],
        cost(run["usage"]),
        one_line(run["title"], _CELL_WIDTH),
    ]


def _step_row(step: JsonObject) -> list[Json]:
    seconds = step["duration_seconds"]
    return [
        *(step["step_id"], step["kind"], step["status"], len(step["attempts"])),
        None if seconds is None else f"{seconds:.3f}",
        step["worker"],
        one_line(_message(step["error"]) or step["output"], _CELL_WIDTH),
    ]


def _print_step(step: JsonObject) -> None:
    fields = {"Step": "step_id", "Status": "status", "Input": "input", "Output": "output"}
    print_fields({label: step[field] for label, field in fields.items()})
    click.echo()
    headings = ["ATTEMPT", "WORKER", "STARTED", "ENDED", "ERROR"]
    print_table(headings, map(_attempt_row, step["attempts"]))


def _attempt_row(attempt: JsonObject) -> list[Json]:
    started, ended = local_time(attempt["started_at"]), local_time(attempt["ended_at"])
    return [attempt["attempt"], attempt["worker"], started, ended, _message(attempt["error"])]


def _message(error: JsonObject | None) -> str | None:
    return f"{error['type']}: {error['message']}" if error else None
