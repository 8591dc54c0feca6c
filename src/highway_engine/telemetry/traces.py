"""OpenTelemetry spans, with the GenAI conventions.

A trace's id is its root run's id, and the id of a run's span is derived from the run's id. So any
worker can add to the trace at any time, and no trace context needs to be stored or propagated.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from uuid import UUID

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import DEFAULT_ON, Decision

from highway_engine.core.errors import EngineError, describe
from highway_engine.core.events import FINAL_TYPES
from highway_engine.core.runs import RunInfo, Status
from highway_engine.core.steps import RunningStep, StepCall
from highway_engine.store.log.writer import Append
from highway_engine.store.runs.queries import Run
from highway_engine.store.store import Store

_MAX_QUEUED_RUNS = 10_000
_OPERATIONS = {"model": "chat", "tool": "execute_tool"}
_PROVIDERS = {"gemini": "gcp.gemini", "grok": "x_ai"}


class _RunIdGenerator(RandomIdGenerator):
    run: RunInfo | None = None
    """Set while a run's own span is being started."""

    def generate_trace_id(self) -> int:
        return _trace_id(self.run) if self.run else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return _span_id(self.run.id) if self.run else super().generate_span_id()


class Traces:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._ids = _RunIdGenerator()
        self._ended: asyncio.Queue[tuple[str, str]] = asyncio.Queue(_MAX_QUEUED_RUNS)
        resource = Resource.create({"service.name": "highway-engine"})
        # Not the global provider: libraries would then add spans, with text in them.
        provider = TracerProvider(
            resource=resource.merge(OTELResourceDetector().detect()), id_generator=self._ids
        )
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._sampler, provider.sampler = provider.sampler, DEFAULT_ON
        self._tracer = provider.get_tracer("highway_engine")

    @contextmanager
    def around_step(self, call: StepCall, step: RunningStep) -> Iterator[None]:
        name = call.name
        attributes = _run_attributes(step.run)
        attributes.update({"hwe.step.id": step.id, "hwe.step.attempt": step.attempt})
        if operation := _OPERATIONS.get(call.kind):
            name = attributes["gen_ai.operation.name"] = operation
        if call.kind == "tool":
            name, attributes["gen_ai.tool.name"] = f"{operation} {call.name}", call.name
            if isinstance(call.input, dict) and call.input.get("tool_call_id"):
                attributes["gen_ai.tool.call.id"] = call.input["tool_call_id"]
        with self._tracer.start_as_current_span(
            name,
            self._parent_context(step.run, step.run.id),
            trace.SpanKind.CLIENT if call.kind == "model" else trace.SpanKind.INTERNAL,
            attributes,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except Exception as error:
                _mark_failed(span, describe(error)["type"])
                raise

    def on_model_call(self, model: str, input_tokens: int, output_tokens: int) -> None:
        provider, _, name = model.partition("/")
        span = trace.get_current_span()
        span.update_name(f"chat {name}")
        span.set_attributes(
            {
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
                "gen_ai.request.model": name,
                "gen_ai.usage.input_tokens": input_tokens,
                "gen_ai.usage.output_tokens": output_tokens,
            }
        )

    def on_commit(self, append: Append) -> None:
        if append.events and append.events[-1].type in FINAL_TYPES:
            with suppress(asyncio.QueueFull):
                self._ended.put_nowait((append.tenant_id, append.run_id))

    async def run(self) -> None:
        while True:
            tenant_id, run_id = await self._ended.get()
            with suppress(EngineError):
                self._export_run_span(await self._store.runs.get(tenant_id, run_id))

    def _export_run_span(self, run: Run) -> None:
        if not self._is_sampled(info := run.info):
            return
        self._ids.run = info
        span = self._tracer.start_span(
            f"invoke_workflow {info.workflow_name}",
            self._parent_context(info, info.parent_id) if info.parent_id else Context(),
            attributes=_run_attributes(info) | {"gen_ai.operation.name": "invoke_workflow"},
            start_time=_nanoseconds(run.created_at),
        )
        self._ids.run = None
        span.set_attribute("hwe.run.status", run.status.value)
        if run.status is Status.FAILED:
            _mark_failed(span, "workflow_failed")
        span.end(_nanoseconds(run.updated_at))

    def _is_sampled(self, run: RunInfo) -> bool:
        # A sampler reads the low 64 bits, and in a UUID the first two of those are fixed.
        sampling = self._sampler.should_sample(Context(), _trace_id(run) << 2, "")
        return sampling.decision is Decision.RECORD_AND_SAMPLE

    def _parent_context(self, run: RunInfo, parent_run_id: str) -> Context:
        flags = trace.TraceFlags(self._is_sampled(run))
        parent = trace.SpanContext(_trace_id(run), _span_id(parent_run_id), True, flags)
        return trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())


def _run_attributes(run: RunInfo) -> dict[str, str | int]:
    return {
        "gen_ai.conversation.id": run.root_id or run.id,
        "gen_ai.workflow.name": run.workflow_name,
        "hwe.run.id": run.id,
        "hwe.tenant.id": run.tenant_id,
    }


def _mark_failed(span: trace.Span, error_type: str) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(trace.StatusCode.ERROR)


def _trace_id(run: RunInfo) -> int:
    return UUID(run.root_id or run.id).int


def _span_id(run_id: str) -> int:
    return UUID(run_id).int >> 64


def _nanoseconds(at: datetime) -> int:
    return round(at.timestamp() * 1e6) * 1000
