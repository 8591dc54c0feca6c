"""`hwe users`: a tenant's own users."""

import click

from highway_engine.cli.arguments import context_option
from highway_engine.client import Client
from highway_engine.core.values import JsonObject


@click.group()
def users() -> None:
    """Give tokens to your users, and erase them. Needs API_URL and API_TOKEN."""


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
@click.argument("user_id")
@click.confirmation_option(prompt="This cannot be undone. Erase the user?")
def erase(user_id: str) -> None:
    """End a user's runs, and delete everything that is stored for them."""
    Client().erase_user(user_id)
    click.echo("Erased.")
