"""`hwe doctor`: does each thing that the engine needs work, with these settings?"""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

import click

from highway_engine.api import ports
from highway_engine.cli.output import json_option, one_line, print_json
from highway_engine.client import Client
from highway_engine.core.errors import Conflict, EngineError, InvalidInput
from highway_engine.llm import Reply, ToolSchema, ToolsUnsupported, call_llm, current_gateway
from highway_engine.settings import Settings
from highway_engine.store.location import database_of
from highway_engine.store.migrate import MIGRATIONS
from highway_engine.store.recovery.backup import inspect_database

_COLOURS = {"ok": "green", "note": "yellow", "fail": "red"}
_QUESTION = "What is the weather in Oslo right now?"
_WEATHER = ToolSchema(
    "GetWeather",
    "Get the current weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)


class Finding(NamedTuple):
    status: Literal["ok", "note", "fail"]
    detail: str


@click.command()
@click.option("--load", is_flag=True, help="Try a local model too, downloading it if need be.")
@json_option
def doctor(load: bool, as_json: bool) -> None:
    """Check the settings, the database, the ports, the API, the model and its use of tools.

    The exit status is 1 if a check fails. The model is asked two short questions.
    """
    findings: dict[str, Finding] = {}

    def run(name: str, check: Callable[[], Finding]) -> bool:
        try:
            found = findings[name] = check()
        except EngineError as error:
            found = findings[name] = Finding("fail", str(error))
        if not as_json:
            status = click.style(f"{found.status:<4}", fg=_COLOURS[found.status])
            click.echo(f"{status}  {name:<8}  {one_line(found.detail)}")
        return found.status == "ok"

    run("settings", _settings)
    # With a wrong setting, the checks that need the settings would only say so again.
    has_settings = findings["settings"].status != "fail"
    if has_settings:
        run("database", _database)
    run("ports", _ports)
    run("api", _api)
    if has_settings and run("model", partial(_model, load)):
        run("tools", _tools)
    if as_json:
        print_json({name: found._asdict() for name, found in findings.items()})
    if any(found.status == "fail" for found in findings.values()):
        raise SystemExit(1)


def _settings() -> Finding:
    try:
        warnings = Settings.from_environment().warnings
    except InvalidInput as error:
        return Finding("fail", str(error).replace("\n ", ""))
    return Finding("note", " ".join(warnings)) if warnings else Finding("ok", "All are valid")


def _database() -> Finding:
    settings = Settings.from_environment()
    with database_of(settings) as url:
        found = asyncio.run(inspect_database(url))
    place = "at HWE_DATABASE_URL" if settings.database_url else f"in {settings.data_path}"
    name = f"PostgreSQL {found.version} {place}"
    if set(found.migrations) - {file.stem for file in MIGRATIONS.glob("*.sql")}:
        return Finding("fail", f"{name} was used by a newer release. Upgrade this installation.")
    if not found.is_writable:
        return Finding("fail", f"{name} is read-only. The engine needs the primary.")
    if not found.is_durable:
        return Finding("fail", f"{name} has fsync off, so a power cut can lose data. Turn it on.")
    return Finding("ok", name if found.migrations else f"{name}, not used yet")


def _ports() -> Finding:
    taken = []
    for port in (ports.API_PORT, ports.APP_PORT):
        try:
            ports.listen(port).close()
        except Conflict:
            taken.append(str(port))
    if taken:
        remedy = "That is fine if Highway has it. If not, choose another with --port."
        return Finding("note", f"In use: {', '.join(taken)}. {remedy}")
    return Finding("ok", f"{ports.API_PORT} and {ports.APP_PORT} are free")


def _api() -> Finding:
    if not os.environ.get("API_TOKEN"):
        return Finding("note", "Not checked, as API_TOKEN is not set.")
    with Client(retry_seconds=2) as client:
        workers = client.request("GET", "/health")["checks"]["workers"]
        next(client.runs(), None)
    if not workers:
        return Finding("fail", "It answers, but no worker is up. Start one with `hwe worker`.")
    return Finding("ok", f"It answers and takes the token. Workers: {workers}")


def _model(load: bool) -> Finding:
    if not Settings.from_environment().models.default:
        return Finding(
            "note",
            "HWE_MODEL is not set. `hwe demo` picks a model itself; under `hwe serve`, "
            "each agent must name its own.",
        )
    model = current_gateway().route().model.name
    if model.startswith("local/") and not load:
        return Finding("note", f"{model} was not loaded. Add --load to try it.")
    began = time.monotonic()
    # Named, so that no fallback hides its failure.
    asyncio.run(call_llm("Say hello in one word.", model=model))
    return Finding("ok", f"{model} answered in {time.monotonic() - began:.1f} s")


def _tools() -> Finding:
    route = current_gateway().route()

    def ask(guided: bool) -> Reply:
        model = route.model.name
        return asyncio.run(call_llm(_QUESTION, tools=[_WEATHER], model=model, guided=guided))

    way, reply = "itself", None
    if route.supports_tools:
        with suppress(ToolsUnsupported):
            reply = ask(guided=False)
    if reply is None:
        way, reply = "with the engine's guidance", ask(guided=True)
    if [call.name for call in reply.tool_calls] == [_WEATHER.name]:
        return Finding("ok", f"The model calls tools {way}")
    return Finding("note", "The model did not call a tool that it needed. Try a larger one.")
