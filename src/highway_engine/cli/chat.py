"""`hwe chat`: a conversation with an agent, interactive or one call at a time."""

import sys
from functools import partial

import click

from highway_engine.cli.arguments import JSON
from highway_engine.cli.conversation import Conversation, TurnFailed
from highway_engine.cli.output import explain, json_option, one_line, plain, print_json
from highway_engine.cli.turns import note, print_approval
from highway_engine.core.errors import Conflict, NotFound
from highway_engine.core.values import JsonObject

_RECAP_MESSAGES = 6


@click.group(invoke_without_command=True)
@click.option(
    "--agent",
    metavar="FILE|NAME",
    help="A definition file, or the name of a shipped or stored agent. Default: the current "
    "conversation's, or travel_agent.",
)
@click.option("--run", "run_id", metavar="ID", help="Go on with this conversation.")
@click.option("--new", is_flag=True, help="Start a new conversation.")
@click.pass_context
def chat(ctx: click.Context, agent: str | None, run_id: str | None, new: bool) -> None:
    """Talk to an agent. Needs API_URL and API_TOKEN.

    With no command, the chat is interactive. The conversation is remembered between calls.
    """
    if run_id and (agent or new):
        raise click.UsageError("--run names a conversation, so it goes without --agent and --new.")
    ctx.obj = Conversation(agent, run_id, new)
    if ctx.invoked_subcommand is None:
        _interact(ctx.obj)


@chat.command()
@click.argument("text", nargs=-1, required=True)
@click.pass_obj
def send(conversation: Conversation, text: tuple[str, ...]) -> None:
    """Send one message and print the reply."""
    conversation.send(" ".join(text))
    _list_pending(conversation)


@chat.command()
@click.argument("key", required=False)
@click.option("--arguments", type=JSON, help="Edits to the proposed arguments, as a JSON object.")
@click.pass_obj
def approve(conversation: Conversation, key: str | None, arguments: JsonObject | None) -> None:
    """Approve the action that the agent proposed."""
    key = key or _only_shown(conversation)
    conversation.decide(key, partial(conversation.client.approve, arguments=arguments))
    _list_pending(conversation)


@chat.command()
@click.argument("key", required=False)
@click.option("--comment", default="", help="The reason, which the agent reads.")
@click.pass_obj
def reject(conversation: Conversation, key: str | None, comment: str) -> None:
    """Reject the action that the agent proposed."""
    key = key or _only_pending(conversation)
    conversation.decide(key, partial(conversation.client.reject, comment=comment))
    _list_pending(conversation)


@chat.command()
@json_option
@click.pass_obj
def history(conversation: Conversation, as_json: bool) -> None:
    """Print the conversation so far."""
    messages = conversation.client.query(conversation.current()["workflow_run_id"], "history")
    if as_json:
        print_json(messages)
    else:
        _print_messages(messages)


@chat.command("tool-data")
@click.pass_obj
def tool_data(conversation: Conversation) -> None:
    """Print the tool in view, its arguments so far and those missing."""
    print_json(conversation.client.query(conversation.current()["workflow_run_id"], "tool_data"))


@chat.command()
@click.pass_obj
def end(conversation: Conversation) -> None:
    """End the conversation and print its summary."""
    _end(conversation)


def _end(conversation: Conversation) -> None:
    conversation.end()
    if summary := conversation.client.query(conversation.current()["workflow_run_id"], "summary"):
        click.echo(plain(str(summary)))
    note("The conversation has ended.")


def _print_messages(messages: list[JsonObject]) -> None:
    for message in messages:
        if message["content"]:
            # Indented, so that a message cannot pass a line of its own off as another speaker's.
            text = plain(message["content"]).replace("\n", "\n  ")
            click.echo(f"{click.style(one_line(message['role']), bold=True)}: {text}")


def _list_pending(conversation: Conversation) -> None:
    pending = conversation.pending()
    conversation.note_shown(pending)
    for approval in pending:
        print_approval(approval)
        key = f" {one_line(approval['approval_key'])}" if len(pending) > 1 else ""
        click.echo(f"Answer with `hwe chat approve{key}` or `hwe chat reject{key}`.")


def _only_pending(conversation: Conversation) -> str:
    keys: list[str] = [approval["approval_key"] for approval in conversation.pending()]
    if not keys:
        raise NotFound("Nothing in this conversation waits for approval.")
    if len(keys) > 1:
        raise Conflict(f"Several actions wait for approval. Name one: {', '.join(keys)}")
    return keys[0]


def _only_shown(conversation: Conversation) -> str:
    key = _only_pending(conversation)
    if conversation.is_unseen(key):
        _list_pending(conversation)
        raise Conflict("This request came after you last looked. Read it, and then answer again.")
    return key


def _interact(conversation: Conversation) -> None:
    if sys.stdin.isatty():
        import readline  # noqa: F401 (gives `input` line editing and history)

    run_id = conversation.open()["workflow_run_id"]
    _print_messages(conversation.client.query(run_id, "history")[-_RECAP_MESSAGES:])
    note("Ctrl-C stops a reply. Ctrl-D leaves and keeps the conversation. /end ends it.")
    while not conversation.is_over(conversation.current()):
        try:
            _take_turn(conversation, run_id)
        except EOFError:
            click.echo()
            return
        except (TurnFailed, Conflict) as error:
            click.secho(explain(error), fg="red", err=True)


def _take_turn(conversation: Conversation, run_id: str) -> None:
    client, pending = conversation.client, conversation.pending()
    conversation.note_shown(pending[:1])
    if pending:
        print_approval(pending[0])
    text = input("Approve? (yes, no, or a message) > " if pending else "> ").strip()
    try:
        if pending and text.lower() in ("y", "yes"):
            conversation.decide(pending[0]["approval_key"], client.approve)
        elif pending and text.lower() in ("n", "no"):
            conversation.decide(pending[0]["approval_key"], client.reject)
        elif text == "/end":
            _end(conversation)
        elif text:
            conversation.send(text)
    except KeyboardInterrupt:
        client.signal(run_id, "stop", {})
        note("Stopped.")
