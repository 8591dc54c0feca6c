"""`hwe files` and `hwe memories`: what users have uploaded, and what tools remember of them."""

from pathlib import Path
from typing import IO

import click

from highway_engine.cli.arguments import FILE
from highway_engine.cli.output import json_option, local_time, print_json, print_list
from highway_engine.client import Client


@click.group()
def files() -> None:
    """Upload and download files. Needs API_URL and API_TOKEN."""


@files.command()
@click.argument("path", type=FILE)
@click.option("--type", "media_type", help="Such as image/png. Default: by its content and name.")
@click.option("--user", "user_id", help="The user whose file it is.")
@json_option
def upload(path: Path, media_type: str | None, user_id: str | None, as_json: bool) -> None:
    """Store a file, and print its id."""
    file = Client().upload(path, media_type, user_id=user_id)
    if as_json:
        print_json(file)
    else:
        click.echo(file.file_id)


@files.command()
@click.argument("file_id")
@click.argument("target", type=click.File("wb", lazy=True))
def download(file_id: str, target: IO[bytes]) -> None:
    """Save a file as TARGET, or with `-` print it."""
    content = Client().download(file_id)
    target.write(content)


@files.command("delete")
@click.argument("file_id")
def delete_file(file_id: str) -> None:
    """Delete a file."""
    Client().delete_file(file_id)
    click.echo("Deleted.")


@click.group()
def memories() -> None:
    """List and delete what tools remember of a user. Needs API_URL and API_TOKEN."""


@memories.command("list")
@click.argument("user_id")
@json_option
def list_memories(user_id: str, as_json: bool) -> None:
    """List a user's memories, the latest first."""
    print_list(
        Client().memories(user_id),
        as_json,
        ("KEY", "UPDATED", "VALUE"),
        lambda memory: (memory["key"], local_time(memory["updated_at"]), memory["value"]),
    )


@memories.command("delete")
@click.argument("user_id")
@click.argument("key", required=False)
@click.option("--all", "everything", is_flag=True, help="Delete all of the user's memories.")
def delete_memory(user_id: str, key: str | None, everything: bool) -> None:
    """Delete one of a user's memories, or all."""
    if everything == (key is not None):
        raise click.UsageError("Give either a KEY or --all.")
    if key is None:
        Client().delete_memories(user_id)
    else:
        Client().delete_memory(user_id, key)
    click.echo("Deleted.")
