"""The one policy for starting runs, whoever asks.

A submit, a schedule and a webhook go through `start`; the other ways are `start_child`, `retry`
and `fork`. Each describes its run as a `RunRequest`, which `_check` allows or refuses and `_create`
stores. A new rule for starting runs belongs in `_check`.
"""

from uuid import UUID, uuid4, uuid5

import asyncpg
import msgspec
from msgspec.structs import replace

from highway_engine.core.errors import Conflict, Forbidden, InvalidInput, LimitExceeded, Unavailable
from highway_engine.core.flow import DEFAULT_QUEUE
from highway_engine.core.grants import SUB_AGENT
from highway_engine.core.limits import MAX_CHILD_DEPTH
from highway_engine.core.runs import ANONYMOUS, Identity, RunInfo, Status
from highway_engine.core.runtime import NATIVE, Runtime
from highway_engine.core.values import JsonObject
from highway_engine.core.workflows import is_public
from highway_engine.store.runs.creation import RunCreator
from highway_engine.store.runs.forks import Forks, LogCopy
from highway_engine.store.runs.placement import Placement, Placements, place
from highway_engine.store.runs.queries import Run, Runs
from highway_engine.store.tenants.definitions import Definitions, Target
from highway_engine.store.usage.limits import UsageLimits

_KEYED_RUNS = UUID("6c1f0a52-1d0b-4b56-9a53-2f3c5f6f8d11")


def run_id_for(tenant_id: str, key: str | None, user_id: str | None = None) -> str:
    """An idempotency key determines its run's id, so the primary key finds a repeated request.

    Give `user_id` if a user chose the key, so that it cannot name anybody else's run.
    """
    if key and user_id:
        key = f"user\n{user_id}\n{key}"
    return str(uuid5(uuid5(_KEYED_RUNS, tenant_id), key) if key else uuid4())


def key_reused(run_id: str) -> Conflict:
    return Conflict(
        f"This idempotency key started run {run_id} with another request. Use a new key.",
        details={"existing_run_id": run_id},
    )


def check_queue(runtime: str, queue: str | None) -> None:
    if runtime != NATIVE and queue not in (None, DEFAULT_QUEUE):
        raise InvalidInput(
            f"The queue '{queue}' needs the native runtime. On Temporal, all workers serve the "
            "default queue."
        )


class RunRequest(msgspec.Struct):
    run: RunInfo
    inputs: JsonObject
    runtime: str
    placement: Placement
    depth: int = 0
    """How many ancestors the run has."""
    wants_latest: bool = False
    """No version was named, so a repeated request matches its run even after a new version."""
    original_id: str | None = None
    """The run that it retries or forks."""


