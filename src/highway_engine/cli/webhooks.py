"""`hwe webhooks`: events to other systems, and theirs to this one."""

import sys
from typing import Any
from urllib.parse import urljoin

import click

from highway_engine.cli.output import json_option, local_time, print_fields, print_json, print_list
from highway_engine.client import Client
from highway_engine.core.values import Json, JsonObject

name_argument = click.argument("name")


@click.group()
def webhooks() -> None:
    """Send and receive signed webhooks. Needs API_URL and API_TOKEN."""


@webhooks.command("set")
@name_argument
@click.option("--url", help="Send events to this address.")
@click.option("--event", "event_types", multiple=True, help="A type to send. May be repeated.")
@click.option("--workflow", help="The workflow to start, or the only one to watch or signal.")
@click.option("--signal", help="Pass each message to a run as this signal.")
@click.option("--run-id-field", help="Where a message names its run, as in data.metadata.run.")
@click.option("--secret-stdin", is_flag=True, help="Read the secrets from standard input.")
@json_option
def set_webhook(name: str, secret_stdin: bool, as_json: bool, **options: Any) -> None:
    """Create or change a webhook, and show its secret. Without --url it is inbound."""
    client = Client()
    secrets = sys.stdin.read().removeprefix("\ufeff").split() if secret_stdin else None
    saved = client.set_webhook(name, secrets=secrets, **options)
    if as_json:
        print_json(saved)
        return
    address = {"Receives at": urljoin(client.url, saved["path"])} if saved["path"] else {}
    state = {} if saved["is_active"] else {"State": f"paused, until `hwe webhooks resume {name}`"}
    print_fields(
        {"Does": _purpose(saved), **address, "Secret": " ".join(saved["secrets"]), **state}
    )


@webhooks.command("list")
@json_option
def list_webhooks(as_json: bool) -> None:
    """List webhooks."""
    print_list(Client().webhooks(), as_json, ["NAME", "ID", "STATE", "DOES"], _row)


@webhooks.command()
@name_argument
@click.option("--status", type=click.Choice(["pending", "delivered", "failed"]))
@json_option
def deliveries(name: str, status: str | None, as_json: bool) -> None:
    """List the latest deliveries of an outbound webhook."""
    headings = ["RUN", "EVENT", "STATUS", "ATTEMPTS", "NEXT", "LAST ERROR"]
    print_list(Client().deliveries(name, status=status), as_json, headings, _delivery_row)


@webhooks.command()
@name_argument
def retry(name: str) -> None:
    """Send again the deliveries that have used up their attempts."""
    click.echo(f"Queued {Client().retry_deliveries(name)} again.")


@webhooks.command()
@name_argument
def pause(name: str) -> None:
    """Hold outbound events back, or ask senders to try later."""
    Client().pause_webhook(name)
    click.echo("Paused.")


@webhooks.command()
@name_argument
def resume(name: str) -> None:
    """Go on, with what was held back."""
    Client().resume_webhook(name)
    click.echo("Resumed.")


@webhooks.command()
@name_argument
def delete(name: str) -> None:
    """Delete a webhook, with its deliveries."""
    Client().delete_webhook(name)
    click.echo("Deleted.")


def _row(webhook: JsonObject) -> list[Json]:
    state = "active" if webhook["is_active"] else "paused"
    return [webhook["name"], webhook["webhook_id"], state, _purpose(webhook)]


def _delivery_row(delivery: JsonObject) -> list[Json]:
    cells = [delivery[field] for field in ("workflow_run_id", "event_type", "status", "attempts")]
    return [*cells, local_time(delivery["next_attempt_at"]), delivery["last_error"]]


def _purpose(webhook: JsonObject) -> str:
    workflow = webhook["workflow_name"]
    runs = f" of {workflow}" if workflow else ""
    if webhook["origin"]:
        return f"sends {', '.join(webhook['event_types'])}{runs} to {webhook['origin']}"
    if webhook["signal_name"]:
        return f"signals {webhook['signal_name']} to the run{runs} in {webhook['run_id_field']}"
    return f"starts {workflow}"
