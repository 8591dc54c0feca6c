"""`hwe approvals`: the tenant's inbox."""

from typing import get_args

import click

from highway_engine.cli.arguments import JSON
from highway_engine.cli.output import (
    json_option,
    local_time,
    one_line,
    print_fields,
    print_json,
    print_list,
)
from highway_engine.client import Client
from highway_engine.core.events import Verdict
from highway_engine.core.values import Json, JsonObject

_CELL_WIDTH = 60

comment_option = click.option("--comment", default="", help="Kept with the decision.")


@click.group()
def approvals() -> None:
    """List and decide approvals. Needs API_URL and API_TOKEN."""


@approvals.command("list")
@click.option("--run", "run_id", metavar="RUN_ID", help="Only this run's and its children's.")
@click.option(
    "--status",
    default="pending",
    show_default=True,
    type=click.Choice(["pending", *get_args(Verdict), "all"]),
)
@click.option("--role", help="Only those that this role decides.")
@json_option
def list_approvals(run_id: str | None, status: str, role: str | None, as_json: bool) -> None:
    """List approvals, newest first."""
    found = Client().approvals(run_id=run_id, status=None if status == "all" else status, role=role)
    print_list(found, as_json, ["KEY", "STATUS", "ASKED", "ROLE", "TITLE", "DATA"], _row)


def _row(approval: JsonObject) -> list[Json]:
    texts = [one_line(approval[field], _CELL_WIDTH) for field in ("title", "approval_data")]
    asked = local_time(approval["created_at"])
    return [approval["approval_key"], approval["status"], asked, approval["role"] or "", *texts]


@approvals.command()
@click.argument("key")
@json_option
def show(key: str, as_json: bool) -> None:
    """Show all that was asked, and who decided what."""
    approval = Client().approval(key)
    if as_json:
        print_json(approval)
        return
    print_fields(
        {
            "Key": approval["approval_key"],
            "Run": approval["workflow_run_id"],
            "User": approval["user_id"],
            "Role": approval["role"],
            "Status": approval["status"],
            "Title": approval["title"],
            "Description": approval["description"] or None,
            "Data": approval["approval_data"],
            "Expires": local_time(approval["expires_at"]),
            "Decided": local_time(approval["decided_at"]),
            "By": approval["decided_by"],
            "Comment": approval["comment"] or None,
            "Approved arguments": approval["arguments"],
            "Changes": approval["changes"] or None,
        }
    )


@approvals.command()
@click.argument("key")
@click.option("--arguments", type=JSON, help="Edits to the proposed arguments, as a JSON object.")
@comment_option
def approve(key: str, arguments: JsonObject | None, comment: str) -> None:
    """Approve, with or without edits."""
    Client().approve(key, comment=comment, arguments=arguments)
    click.echo("Approved.")


@approvals.command()
@click.argument("key")
@comment_option
def reject(key: str, comment: str) -> None:
    """Reject. An agent reads the comment as the reason."""
    Client().reject(key, comment=comment)
    click.echo("Rejected.")