class RunAdmission:
    def __init__(
        self,
        runs: Runs,
        definitions: Definitions,
        creator: RunCreator,
        forks: Forks,
        limits: UsageLimits,
        placements: Placements,
    ) -> None:
        self._runs = runs
        self._definitions = definitions
        self._creator = creator
        self._forks = forks
        self._limits = limits
        self._placements = placements

    async def start(
        self,
        runtime: Runtime,
        tenant_id: str,
        target: Target,
        inputs: JsonObject,
        run_id: str,
        identity: Identity = ANONYMOUS,
        *,
        queue: str | None = None,
        priority: int = 0,
    ) -> Run:
        """Start a run. The same request with the same id returns the same run.

        `queue` takes the place of the workflow's own.
        """
        run = RunInfo(run_id, tenant_id, target.name, target.definition_id, identity=identity)
        placement = place(run, inputs, target.flow, queue, priority)
        request = RunRequest(run, inputs, runtime.name, placement, wants_latest=target.is_latest)
        if priority and not (placement.tickets or runtime.name == NATIVE):
            raise InvalidInput(
                "On Temporal, a priority orders only the runs that wait for a limit, and "
                f"'{target.name}' has none. Give it one, or leave `priority` out."
            )
        await self._check(request, runtime)
        is_limited = run.user_id and await self._limits.limits_users(tenant_id)
        if is_limited and await self._runs.missing([run_id]):  # a repeated request does not count
            await self._limits.count(run, "new runs")
        return await self._create(request)

    async def start_by_name(
        self,
        runtime: Runtime,
        tenant_id: str,
        name_or_id: str,
        inputs: JsonObject,
        run_id: str,
        identity: Identity = ANONYMOUS,
        *,
        queue: str | None = None,
    ) -> Run:
        target = await self._definitions.resolve(tenant_id, name_or_id)
        return await self.start(runtime, tenant_id, target, inputs, run_id, identity, queue=queue)

    async def start_child(
        self, parent: RunInfo, run_id: str, name: str, inputs: JsonObject, is_python: bool
    ) -> bool:
        """True if the child has a limit to wait for.

        With `is_python`, the parent's code has passed the function itself, and not a name.
        """
        tenant_id, root_id = parent.tenant_id, parent.root_id or parent.id
        if is_python:
            target = self._definitions.imported(name)
        else:
            target = await self._definitions.resolve(tenant_id, name)
        run = RunInfo(
            run_id,
            tenant_id,
            target.name,
            target.definition_id,
            parent.id,
            root_id,
            parent.identity,
        )
        above = await self._placements.of(parent.id)
        queue = above.queue if name == SUB_AGENT else None  # it is part of its parent's work
        placement = place(run, inputs, target.flow, queue, above.priority)
        request = RunRequest(run, inputs, above.runtime, placement, above.depth + 1)
        await self._check(request, None)
        await self._placements.check_can_get_slot(run, placement, target.flow)
        await self._create(request)
        return bool(placement.tickets)

    async def retry(
        self, runtime: Runtime, tenant_id: str, run_id: str, key: str | None, *, from_start: bool
    ) -> tuple[str, bool]:
        """Run a failed run again. Returns the new id, and whether it goes on from the failure."""
        original = await self._runs.describe(tenant_id, run_id)
        # A run has one plain retry. The time tells it from a deleted run that had the same id.
        only_retry = original.info.derive_id(f"retry {original.created_at.timestamp()}")
        new_id = _keyed_id(original, key) if from_start else only_retry
        request = await self._repeat(original, new_id, runtime)
        await self._check(request, runtime)
        if original.status is not Status.FAILED:
            raise InvalidInput(
                f"Only a failed run can be retried, and this one is {original.status}."
            )
        can_copy = can_copy_log(original, runtime)
        copy = None if from_start else await self._forks.for_retry(run_id, can_copy=can_copy)
        await self._create(request, copy)
        return request.run.id, copy is not None

    async def fork(
        self,
        runtime: Runtime,
        tenant_id: str,
        run_id: str,
        key: str | None,
        step: str,
        *,
        force: bool,
    ) -> str:
        """Start a run that keeps all that another did before a step. Returns the new id."""
        original = await self._runs.describe(tenant_id, run_id)
        request = await self._repeat(original, _keyed_id(original, key), runtime)
        await self._check(request, runtime)
        if not can_copy_log(original, runtime):
            raise Conflict(f"A run on the {original.runtime} runtime cannot be forked here.")
        await self._create(request, await self._forks.for_fork(run_id, step, force=force))
        return request.run.id

    async def _repeat(self, original: Run, new_id: str, runtime: Runtime) -> RunRequest:
        """The new run has no parent, even if the original has one.

        It is not debounced, or its old inputs could replace a run that has newer ones.
        """
        info, inputs = original.info, original.inputs or {}
        run = replace(info, id=new_id, parent_id=None, root_id=None)
        flow = replace(await self._definitions.flow_of(info), debounce=None)
        was = await self._placements.of(info.id)
        # A definition's run may owe its queue to a schedule. Python's follows the code of today.
        queue = was.queue if info.definition_id else None
        placement = place(run, inputs, flow, queue, was.priority)
        return RunRequest(run, inputs, runtime.name, placement, original_id=info.id)

    async def _check(self, request: RunRequest, runtime: Runtime | None) -> None:
        """A child needs no `runtime` to be checked, since its parent is running on it."""
        run, name = request.run, request.run.workflow_name
        if request.depth > MAX_CHILD_DEPTH:
            raise LimitExceeded(f"Child workflows nest at most {MAX_CHILD_DEPTH} deep.")
        # A Python child was chosen by the operator's code, or by a name that `resolve` allowed.
        if run.definition_id is None and run.parent_id is None:
            if not self._definitions.grants.allow(run.tenant_id, name):
                raise Forbidden(f"HWE_PYTHON_TENANTS does not let this tenant start '{name}'.")
            if not is_public(name):
                raise Forbidden(
                    f"'{name}' can be started only as a child, since its name begins with an "
                    "underscore. Retry or fork its parent instead."
                )
        check_queue(request.runtime, request.placement.queue)
        if runtime:
            await runtime.check()

    async def _create(self, request: RunRequest, copy: LogCopy | None = None) -> Run:
        """Store the run. If its id is taken, return that run, provided it is the same request's."""
        info, runtime, placement = request.run, request.runtime, request.placement
        try:
            if copy:
                await self._forks.create(info, runtime, placement, copy)
            elif original_id := request.original_id:
                await self._forks.create_afresh(
                    info, runtime, placement, request.inputs, original_id
                )
            elif run := await self._creator.create(info, request.inputs, runtime, placement):
                return run
        except asyncpg.ForeignKeyViolationError:
            raise Unavailable("The definition was being deleted. Submit it again.") from None
        run = await self._runs.describe(info.tenant_id, info.id)
        # A child's id comes from its place in its parent's code, and not from a client's key.
        if info.parent_id is None and not await self._is_same(request, copy, run):
            raise key_reused(info.id)
        return run

    async def _is_same(self, request: RunRequest, copy: LogCopy | None, run: Run) -> bool:
        if (run.info.workflow_name, run.inputs) != (request.run.workflow_name, request.inputs):
            return False
        stored, asked = run.info.identity, request.run.identity
        if (stored.user_id, stored.context) != (asked.user_id, asked.context):
            return False
        if request.original_id and await self._forks.origin(run.info.id) != (copy and copy.origin):
            return False
        return request.wants_latest or run.info.definition_id == request.run.definition_id


def _keyed_id(original: Run, key: str | None) -> str:
    return run_id_for(original.info.tenant_id, key and f"{original.info.id}:{key}")


def can_copy_log(original: Run, runtime: Runtime) -> bool:
    return runtime.can_fork and runtime.name == original.runtime
