"""`hwe usage`: model calls, tokens and cost."""

from datetime import datetime

import click

from highway_engine.cli.output import json_option, print_list
from highway_engine.client import Client
from highway_engine.core.values import Json, JsonObject

_GROUPS = {"day": "day", "model": "model", "user": "user_id"}
_SUMS = {
    "CALLS": "calls",
    "INPUT": "input_tokens",
    "CACHE READ": "cache_read_tokens",
    "CACHE WRITE": "cache_write_tokens",
    "OUTPUT": "output_tokens",
}
_DAY = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.option(
    "--by",
    multiple=True,
    default=["day", "model"],
    type=click.Choice([*_GROUPS, "tenant"]),
    help="What has a row of its own. May be repeated. By default, day and model.",
)
@click.option("--user", help="Only this user's calls.")
@click.option("--days", type=int, help="How many days to count. By default, 30.")
@click.option("--since", type=_DAY, help="The first day (UTC), in place of --days.")
@click.option("--until", type=_DAY, help="The last day. By default, today.")
@json_option
def usage(
    by: tuple[str, ...],
    user: str | None,
    days: int | None,
    since: datetime | None,
    until: datetime | None,
    as_json: bool,
) -> None:
    """Show model calls, tokens and cost. Needs API_URL and API_TOKEN."""
    first, last = (day.date() if day else None for day in (since, until))
    rows = Client().usage(",".join(by), user_id=user, days=days, since=first, until=last)
    columns = {name.upper(): _GROUPS[name] for name in by if name in _GROUPS} | _SUMS

    def cells(row: JsonObject) -> list[Json]:
        return [*(row[field] for field in columns.values()), cost(row)]

    print_list(rows, as_json, [*columns, "COST"], cells)


def cost(used: JsonObject) -> str:
    """A `+` says that some calls have no known price."""
    if used["cost_usd"] is None:
        return "unknown"
    return f"${used['cost_usd']:.4f}{'+' if used['unpriced_calls'] else ''}"
