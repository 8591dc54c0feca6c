"""`hwe chat`: a conversation with an agent, interactive or one call at a time."""

import sys
from functools import partial
from pathlib import Path

import click

from highway_engine.chat.protocol import STOP, SUMMARY, TOOL_DATA
from highway_engine.cli.arguments import FILE, JSON, context_option, user_option
from highway_engine.cli.current_chat import CurrentChat
from highway_engine.cli.output import explain, json_option, one_line, plain, print_json
from highway_engine.cli.turns import note, print_approval
from highway_engine.client import TurnFailed
from highway_engine.core.errors import Conflict, InvalidInput, LimitExceeded, NotFound
from highway_engine.core.values import JsonObject

_RECAP_MESSAGES = 6

message_option = click.option(
    "--message", "message_id", metavar="ID", help="An earlier one, from `hwe chat history --ids`."
)


@click.group(invoke_without_command=True)
@click.option(
    "--agent",
    metavar="FILE|NAME",
    help="A definition file, or the name of a shipped or stored agent. Default: the current "
    "conversation's, or travel_agent.",
)
@click.option("--run", "run_id", metavar="ID", help="Go on with this conversation.")
@click.option("--new", is_flag=True, help="Start a new conversation.")
@user_option
@context_option
@click.pass_context
def chat(
    ctx: click.Context,
    agent: str | None,
    run_id: str | None,
    new: bool,
    user_id: str | None,
    context: JsonObject | None,
) -> None:
    """Talk to an agent. Needs API_URL and API_TOKEN.

    With no command, the chat is interactive. The conversation is remembered between calls.
    """
    if run_id and (agent or new or user_id or context):
        raise click.UsageError("--run names a conversation, so it takes no option that starts one.")
    ctx.obj = CurrentChat(agent, run_id, new, user_id, context)
    if ctx.invoked_subcommand is None:
        _interact(ctx.obj)


@chat.command()
@click.argument("text", nargs=-1)
@click.option("--attach", "files", type=FILE, multiple=True, help="A file to send. Repeatable.")
@click.pass_obj
def send(current: CurrentChat, text: tuple[str, ...], files: tuple[Path, ...]) -> None:
    """Send one message and print the reply."""
    if not (text or files):
        raise click.UsageError("Give the message's TEXT, or a file with --attach.")
    current.send(" ".join(text), files)
    _list_pending(current)


@chat.command()
@click.argument("text", nargs=-1, required=True)
@message_option
@click.pass_obj
def edit(current: CurrentChat, text: tuple[str, ...], message_id: str | None) -> None:
    """Replace your last message, and print the new reply."""
    current.edit(" ".join(text), message_id)
    _list_pending(current)


@chat.command()
@message_option
@click.pass_obj
def regenerate(current: CurrentChat, message_id: str | None) -> None:
    """Have your last message answered again."""
    current.regenerate(message_id)
    _list_pending(current)


@chat.command()
@click.pass_obj
def retry(current: CurrentChat) -> None:
    """Try a failed turn again, from where it failed."""
    current.retry()
    _list_pending(current)


@chat.command()
@click.argument("key", required=False)
@click.option("--arguments", type=JSON, help="Edits to the proposed arguments, as a JSON object.")
@click.pass_obj
def approve(current: CurrentChat, key: str | None, arguments: JsonObject | None) -> None:
    """Approve the action that the agent proposed."""
    key = key or _only_shown(current)
    current.decide(key, partial(current.client.approve, arguments=arguments))
    _list_pending(current)


@chat.command()
@click.argument("key", required=False)
@click.option("--comment", default="", help="The reason, which the agent reads.")
@click.pass_obj
def reject(current: CurrentChat, key: str | None, comment: str) -> None:
    """Reject the action that the agent proposed."""
    key = key or _only_pending(current)
    current.decide(key, partial(current.client.reject, comment=comment))
    _list_pending(current)


@chat.command()
@click.option("--ids", is_flag=True, help="Show each message's id.")
@json_option
@click.pass_obj
def history(current: CurrentChat, ids: bool, as_json: bool) -> None:
    """Print the conversation so far."""
    if ids:
        messages = [{"id": each.id, **each.as_json()} for each in current.transcript()]
    else:
        messages = current.client.query(current.run()["workflow_run_id"], "history")
    if as_json:
        print_json(messages)
    else:
        _print_messages(messages)


