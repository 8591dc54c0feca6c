"""`hwe schedules`: workflows that start by the clock."""

import click

from highway_engine.cli.arguments import JSON, context_option, user_option, workflow_named
from highway_engine.cli.output import json_option, local_time, one_line, print_list
from highway_engine.client import Client
from highway_engine.client.connection import drop_none
from highway_engine.core.values import Json, JsonObject

_HEADINGS = ["NAME", "WORKFLOW", "CRON", "ZONE", "NEXT (LOCAL TIME)", "FAILURES", "LAST ERROR"]
_ERROR_WIDTH = 80

name_argument = click.argument("name")
queue_option = click.option("--queue", help="Send its runs here, and not to the workflow's queue.")


@click.group()
def schedules() -> None:
    """Start workflows on a schedule. Needs API_URL and API_TOKEN."""


@schedules.command("list")
@json_option
def list_schedules(as_json: bool) -> None:
    """List schedules."""
    print_list(Client().schedules(), as_json, _HEADINGS, _row)


@schedules.command("set")
@name_argument
@click.argument("workflow")
@click.option("--cron", required=True, help="Five fields, '@daily' or '@every 30s'.")
@click.option("--timezone", default="UTC", show_default=True, help="Such as Europe/Berlin.")
@click.option("--inputs", type=JSON, help="Each run's inputs, as a JSON object.")
@click.option("--max-active-runs", type=int, help="Skip a time while this many are still going.")
@click.option("--catchup", is_flag=True, help="Start a run for each time that was missed.")
@queue_option
@user_option
@context_option
@json_option
def set_schedule(
    name: str,
    workflow: str,
    cron: str,
    timezone: str,
    inputs: JsonObject | None,
    max_active_runs: int | None,
    catchup: bool,
    queue: str | None,
    user_id: str | None,
    context: JsonObject | None,
    as_json: bool,
) -> None:
    """Create or replace a schedule. WORKFLOW is a definition's file or a workflow's name."""
    schedule = Client().schedule(
        name,
        workflow_named(workflow),
        cron,
        inputs,
        timezone=timezone,
        max_active_runs=max_active_runs,
        catchup=catchup,
        queue=queue,
        user_id=user_id,
        context=context,
    )
    print_list([schedule], as_json, _HEADINGS, _row)


@schedules.command()
@name_argument
@click.option("--workflow", "workflow_name", help="The name of the workflow to start.")
@click.option("--cron", "schedule_cron", help="Five fields, '@daily' or '@every 30s'.")
@click.option("--timezone", help="Such as Europe/Berlin.")
@click.option("--inputs", type=JSON, help="Each run's inputs, as a JSON object.")
@click.option("--max-active-runs", type=int, help="Skip a time while this many are still going.")
@click.option("--catchup/--no-catchup", default=None, help="Start a run for each missed time.")
@queue_option
@user_option
@context_option
@json_option
def edit(name: str, as_json: bool, **fields: Json) -> None:
    """Change what is given, and keep the rest of a schedule."""
    schedule = Client().change_schedule(name, **drop_none(**fields))
    print_list([schedule], as_json, _HEADINGS, _row)


@schedules.command()
@name_argument
@json_option
def history(name: str, as_json: bool) -> None:
    """List the latest runs that a schedule has started."""
    headings = ["TIME", "RUN", "STATUS", "ERROR"]
    print_list(Client().schedule_history(name), as_json, headings, _firing_row)


@schedules.command()
@name_argument
def pause(name: str) -> None:
    """Start no runs until it is resumed."""
    Client().pause_schedule(name)
    click.echo("Paused.")


@schedules.command()
@name_argument
def resume(name: str) -> None:
    """Go on from the next time."""
    Client().resume_schedule(name)
    click.echo("Resumed.")


@schedules.command()
@name_argument
def delete(name: str) -> None:
    """Delete a schedule. The runs that it has started go on."""
    Client().delete_schedule(name)
    click.echo("Deleted.")


def _row(schedule: JsonObject) -> list[Json]:
    fields = "job_name", "workflow_name", "schedule_cron", "timezone"
    next_run = local_time(schedule["next_run_at"]) if schedule["is_active"] else "paused"
    error = schedule["last_error"] or _error_of(schedule["last_run"])
    failures = schedule["failures_in_a_row"] or None
    return [*(schedule[field] for field in fields), next_run, failures, error]


def _firing_row(firing: JsonObject) -> list[Json]:
    time = local_time(firing["scheduled_for"])
    return [time, firing["workflow_run_id"], firing["status"], _error_of(firing)]


def _error_of(firing: JsonObject | None) -> str | None:
    error = firing and firing["error"]
    return one_line(error["message"], _ERROR_WIDTH) if error else None
