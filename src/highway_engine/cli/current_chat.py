"""The terminal's current conversation, remembered between commands."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

import click
import tzlocal
from agentic_bot import workflow_path

from highway_engine.chat.events import TurnEnded
from highway_engine.chat.protocol import (
    END_CHAT,
    LAST,
    REGENERATE,
    RETRY_TURN,
    USER_MESSAGE,
    error_message_in,
)
from highway_engine.chat.reducer import (
    CHAT_BOUND_TYPES,
    TRANSCRIPT_TYPES,
    Change,
    Conversation,
    TranscriptMessage,
)
from highway_engine.cli.arguments import workflow_named
from highway_engine.cli.turns import TurnPrinter, note
from highway_engine.client import Client, RunFailed, TurnFailed
from highway_engine.client.connection import drop_none
from highway_engine.core.errors import Conflict, LogRewound, NotFound
from highway_engine.core.events import (
    ApprovalResolved,
    LogEvent,
    StreamReset,
    UpdateReplied,
    WorkflowFailed,
)
from highway_engine.core.runs import FINAL_STATUSES, Status
from highway_engine.core.values import JsonObject, decode

DEFAULT_AGENT = "travel_agent"


class CurrentChat:
    """`run_id` picks a conversation. Another agent, user or context starts a new one."""

    def __init__(
        self,
        agent: str | None,
        run_id: str | None,
        new: bool,
        user_id: str | None = None,
        context: JsonObject | None = None,
    ) -> None:
        self._agent = agent
        self._run_id = run_id
        self._new = new
        self._whom = drop_none(user_id=user_id, context=context)

    @cached_property
    def client(self) -> Client:
        return Client()

    @cached_property
    def _id_file(self) -> Path:
        server = f"{os.environ.get('API_URL')} {os.environ.get('API_TOKEN')}"
        name = hashlib.sha256(server.encode()).hexdigest()[:32]
        return Path(click.get_app_dir("highway-engine"), "chats", name)

    def find(self) -> JsonObject | None:
        if self._run_id:
            return self.client.run(self._run_id)
        if not self._new:
            with suppress(FileNotFoundError, NotFound):
                run = self.client.run(self._id_file.read_text())
                if all((run.get(k) or None) == (v or None) for k, v in self._whom.items()):
                    return run
        return None

    def run(self) -> JsonObject:
        """The run, ended or not."""
        if run := self.find():
            return run
        raise NotFound("There is no conversation yet. Start one with `hwe chat send TEXT`.")

    def open(self) -> JsonObject:
        """A run that can take a message: the current one, or else a new one."""
        run = self.find()
        is_over = run and self.is_over(run)
        if is_over and self._run_id:
            raise Conflict(f"Chat {self._run_id} has ended. `hwe chat --new` starts another.")
        if not run or is_over or not self._is_with_agent(run):
            run = self.client.submit(self._workflow(run), **self._whom)
            note(f"New conversation: {run['workflow_run_id']}")
        self._run_id = run["workflow_run_id"]
        self._id_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._id_file.write_text(run["workflow_run_id"])
        return run

    def is_over(self, run: JsonObject) -> bool:
        """The run has ended, or its chat has and the workflow now waits for something else."""
        if run["status"] != Status.SLEEPING:
            return run["status"] in FINAL_STATUSES
        conversation = Conversation()
        for event in self.client.events(run["workflow_run_id"], types=CHAT_BOUND_TYPES):
            if event["seq"] <= run["last_seq"]:
                conversation.apply(LogEvent.from_api(event))
        return conversation.chat_has_ended

    def end(self) -> None:
        run = self.run()
        run_id = run["workflow_run_id"]
        if not self.is_over(run):
            with suppress(Conflict):  # it has ended since
                self.client.signal(run_id, END_CHAT, {})
        while not self.is_over(run):
            run = self.client.run(run_id, wait=1)
        if run["status"] in (Status.FAILED, Status.CANCELLED):
            raise RunFailed(run)

    def send(self, text: str, files: Sequence[Path] = ()) -> None:
        run = self.open()
        payload: JsonObject = {"message": text, "timezone": tzlocal.get_localzone_name()}
        if files:
            payload["attachments"] = [self.client.upload(path).file_id for path in files]
        self._update(run, USER_MESSAGE, payload)

    def edit(self, text: str, message_id: str | None = None) -> None:
        self._update(self.run(), USER_MESSAGE, {"message": text, "replaces": message_id or LAST})

    def regenerate(self, message_id: str | None = None) -> None:
        self._update(self.run(), REGENERATE, {"message_id": message_id})

    def retry(self) -> None:
        self._update(self.run(), RETRY_TURN, {})

    def transcript(self) -> list[TranscriptMessage]:
        """Unlike the `history` query, this has the messages' ids."""
        conversation = Conversation()
        for event in self.client.events(self.run()["workflow_run_id"], types=TRANSCRIPT_TYPES):
            conversation.apply(LogEvent.from_api(event))
        return list(conversation.messages.values())

    def _update(self, run: JsonObject, name: str, payload: JsonObject) -> None:
        update_id = self.client.start_update(run["workflow_run_id"], name, payload)
        self._print_until(
            run, lambda change: isinstance(change, UpdateReplied) and change.update_id == update_id
        )

    def pending(self) -> list[JsonObject]:
        """What the user is asked. A role decides with `hwe approvals`."""
        approvals = self.client.approvals(run_id=self.run()["workflow_run_id"])
        return [approval for approval in approvals if not approval.role]

    def remember_shown(self, approvals: list[JsonObject]) -> None:
        """Remember what this terminal was last told is pending."""
        keys = [approval["approval_key"] for approval in approvals]
        self._id_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._id_file.with_suffix(".shown").write_text(
            " ".join([self.run()["workflow_run_id"], *keys])
        )

    def is_unseen(self, key: str) -> bool:
        """Whether an approval has come since this terminal last looked at the conversation."""
        with suppress(FileNotFoundError):
            shown = self._id_file.with_suffix(".shown").read_text().split()
            return self.run()["workflow_run_id"] in shown and key not in shown
        return False

    def decide(self, key: str, decision: Callable[[str], None]) -> None:
        """Decide an approval, and show what the agent does next."""
        run = self.run()
        if key not in [approval["approval_key"] for approval in self.pending()]:
            raise Conflict(f"No approval '{key}' is pending in this conversation.")
        decision(key)
        self._print_until(
            run,
            lambda change: isinstance(change, ApprovalResolved) and change.approval_key == key,
            lambda change: isinstance(change, TurnEnded),
        )

    def _print_until(self, run: JsonObject, *awaited: Callable[[Change | None], bool]) -> None:
        """Print the events after `run`'s last, until each of `awaited` has matched one in turn."""
        run_id = run["workflow_run_id"]
        if run["status"] in (Status.PAUSED, Status.PARKED):
            note(f"The run is {run['status']}. It answers after `hwe runs resume {run_id}`.")
        elif self.client.request("GET", "/health")["status"] == "degraded":
            note("No worker is up. This is stored, and the agent answers when one starts.")
        conversation, change = Conversation(), None
        events = self.client.follow(run_id, after=run["last_seq"])
        with closing(events), closing(TurnPrinter()) as printer:
            for event in map(LogEvent.from_api, events):
                if event.read_if(StreamReset):  # the awaited event may never come
                    raise LogRewound(
                        "The database has failed over and lost the end of this conversation. "
                        "`hwe chat history` shows what is left. Send again what is missing."
                    )
                printer.show(change := conversation.apply(event))
                if isinstance(change, WorkflowFailed):
                    raise RunFailed(self.client.run(run_id))
                if awaited[0](change) and not (awaited := awaited[1:]):
                    break
        if isinstance(change, UpdateReplied) and (error := error_message_in(change.result)):
            raise TurnFailed(error)
        if conversation.failed_reply:
            raise TurnFailed(conversation.failed_reply.content)

    def _is_with_agent(self, run: JsonObject) -> bool:
        if not self._agent or self._run_id:
            return True
        workflow = self._workflow(run)
        name = workflow if isinstance(workflow, str) else workflow.get("name")
        return bool(name == run["workflow_name"])

    def _workflow(self, previous: JsonObject | None) -> JsonObject | str:
        """A file, a shipped agent, or a name that the server knows."""
        agent = self._agent or (previous["workflow_name"] if previous else DEFAULT_AGENT)
        workflow = workflow_named(agent) if self._agent else agent
        if isinstance(workflow, str) and workflow_path(agent).is_file():
            workflow = decode(workflow_path(agent).read_bytes())
        return workflow
