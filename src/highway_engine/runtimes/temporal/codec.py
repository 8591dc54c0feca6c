"""Keeps large and private values in the store. Temporal holds a pointer in their place."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from highway_engine.core.errors import NotFound
from highway_engine.core.runs import Identity, RunInfo, is_uuid
from highway_engine.runtimes.temporal import wire
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.store import Store

INLINE_BYTES = 8 * 1024
"""Small enough for all the activities that start at once to fit into one message of 4 MB."""
MAX_PAYLOAD_BYTES = 2_000_000
"""Temporal takes 2 MiB. A workflow that sends a larger payload is stuck for good."""
INLINE_CONTEXT_BYTES = 1024
"""Every payload names its run, so a larger context is left out, and read from the run's row."""


class StoreCodec(PayloadCodec):
    def __init__(self, store: Store) -> None:
        self._store = store

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [_without_context(await retry_unavailable(self._encode, each)) for each in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await retry_unavailable(self._decode, payload) for payload in payloads]

    async def _encode(self, payload: Payload) -> Payload:
        is_large, stored = len(payload.data) > INLINE_BYTES, self._store.payloads
        match wire.value_of(payload):
            case wire.VariableRef(run_id, variable):
                return await self._read_variable(run_id, variable)
            case wire.WriteRequest(is_local=True) | wire.AttemptRequest(is_local=True):
                pass  # a local activity's input never leaves the process
            case wire.LogSlice(run, events, definition, sent_at) if is_large and events[-1].seq:
                seqs, has_definition = [event.seq for event in events], bytes(definition) != b"null"
                return wire.to_payload(wire.LogSliceRef(run, seqs, has_definition, sent_at))
            case wire.WriteRequest(run) if is_large:
                return wire.to_payload(
                    wire.WriteRequestRef(run, await stored.put(run.id, payload.data))
                )
            case wire.AttemptRequest(run, step, wire.Invocation() as call) if (
                is_large or call.is_private
            ):
                digest = await stored.put(run.id, payload.data)
                return wire.to_payload(wire.AttemptRequest(run, step, payload_digest=digest))
        return payload

    async def _decode(self, payload: Payload) -> Payload:
        value = wire.value_of(payload)
        if (run := getattr(value, "run", None)) and run.identity.context_json == "":
            with suppress(NotFound):
                stored = await self._store.runs.get(run.tenant_id, run.id)
                payload = wire.to_payload(value := replace(value, run=stored.info))
        match value:
            case wire.LogSliceRef(run, seqs, has_definition, sent_at):
                log_slice = await read_slice(self._store, run, seqs, with_definition=has_definition)
                return wire.to_payload(replace(log_slice, sent_at=sent_at))
            case wire.WriteRequestRef(run, digest):
                data = await self._store.payloads.get(run.id, digest)
                return wire.to_payload(data and msgspec.json.decode(data, type=wire.WriteRequest))
            case wire.AttemptRequest(run, payload_digest=str(digest)):
                if data := await self._store.payloads.get(run.id, digest):
                    attempt = msgspec.json.decode(data, type=wire.AttemptRequest)
                    return wire.to_payload(replace(attempt, payload_digest=digest))
        return payload

    async def _read_variable(self, run_id: str, name: str) -> Payload:
        variables = await self._store.events.query(run_id, name) if is_uuid(run_id) else {}
        answer = wire.json_payload(variables.get(name))
        if len(answer.data) <= MAX_PAYLOAD_BYTES:
            return answer
        advice = f"This is too large for Temporal. Use GET /workflows/{run_id}/query."
        return wire.json_payload({"error": advice})


def _without_context(payload: Payload) -> Payload:
    value = len(payload.data) > INLINE_CONTEXT_BYTES and wire.value_of(payload)
    run = getattr(value, "run", None)
    if not (value and run and len(run.identity.context_json or "") > INLINE_CONTEXT_BYTES):
        return payload
    return wire.to_payload(replace(value, run=replace(run, identity=Identity(run.user_id, ""))))


async def read_slice(
    store: Store, run: RunInfo, seqs: list[int], *, with_definition: bool
) -> wire.LogSlice:
    definition = None
    if with_definition and run.definition_id:
        definition = (await store.definitions.get(run.tenant_id, run.definition_id)).definition_json
    return wire.LogSlice.of(run, await store.events.at(run.id, seqs), definition)
