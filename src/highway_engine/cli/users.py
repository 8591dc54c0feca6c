"""`hwe users`: a tenant's own users."""

import click

from highway_engine.cli.arguments import context_option
from highway_engine.cli.output import json_option, print_fields, print_json
from highway_engine.client import Client
from highway_engine.core.values import JsonObject


@click.group()
def users() -> None:
    """Give tokens to your users, limit them, and erase them. Needs API_URL and API_TOKEN."""


@users.command()
@click.argument("user_id")
@click.option("--workflow", "workflows", multiple=True, help="It may start this. May be repeated.")
@context_option
@click.option("--ttl-seconds", type=int, help="How long it lasts. By default, an hour.")
def token(
    user_id: str, workflows: tuple[str, ...], context: JsonObject | None, ttl_seconds: int | None
) -> None:
    """Print a token that reaches only this user's conversations."""
    issued = Client().user_token(user_id, workflows, context=context, ttl_seconds=ttl_seconds)
    click.echo(issued.token)


@users.command()
@click.argument("user_id", required=False)
@json_option
def limits(user_id: str | None, as_json: bool) -> None:
    """Show a user's limits and what they have spent, or the limits for every user."""
    shown = Client().limits(user_id)
    if as_json:
        print_json(shown)
    else:
        print_fields(shown["limits"] | (shown["spent"] or {}))


@users.command("set-limits")
@click.argument("user_id", required=False)
@click.option("--daily-tokens", type=int)
@click.option("--daily-usd", type=float)
@click.option("--monthly-tokens", type=int)
@click.option("--monthly-usd", type=float)
@click.option("--messages-per-minute", type=int)
def set_limits(user_id: str | None, **given: float | None) -> None:
    """Replace a user's limits. Without USER_ID, replace those for every user.

    Where a user has no limit of their own, the one for every user applies.
    """
    print_fields(Client().set_limits(user_id, **given)["limits"])


@users.command()
@click.argument("user_id")
@click.confirmation_option(prompt="This cannot be undone. Erase the user?")
def erase(user_id: str) -> None:
    """End a user's runs, and delete everything that is stored for them."""
    Client().erase_user(user_id)
    click.echo("Erased.")
