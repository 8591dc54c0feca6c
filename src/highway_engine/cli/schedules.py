"""`hwe schedules`: workflows that start by the clock."""

import click

from highway_engine.cli.arguments import JSON, workflow_named
from highway_engine.cli.output import json_option, local_time, print_json, print_table
from highway_engine.client import Client
from highway_engine.core.values import JsonObject

name_argument = click.argument("name")


@click.group()
def schedules() -> None:
    """Start workflows on a schedule. Needs API_URL and API_TOKEN."""


@schedules.command("list")
@json_option
def list_schedules(as_json: bool) -> None:
    """List schedules."""
    _print(Client().schedules(), as_json)


@schedules.command("set")
@name_argument
@click.argument("workflow")
@click.option("--cron", required=True, help="Five fields, or a period such as '@every 30s'.")
@click.option("--timezone", default="UTC", show_default=True, help="Such as Europe/Berlin.")
@click.option("--inputs", type=JSON, help="Each run's inputs, as a JSON object.")
@click.option("--max-active-runs", type=int, help="Skip a time while this many are still going.")
@click.option("--catchup", is_flag=True, help="Start a run for each time that was missed.")
@json_option
def set_schedule(
    name: str,
    workflow: str,
    cron: str,
    timezone: str,
    inputs: JsonObject | None,
    max_active_runs: int | None,
    catchup: bool,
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
    )
    _print([schedule], as_json)


@schedules.command()
@name_argument
@json_option
def history(name: str, as_json: bool) -> None:
    """List the latest runs that a schedule has started."""
    firings = Client().schedule_history(name)
    if as_json:
        print_json(firings)
        return
    rows = ([local_time(f["scheduled_for"]), f["workflow_run_id"], f["status"]] for f in firings)
    print_table(["TIME", "RUN", "STATUS"], rows)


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


def _print(found: list[JsonObject], as_json: bool) -> None:
    if as_json:
        print_json(found)
        return
    print_table(
        ["NAME", "WORKFLOW", "CRON", "ZONE", "NEXT (LOCAL TIME)", "LAST ERROR"],
        (
            [
                *(item["job_name"], item["workflow_name"], item["schedule_cron"], item["timezone"]),
                local_time(item["next_run_at"]) if item["is_active"] else "paused",
                item["last_error"],
            ]
            for item in found
        ),
    )
