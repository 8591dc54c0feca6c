"""Keeps large values out of Temporal, which holds a pointer into the store in their place."""

from collections.abc import Sequence

import msgspec
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from highway_engine.core.runs import RunInfo, is_uuid
from highway_engine.runtimes.temporal import wire
from highway_engine.store.database import patiently
from highway_engine.store.store import Store

INLINE_BYTES = 8 * 1024
"""Small enough for all the activities that start at once to fit into one message of 4 MB."""
MAX_ANSWER_BYTES = 2_000_000


class _OfRun(msgspec.Struct):
    run: RunInfo


class _InLog(_OfRun):
    """An excerpt. Replay reads it again, so it points at entries, which last as long as the run."""

    seqs: list[int]
    has_definition: bool


class _InParcel(_OfRun):
    """An activity's input, which replay does not need."""

    digest: str
    kind: str


class StoreCodec(PayloadCodec):
    def __init__(self, store: Store) -> None:
        self._store = store

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await patiently(self._encode, payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await patiently(self._decode, payload) for payload in payloads]

    async def _encode(self, payload: Payload) -> Payload:
        kind, is_large = wire.kind_of(payload), len(payload.data) > INLINE_BYTES
        if kind is wire.Lookup:
            return await self._answer(wire.from_payload(payload))
        if is_large and kind is wire.Excerpt:
            excerpt: wire.Excerpt = wire.from_payload(payload)
            seqs = [line.seq for line in excerpt.lines]
            pointer = _InLog(excerpt.run, seqs, bytes(excerpt.definition) != b"null")
            return wire.json_payload(pointer, stored=b"log")
        if is_large and kind in (wire.Attempt, wire.Batches):
            run = msgspec.json.decode(payload.data, type=_OfRun).run
            digest = await self._store.parcels.put(run.id, payload.data)
            return wire.json_payload(_InParcel(run, digest, kind.__name__), stored=b"parcel")
        return payload

    async def _decode(self, payload: Payload) -> Payload:
        stored = payload.metadata.get("stored")
        if stored == b"log":
            pointer = msgspec.json.decode(payload.data, type=_InLog)
            excerpt = await read_excerpt(
                self._store, pointer.run, pointer.seqs, with_definition=pointer.has_definition
            )
            return wire.to_payload(excerpt)
        if stored == b"parcel":
            parcel = msgspec.json.decode(payload.data, type=_InParcel)
            if data := await self._store.parcels.get(parcel.run.id, parcel.digest):
                return wire.json_payload(msgspec.Raw(data), kind=parcel.kind.encode())
            return wire.to_payload(None)
        return payload

    async def _answer(self, lookup: wire.Lookup) -> Payload:
        run_id, name = lookup.run_id, lookup.variable
        variables = await self._store.events.query(run_id, name) if is_uuid(run_id) else {}
        answer = wire.json_payload(variables.get(name))
        if len(answer.data) <= MAX_ANSWER_BYTES:
            return answer
        advice = f"This is too large for Temporal. Use GET /workflows/{run_id}/query."
        return wire.json_payload({"error": advice})


async def read_excerpt(
    store: Store, run: RunInfo, seqs: list[int], *, with_definition: bool
) -> wire.Excerpt:
    definition = None
    if with_definition and run.definition_id:
        definition = (await store.definitions.get(run.tenant_id, run.definition_id)).definition_json
    return wire.Excerpt.of(run, await store.events.at(run.id, seqs), definition)
