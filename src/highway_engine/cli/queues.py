"""`hwe queues`: what waits for a worker or a limit."""

import click

from highway_engine.cli.output import json_option, local_time, print_json, print_table
from highway_engine.client import Client
from highway_engine.core.values import Json, JsonObject


@click.command()
@json_option
def queues(as_json: bool) -> None:
    """Show the queues, and the limits at which runs wait. Needs API_URL and API_TOKEN."""
    found = Client().queues()
    if as_json:
        print_json(found)
        return
    rows = ([queue["name"], queue["workers"], *_counts(queue)] for queue in found["queues"])
    print_table(["QUEUE", "WORKERS", "RUNNING", "WAITING", "SINCE"], rows)
    if found["limits"]:
        click.echo()
        headings = ["WORKFLOW", "LIMIT", "KEY", "RUNNING", "WAITING", "SINCE"]
        print_table(headings, [row for limit in found["limits"] for row in _limit_rows(limit)])


def _counts(line: JsonObject) -> list[Json]:
    running, waiting = line["running"], line["waiting"]
    if line["has_more"]:
        running, waiting = (running, f"{waiting}+") if waiting else (f"{running}+", waiting)
    return [running, waiting, local_time(line["oldest_waiting_at"])]


def _limit_rows(limit: JsonObject) -> list[list[Json]]:
    count, seconds = limit["count"], limit["per"] or 0
    rule = {
        "concurrency": f"{count} at once",
        "rate": f"{count} in {seconds:g} s",
        "debounce": f"debounce {seconds:g} s",
    }[limit["kind"]]
    by_key = [["", "", f"= {key['value']}", *_counts(key)] for key in limit["keys"]]
    return [[limit["workflow_name"], rule, limit["key"], *_counts(limit)], *by_key]
