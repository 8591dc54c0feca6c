"""`hwe staff`: a person answers in an agent's place."""

import click

from highway_engine.client import Client

name_option = click.option("--name", help='What the user calls you. Default: "Staff".')


@click.group()
def staff() -> None:
    """Take a conversation over from its agent. Needs API_URL and API_TOKEN.

    `hwe chat --run RUN_ID history` shows what has been said.
    """


@staff.command("take-over")
@click.argument("run_id")
@name_option
def take_over(run_id: str, name: str | None) -> None:
    """Stop the agent, and keep it silent."""
    Client().take_over(run_id, name=name)
    click.echo(f"Taken over. Write with `hwe staff send {run_id} TEXT`.")


@staff.command()
@click.argument("run_id")
@click.argument("text", nargs=-1, required=True)
@name_option
def send(run_id: str, text: tuple[str, ...], name: str | None) -> None:
    """Write to the user."""
    Client().write_as_staff(run_id, " ".join(text), name=name)
    click.echo("Sent.")


@staff.command("give-back")
@click.argument("run_id")
def give_back(run_id: str) -> None:
    """Return the conversation to its agent."""
    Client().give_back(run_id)
    click.echo("Given back.")
