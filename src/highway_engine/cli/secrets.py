"""`hwe secrets`: values that tools use and that no log shows."""

import sys

import click

from highway_engine.cli.output import json_option, one_line, print_json
from highway_engine.client import Client


@click.group()
def secrets() -> None:
    """Store the secrets that tools use. Needs API_URL and API_TOKEN."""


@secrets.command("list")
@json_option
def list_secrets(as_json: bool) -> None:
    """List the names. Nothing gives the values back."""
    names = Client().secrets()
    if as_json:
        print_json(names)
        return
    for name in names:
        click.echo(one_line(name))


@secrets.command("set")
@click.argument("name")
def set_secret(name: str) -> None:
    """Store or replace a secret.

    The value is asked for, or read from standard input, to keep it out of the shell's history.
    """
    client = Client()
    if sys.stdin.isatty():
        value = click.prompt("Value", hide_input=True)
    else:
        value = sys.stdin.read().removeprefix("\ufeff").rstrip("\r\n")
    client.set_secret(name, value)
    click.echo("Stored.")


@secrets.command()
@click.argument("name")
def delete(name: str) -> None:
    """Delete a secret."""
    Client().delete_secret(name)
    click.echo("Deleted.")
