"""`ToolContext`: what a tool's code knows beyond the arguments that the model chose."""

from collections.abc import Awaitable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Generic, Self

from typing_extensions import TypeVar

from highway_engine.core.dependencies import NO_DEPS
from highway_engine.core.files import File
from highway_engine.core.steps import RunningStep, current_step
from highway_engine.core.values import Json, JsonObject
from highway_engine.tools import checkpoints
from highway_engine.tools.from_thread import call_on
from highway_engine.tools.memory import Memory
from highway_engine.tools.progress import Reported, Reporter

T = TypeVar("T")
Deps = TypeVar("Deps", default=Any)


@dataclass(frozen=True, kw_only=True)
class ToolContext(Generic[Deps]):
    """A tool gets this in the parameter that has this type. The model never sees that parameter.

    A test can make one and call the tool directly: `refund(ToolContext(user_id="ada"), "A-1")`.
    """

    user_id: str | None = None
    context: JsonObject = field(default_factory=dict, repr=False)  # errors quote a repr
    deps: Deps = field(default_factory=lambda: NO_DEPS)
    """What the application's `@dependencies` function has opened in this worker."""
    run_id: str = ""
    tenant_id: str = ""
    idempotency_key: str = ""
    """The same on every attempt at this call, and different for every other call."""
    memory: Memory = field(default_factory=Memory.of)
    _step: RunningStep | None = field(default=None, repr=False)
    _reporter: Reporter | None = field(default=None, repr=False)

    @classmethod
    def current(cls) -> Self:
        """The context of the running step."""
        step = current_step()
        return cls(
            user_id=step.run.user_id,
            context=step.run.identity.context,
            deps=step.deps,
            run_id=step.run.id,
            tenant_id=step.run.tenant_id,
            idempotency_key=step.idempotency_key,
            memory=Memory(step.services.memory, step.loop),
            _step=step,
            _reporter=Reporter.current(),
        )

    def progress(
        self, message: str = "", done: float | None = None, total: float | None = None
    ) -> Reported:
        """Show the chat how far the tool has come. This never waits."""
        if self._reporter:
            self._reporter.report(message, done, total)
        return Reported()

    # An async tool awaits the methods below. A plain function calls them without `await`.

    def save_checkpoint(self, value: Json) -> Awaitable[None]:
        """Commit a small JSON value, such as a cursor, for the next attempt at this call."""
        return self._call(checkpoints.save_checkpoint(self._step, value))

    def load_checkpoint(self, default: Json = None) -> Awaitable[Json]:
        """The last checkpoint of this call, after a deploy, a crash or a failed attempt."""
        return self._call(checkpoints.load_checkpoint(self._step, default))

    def read_file(self, file_id: str) -> Awaitable[File]:
        """One of this conversation's files. Any other id is NotFound, so a model may choose it."""
        return self._call((self._step or current_step()).services.files.read(file_id))

    def _call(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        return call_on(self._step.loop if self._step else None, work)
