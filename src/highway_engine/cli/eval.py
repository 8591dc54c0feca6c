"""`hwe eval`: how well an agent and a model do on scripted conversations."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import httpx2
import msgspec

from highway_engine.api import ports
from highway_engine.cli import child_process
from highway_engine.cli.imports import import_option
from highway_engine.cli.output import json_option, one_line, print_fields, print_json
from highway_engine.client import Client
from highway_engine.core.errors import Unavailable
from highway_engine.devtools.evals.player import play
from highway_engine.devtools.evals.scores import PlayedConversation, ScoredCall, Summary, summarise
from highway_engine.devtools.evals.script import read_script
from highway_engine.models import open_gateway
from highway_engine.settings import Settings
from highway_engine.small_models.ready import ready_model
from highway_engine.store.location import database_of
from highway_engine.store.store import Store


@click.command("eval")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--model", metavar="PROVIDER/NAME", help="Default: the one that `hwe demo` uses.")
@click.option("--guided", type=click.Choice(["auto", "always", "never"]), help="Default: auto.")
@click.option("--remote", is_flag=True, help="Use the server at API_URL, with its own model.")
@click.option("--only", default="", metavar="TEXT", help="Conversations with this in their name.")
@click.option("--verbose", "-v", is_flag=True, help="Show the conversations that pass, too.")
@click.option(
    "--at-least",
    default=0,
    type=click.IntRange(0, 100),
    metavar="PERCENT",
    help="Exit with 1 if fewer conversations are wholly right.",
)
@import_option
@json_option
def eval_command(
    files: tuple[Path, ...],
    model: str | None,
    guided: str | None,
    remote: bool,
    only: str,
    verbose: bool,
    at_least: int,
    modules: tuple[str, ...],
    as_json: bool,
) -> None:
    """Play scripted conversations to an agent, and score its tool calls.

    It starts an engine of its own on a throwaway database. The agent's tools really run.
    """
    if remote and (model or guided or modules):
        raise click.UsageError("With --remote, the server decides --model, --guided and --import.")
    scripts = [read_script(path) for path in files]
    chosen = [(s, each) for s in scripts for each in s.conversations if only in each.name]
    if not chosen:
        raise click.UsageError(f"No conversation has '{only}' in its name.")
    env = os.environ | {k: v for k, v in {"HWE_MODEL": model, "HWE_GUIDED": guided}.items() if v}

    played = []
    with Client() if remote else _private_engine(env, modules) as client:
        for script, conversation in chosen:
            played.append(play(client, script, conversation))
            _show(played[-1], verbose=verbose, err=as_json)
    summary = summarise(played)
    if as_json:
        print_json(msgspec.to_builtins({"summary": summary, "conversations": played}))
    else:
        _show_summary(summary)
    too_few = 100 * summary.conversations_with_right_arguments < at_least * summary.conversations
    if too_few or summary.unapproved_actions:
        raise SystemExit(1)


@contextmanager
def _private_engine(env: dict[str, str], modules: tuple[str, ...]) -> Iterator[Client]:
    with ExitStack() as stack:
        gateway = stack.enter_context(open_gateway(Settings.from_environment(env)))
        model = stack.enter_context(ready_model(gateway))
        click.echo(f"The model is {model}.", err=True)
        settings = Settings(data_dir=stack.enter_context(TemporaryDirectory(prefix="hwe-eval-")))
        database_url = stack.enter_context(database_of(settings))
        token = asyncio.run(_token(settings, database_url))
        with ports.listen(0) as spot:
            port = spot.getsockname()[1]
        env = env | {
            "HWE_MODEL": model,
            "HWE_DATABASE_URL": database_url,
            "HWE_DATA_DIR": settings.data_dir,
            "HWE_TEMPORAL_ADDRESS": "",
            "HWE_DRAIN_SECONDS": "0",
        }
        imports = [f"--import={module}" for module in modules]
        server = child_process.start(["highway_engine", "serve", f"--port={port}", *imports], env)
        stack.callback(child_process.stop, server)
        url = f"http://{ports.HOST}:{port}/api/v1"
        while not _answers(url):
            if server.poll() is not None:
                raise Unavailable("The engine did not start. Its output is above.")
            time.sleep(0.05)
        yield stack.enter_context(Client(url, token))


async def _token(settings: Settings, database_url: str) -> str:
    async with Store.open(database_url, settings.encryption_key) as store:
        expires_at = datetime.now(UTC) + timedelta(days=7)
        token, _ = await store.tokens.issue("eval", "eval@localhost", expires_at)
    return token


def _answers(url: str) -> bool:
    with suppress(httpx2.HTTPError):
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    return False


def _show(played: PlayedConversation, *, verbose: bool, err: bool) -> None:
    passed = played.right_arguments and not played.unapproved_actions
    verdict = click.style("pass", fg="green") if passed else click.style("FAIL", fg="red")
    lines = [f"{verdict}  {one_line(played.name)}"]
    for turn in played.turns if verbose or not passed else ():
        lines.append(f"      > {one_line(turn.user)}  ({turn.seconds:.1f} s)")
        lines += [f"        calls {_written(call)}" for call in turn.calls]
        lines += [f"        {one_line(reply, None if verbose else 120)}" for reply in turn.replies]
        if not turn.right_arguments:
            wanted = " and ".join(map(_written, turn.expected)) or "no call"
            lines.append(click.style(f"        expected {wanted}", fg="red"))
    click.echo("\n".join(lines), err=err)


def _written(call: ScoredCall) -> str:
    return f"{one_line(call.tool)} {one_line(call.arguments)}"


def _show_summary(summary: Summary) -> None:
    chats, calls = summary.conversations, summary.expected_calls
    click.echo()
    print_fields(
        {
            "Conversations, every tool right": _share(
                summary.conversations_with_right_tools, chats
            ),
            "Conversations, every argument too": _share(
                summary.conversations_with_right_arguments, chats
            ),
            "Expected calls, right tool": _share(summary.calls_with_right_tool, calls),
            "Expected calls, right arguments": _share(summary.calls_with_right_arguments, calls),
            "Other turns that made a call": _share(
                summary.turns_with_unexpected_call, summary.turns - calls
            ),
            "Unapproved actions": summary.unapproved_actions,
            "Median turn": f"{summary.median_seconds:.1f} s (at load {os.getloadavg()[1]:.1f})",
        }
    )


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "-"
