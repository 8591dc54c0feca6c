"""An agent's events as a conversation in the terminal.

What the agent says goes to standard output, and what it does goes to standard error.
"""

import sys

import click

from highway_engine.chat.events import MessageDelta, MessageDiscarded, ModelRetrying, ToolProgress
from highway_engine.chat.reducer import Change, MessageAdded, TranscriptMessage
from highway_engine.cli.output import one_line, plain
from highway_engine.core.events import UpdateReplied, WorkflowCancelled, WorkflowCompleted
from highway_engine.core.values import Json, JsonObject

_TOOL_RESULT_WIDTH = 160


def note(text: str) -> None:
    click.secho(f"  {text}", dim=True, err=True)


def describe_call(name: str, arguments: JsonObject) -> str:
    shown = ", ".join(f"{one_line(key)}={one_line(value)}" for key, value in arguments.items())
    return f"{one_line(name)}({shown})"


def _describe_progress(progress: ToolProgress) -> str:
    numbers = "/".join(f"{n:,.10g}" for n in (progress.done, progress.total) if n is not None)
    return one_line(" ".join(filter(None, [f"{progress.name}:", progress.message, numbers])))


def print_approval(approval: JsonObject) -> None:
    """All of it, never shortened: a person must see exactly what they allow."""
    click.secho(f"Approval needed: {one_line(approval['title'])}", bold=True)
    for line in plain(approval["description"]).splitlines():
        click.echo(f"  {line}")
    if (data := approval["approval_data"]) is not None:
        click.echo(f"  {one_line(data)}")


class TurnPrinter:
    def __init__(self) -> None:
        # Deltas can be discarded, so a pipe gets only whole messages.
        self._streams = sys.stdout.isatty()
        self._open_id: str | None = None
        self._written = ""
        self._has_printed_message = False

    def show(self, change: Change | None) -> None:
        match change:
            case MessageDelta(channel="text") if self._streams:
                self._write(change.message_id, change.text)
            case MessageDiscarded() if change.message_id == self._open_id:
                self._end_line()
                note("(cut off; trying again)")
            case MessageAdded(message) if message.role != "user":
                self._complete(message)
            case ModelRetrying():
                self._end_line()
                when = change.retry_at.astimezone()
                note(f"{one_line(change.error['message'])} Trying again at {when:%H:%M:%S}.")
            case ToolProgress():
                self._end_line()
                note(f"… {_describe_progress(change)}")
            case UpdateReplied() if not self._has_printed_message:
                self._print_reply(change.result)
            case WorkflowCompleted() | WorkflowCancelled():
                self._end_line()
                note("The conversation has ended.")

    def close(self) -> None:
        self._end_line()

    def _end_line(self) -> None:
        if self._written:
            click.echo()
        self._open_id, self._written = None, ""

    def _write(self, message_id: str, text: str) -> None:
        if message_id != self._open_id:
            self._end_line()
        click.echo(plain(text), nl=False)
        self._open_id = message_id
        self._written += text

    def _print_reply(self, result: Json) -> None:
        """A workflow that is not an agent writes no messages, and only replies to the update."""
        match result:
            case {"status": "error"} | {"edit_error": _}:
                pass
            case {"response": {"with_staff": True}}:
                note("A member of staff has this conversation. `hwe chat history` shows replies.")
            case {"response": {"response": str(text)}} | str(text):
                click.echo(plain(text))
            case _:
                click.echo(one_line(result))

    def _complete(self, message: TranscriptMessage) -> None:
        content = message.content
        self._has_printed_message = True
        if message.role != "assistant":
            self._end_line()
            note(f"← {one_line(content, _TOOL_RESULT_WIDTH)}")
            for file in message.attachments:
                note(f"← {one_line(file.name)}: hwe files download {file.file_id} FILE")
            return
        if message.id != self._open_id or not content.startswith(self._written.strip()):
            self._end_line()
        if not message.error:  # the command reports that
            self._write(message.id, content.removeprefix(self._written.strip()))
        self._end_line()
        for call in message.tool_calls:
            note(f"→ {describe_call(call.name, call.arguments)}")
