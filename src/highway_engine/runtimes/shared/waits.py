"""One run's open waits: logs them, and ends each with a message or at its deadline."""

from collections.abc import Callable
from datetime import datetime

from highway_engine.core.driver import Wait
from highway_engine.core.events import Entry
from highway_engine.runtimes.shared.agenda import Inbox, Timers


class Waits:
    def __init__(self, log: Callable[[Entry], None]) -> None:
        self._log = log
        self.inbox = Inbox()
        self.timers = Timers()
        """The waits' deadlines, and the times at which steps are tried again."""
        self.logged_before: set[str] = set()
        """The waits that an earlier owner left open."""
        self._unlogged: dict[str, Wait] = {}
        self._for_approval: dict[str, Wait] = {}

    @property
    def have_mail(self) -> bool:
        return self.inbox.match() is not None

    @property
    def next_deadline(self) -> datetime | None:
        timer = self.timers.earliest()
        return timer[0] if timer else None

    def approval(self) -> str | None:
        """The label of a wait for a person, which matters more than anything else going on."""
        return next(iter(self._for_approval.values())).title if self._for_approval else None

    def latest(self) -> str | None:
        return next(reversed(self.inbox.waits.values())).title if self.inbox.waits else None

    def open(self, wait: Wait) -> None:
        self.inbox.open(wait)
        if wait.deadline:
            self.timers.set(wait.id, wait.deadline)
        if wait.is_for_approval:
            self._for_approval[wait.id] = wait
        if wait.id not in self.logged_before:
            self._unlogged[wait.id] = wait

    def log_new(self) -> None:
        """Log the waits that did not end at once."""
        for wait in self._unlogged.values():
            self._log(wait.started())
        self._unlogged.clear()

    def next_due(self, clock: Callable[[], datetime]) -> tuple[str, Entry | None] | None:
        """An operation's id with its message, or with None if its timer is due.

        They come in the order in which they happened, however late this worker looks.
        """
        timer, mail = self.timers.earliest(), self.inbox.match()
        if timer and timer[0] <= clock() and not (mail and mail[1].at <= timer[0]):
            return timer[1], None
        return (mail[0].id, mail[1]) if mail else None

    def complete(self, wait_id: str, message: Entry | None) -> Entry:
        wait = self.inbox.waits[wait_id]
        self._close(wait)
        if message:
            self.inbox.take(message)
        return wait.completed(message.seq if message else None)

    def cancel(self, wait: Wait) -> None:
        if wait.id in self.inbox.waits:
            if wait.id not in self._unlogged:
                self._log(wait.cancelled())
            self._close(wait)

    def cancel_all(self) -> None:
        for wait in list(self.inbox.waits.values()):
            self.cancel(wait)

    def _close(self, wait: Wait) -> None:
        self.inbox.close(wait)
        self.timers.clear(wait.id)
        self._unlogged.pop(wait.id, None)
        self._for_approval.pop(wait.id, None)