@chat.command("tool-data")
@click.pass_obj
def tool_data(current: CurrentChat) -> None:
    """Print the tool in view, its arguments so far and those missing."""
    print_json(current.client.query(current.run()["workflow_run_id"], TOOL_DATA))


@chat.command()
@click.pass_obj
def end(current: CurrentChat) -> None:
    """End the conversation and print its summary."""
    _end(current)


def _end(current: CurrentChat) -> None:
    current.end()
    if summary := current.client.query(current.run()["workflow_run_id"], SUMMARY):
        click.echo(plain(str(summary)))
    note("The conversation has ended.")


def _print_messages(messages: list[JsonObject]) -> None:
    for message in messages:
        names = [f"[{file['name']}]" for file in message.get("attachments", ())]
        if content := " ".join(filter(None, [message["content"], *names])):
            # Indented, so that a message cannot pass a line of its own off as another speaker's.
            text = plain(content).replace("\n", "\n  ")
            staff = message.get("staff")
            speaker = [message.get("id"), f"{staff} (staff)" if staff else message["role"]]
            click.echo(
                f"{click.style(one_line(' '.join(filter(None, speaker))), bold=True)}: {text}"
            )


def _list_pending(current: CurrentChat) -> None:
    pending = current.pending()
    current.remember_shown(pending)
    for approval in pending:
        print_approval(approval)
        key = f" {one_line(approval['approval_key'])}" if len(pending) > 1 else ""
        click.echo(f"Answer with `hwe chat approve{key}` or `hwe chat reject{key}`.")


def _only_pending(current: CurrentChat) -> str:
    keys: list[str] = [approval["approval_key"] for approval in current.pending()]
    if not keys:
        raise NotFound("Nothing in this conversation waits for approval.")
    if len(keys) > 1:
        raise Conflict(f"Several actions wait for approval. Name one: {', '.join(keys)}")
    return keys[0]


def _only_shown(current: CurrentChat) -> str:
    key = _only_pending(current)
    if current.is_unseen(key):
        _list_pending(current)
        raise Conflict("This request came after you last looked. Read it, and then answer again.")
    return key


def _interact(current: CurrentChat) -> None:
    if sys.stdin.isatty():
        import readline  # noqa: F401 (gives `input` line editing and history)

    run_id = current.open()["workflow_run_id"]
    _print_messages(current.client.query(run_id, "history")[-_RECAP_MESSAGES:])
    note("Ctrl-C stops a reply. Ctrl-D leaves and keeps the conversation. /end ends it.")
    note("/attach FILE sends a file, and /retry tries a failed turn again.")
    note("/edit TEXT replaces your last message, and /regenerate has it answered again.")
    while not current.is_over(current.run()):
        try:
            _take_turn(current, run_id)
        except EOFError:
            click.echo()
            return
        except (TurnFailed, Conflict, InvalidInput, LimitExceeded) as error:
            click.secho(explain(error), fg="red", err=True)


def _take_turn(current: CurrentChat, run_id: str) -> None:
    client, pending = current.client, current.pending()
    current.remember_shown(pending[:1])
    if pending:
        print_approval(pending[0])
    text = input("Approve? (yes, no, or a message) > " if pending else "> ").strip()
    try:
        if pending and text.lower() in ("y", "yes"):
            current.decide(pending[0]["approval_key"], client.approve)
        elif pending and text.lower() in ("n", "no"):
            current.decide(pending[0]["approval_key"], client.reject)
        elif text == "/end":
            _end(current)
        elif text == "/regenerate":
            current.regenerate()
        elif text == "/retry":
            current.retry()
        elif text.startswith("/edit "):
            current.edit(text.removeprefix("/edit ").strip())
        elif text.startswith("/attach "):
            _send_file(current, Path(text.removeprefix("/attach ").strip(" '\"")).expanduser())
        elif text:
            current.send(text)
    except KeyboardInterrupt:
        client.signal(run_id, STOP, {})
        note("Stopped.")


def _send_file(current: CurrentChat, path: Path) -> None:
    if not path.is_file():
        raise InvalidInput(f"There is no file {path}.")
    current.send(input("A message to go with it > ").strip(), [path])
