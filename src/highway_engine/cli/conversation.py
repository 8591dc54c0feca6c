"""The terminal's current conversation, remembered between commands."""

import hashlib
import os
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

import click
import tzlocal
from agentic_bot import workflow_path

from highway_engine.cli.arguments import workflow_named
from highway_engine.cli.turns import TurnPrinter, note
from highway_engine.client import Client, RunFailed
from highway_engine.core.errors import Conflict, EngineError, LogRewound, NotFound
from highway_engine.core.events import STREAM_RESET
from highway_engine.core.runs import FINAL_STATUSES, Status
from highway_engine.core.values import JsonObject, decode

DEFAULT_AGENT = "travel_agent"
_WAITS = ("wait_started", "wait_completed", "wait_cancelled")


class TurnFailed(EngineError):
    """The agent could not answer this time. The conversation lives on."""

    code = "turn_failed"


class Conversation:
    """`run_id` picks a conversation. `agent` starts a new one unless it is the current one's."""

    def __init__(self, agent: str | None, run_id: str | None, new: bool) -> None:
        self._agent = agent
        self._run_id = run_id
        self._new = new

    @cached_property
    def client(self) -> Client:
        return Client()

    @cached_property
    def _bookmark(self) -> Path:
        server = f"{os.environ.get('API_URL')} {os.environ.get('API_TOKEN')}"
        name = hashlib.sha256(server.encode()).hexdigest()[:32]
        return Path(click.get_app_dir("highway-engine"), "chats", name)

    def find(self) -> JsonObject | None:
        if self._run_id:
            return self.client.run(self._run_id)
        if not self._new:
            with suppress(FileNotFoundError, NotFound):
                return self.client.run(self._bookmark.read_text())
        return None

    def current(self) -> JsonObject:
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
            run = self.client.submit(self._workflow(run))
            note(f"New conversation: {run['workflow_run_id']}")
        self._run_id = run["workflow_run_id"]
        self._bookmark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._bookmark.write_text(run["workflow_run_id"])
        return run

    def is_over(self, run: JsonObject) -> bool:
        """The run has ended, or its agent has left and the workflow waits for something else."""
        if run["status"] != Status.SLEEPING or "user_message" in (run["current_step"] or ""):
            return run["status"] in FINAL_STATUSES
        listening, has_left = None, False
        for event in self.client.events(run["workflow_run_id"], types=_WAITS):
            wait = event["payload"]
            if event["seq"] > run["last_seq"]:
                break
            if "stop" in (wait.get("events") or ()):  # an agent waits for that while it is there
                listening, has_left = wait["wait_id"], False
            elif wait["wait_id"] == listening:
                has_left = True
        return has_left

    def end(self) -> None:
        run = self.current()
        run_id = run["workflow_run_id"]
        if not self.is_over(run):
            with suppress(Conflict):  # it has ended since
                self.client.signal(run_id, "end_chat", {})
        while not self.is_over(run):
            run = self.client.run(run_id, wait=1)
        if run["status"] in (Status.FAILED, Status.CANCELLED):
            raise RunFailed(run)

    def send(self, text: str) -> None:
        run = self.open()
        payload = {"message": text, "timezone": tzlocal.get_localzone_name()}
        update_id = self.client.start_update(run["workflow_run_id"], "user_message", payload)
        self._print_until(run, ("update_replied", {"update_id": update_id}))

    def pending(self) -> list[JsonObject]:
        return self.client.approvals(run_id=self.current()["workflow_run_id"])

    def note_shown(self, approvals: list[JsonObject]) -> None:
        """Remember what this terminal was last told is pending."""
        keys = [approval["approval_key"] for approval in approvals]
        self._bookmark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._bookmark.with_suffix(".shown").write_text(
            " ".join([self.current()["workflow_run_id"], *keys])
        )

    def is_unseen(self, key: str) -> bool:
        """Whether an approval has come since this terminal last looked at the conversation."""
        with suppress(FileNotFoundError):
            shown = self._bookmark.with_suffix(".shown").read_text().split()
            return self.current()["workflow_run_id"] in shown and key not in shown
        return False

    def decide(self, key: str, decision: Callable[[str], None]) -> None:
        """Decide an approval, and show what the agent does next."""
        run = self.current()
        if key not in [approval["approval_key"] for approval in self.pending()]:
            raise Conflict(f"No approval '{key}' is pending in this conversation.")
        decision(key)
        self._print_until(run, ("approval_resolved", {"approval_key": key}), ("turn_ended", {}))

    def _print_until(self, run: JsonObject, *marks: tuple[str, JsonObject]) -> None:
        """Print what follows `run`, until events with these types and fields have come in turn."""
        run_id, awaited = run["workflow_run_id"], list(marks)
        if run["status"] in (Status.PAUSED, Status.PARKED):
            note(f"The run is {run['status']}. It answers after `hwe runs resume {run_id}`.")
        elif self.client.request("GET", "/health")["status"] == "degraded":
            note("No worker is up. This is stored, and the agent answers when one starts.")
        printer, failure = TurnPrinter(), None
        events = self.client.follow(run_id, after=run["last_seq"])
        try:
            with closing(events):
                for event in events:
                    if event["event_type"] == STREAM_RESET:  # what it waits for may never come
                        raise LogRewound(
                            "The database has failed over and lost the end of this conversation. "
                            "`hwe chat history` shows what is left. Send again what is missing."
                        )
                    printer.show(event)
                    if event["event_type"] == "workflow_failed":
                        raise RunFailed(self.client.run(run_id))
                    failure = _failure_after(event, failure)
                    kind, fields = awaited[0]
                    if event["event_type"] == kind and fields.items() <= event["payload"].items():
                        del awaited[0]
                    if not awaited:
                        break
        finally:
            printer.end_line()
        if failure:
            raise TurnFailed(failure)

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


def _failure_after(event: JsonObject, failure: str | None) -> str | None:
    """The last word counts, as an agent may get over the failure of its sub-agent."""
    match event["event_type"], event["payload"]:
        case "message_completed", {"role": "assistant"} as message:
            return message["content"] if message.get("error") else None
        case "update_replied", {"result": {"error": {"message": str(text)}}}:
            return text
    return failure
