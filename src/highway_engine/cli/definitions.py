"""`hwe validate`, `hwe submit` and `hwe schema`."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import click

from highway_engine.cli.arguments import JSON, context_option, is_definition_file, user_option
from highway_engine.cli.output import json_option, plain, print_fields, print_json
from highway_engine.client import Client
from highway_engine.core.errors import InvalidInput
from highway_engine.core.flow import MAX_PRIORITY
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions import compile_definition
from highway_engine.definitions.files import read_definition
from highway_engine.definitions.schema import definition_schema

_FILE = click.Path(path_type=Path)


@click.command()
@click.argument("files", nargs=-1, required=True, type=_FILE)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--print", "show", is_flag=True, help="Print each definition as JSON.")
def validate(files: tuple[Path, ...], strict: bool, show: bool) -> None:
    """Check definitions in JSON, YAML or highway_dsl Python. It needs no server."""
    all_well = True
    for path in files:
        checked = _check(path)
        all_well &= checked is not None and not (strict and checked[1])
        if checked and show:
            print_json(checked[0])
        elif checked:
            click.echo(plain(f"{path}: '{checked[0]['name']}' is valid."))
    if not all_well:
        raise SystemExit(1)


@click.command()
@click.argument("workflow")
@click.option("--inputs", default="{}", type=JSON, help="The run's inputs, as an object.")
@click.option("-i", "--input", "pairs", multiple=True, metavar="NAME=TEXT", help="One text input.")
@click.option("--wait", is_flag=True, help="Wait for the run to end, and print its output.")
@click.option("--register", is_flag=True, help="Only store the definition, to be run by its name.")
@click.option(
    "--priority",
    type=click.IntRange(-MAX_PRIORITY, MAX_PRIORITY),
    help="Where runs wait, a higher one goes first. The default is 0.",
)
@user_option
@context_option
@json_option
def submit(
    workflow: str,
    inputs: Json,
    pairs: tuple[str, ...],
    wait: bool,
    register: bool,
    priority: int | None,
    user_id: str | None,
    context: JsonObject | None,
    as_json: bool,
) -> None:
    """Start a run, and print its id.

    WORKFLOW is a definition's file in JSON, YAML or highway_dsl Python, or a workflow's name.
    """
    if wait and register:
        raise click.UsageError("--register starts no run, so there is nothing to --wait for.")
    values = _inputs(inputs, pairs)
    source: Json = workflow
    if register or is_definition_file(workflow):
        if (checked := _check(Path(workflow))) is None:
            raise SystemExit(1)
        source = checked[0]
    client = Client()
    if register:
        body = {"workflow_definition": source, "inputs": values, "execute": False}
        stored = client.request("POST", "/workflows", body=body)
        del stored["warnings"]
        (print_json if as_json else print_fields)(stored)
        return
    run = client.submit(source, values, user_id=user_id, context=context, priority=priority)
    if wait:
        click.echo(f"Waiting for run {run['workflow_run_id']}.", err=True)
        print_json(client.result(run["workflow_run_id"]))
    elif as_json:
        print_json(run)
    else:
        click.echo(run["workflow_run_id"])


@click.command()
def schema() -> None:
    """Print the JSON Schema of definitions, for editors."""
    print_json(definition_schema())


def _check(path: Path) -> tuple[Json, bool] | None:
    """The document and whether it drew warnings, or None. Problems go to stderr."""
    try:
        document = read_definition(path)
        warnings = compile_definition(document).warnings
    except InvalidInput as error:
        _report(path, "error", error.details or [{"field": "", "message": str(error)}])
        return None
    _report(path, "warning", warnings)
    return document, bool(warnings)


def _report(path: Path, kind: str, problems: Iterable[Mapping[str, Json]]) -> None:
    for problem in problems:
        parts = (str(path), kind, problem["field"], problem["message"])
        click.echo(plain(": ".join(filter(None, parts))), err=True)


def _inputs(inputs: Json, pairs: tuple[str, ...]) -> JsonObject:
    if not isinstance(inputs, dict):
        raise click.BadParameter("It must be a JSON object.", param_hint="--inputs")
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"{pair!r} is not NAME=TEXT.", param_hint="--input")
        inputs[name] = value
    return inputs
