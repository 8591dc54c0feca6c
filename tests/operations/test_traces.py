"""The real exporter, sending to a collector on loopback."""

from collections import Counter
from uuid import UUID

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.operations.conftest import PRIVATE, WORKFLOWS, chat_with
from tests.rig import eventually
from tests.rig.bookings import Answer, Bookings
from tests.rig.model import Call, ModelServer


@pytest.fixture
def collector(cluster):
    with Bookings() as collector:
        collector.respond = lambda call: Answer()
        cluster.env |= {
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_BSP_SCHEDULE_DELAY": "20",
            "NO_PROXY": "127.0.0.1",
        }
        yield collector


def spans_in(collector):
    return [
        span
        for call in collector.calls
        for resource in ExportTraceServiceRequest.FromString(call.body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


def test_a_run_is_one_trace_with_no_text_in_it(cluster, collector):
    with ModelServer() as model, cluster.api() as api:
        cluster.serve(imports=WORKFLOWS, env=model.env("openai"))
        model.script(Call("look_up", {"words": PRIVATE}), PRIVATE)
        chat = api.start(chat_with({"name": "look_up", "function": "look_up"}))
        chat.update("user_message", {"message": PRIVATE})
        family = api.start("parent", child="choking", inputs={"words": PRIVATE})
        usage = chat.get("/trace")["models"][0]

        def named(name):
            return eventually(lambda: [s for s in spans_in(collector) if s.name == name])

        (root,), (child,) = named("invoke_workflow parent"), named("invoke_workflow choking")
        (step,), (tool,) = named("choke"), named("execute_tool look_up")
        model_name = usage["model"].removeprefix("openai/")
        calls = [attributes(span) for span in named(f"chat {model_name}")]

    assert {span.trace_id for span in (root, child, step)} == {UUID(family.id).bytes}
    assert [s.parent_span_id for s in (step, child, root)] == [child.span_id, root.span_id, b""]
    assert root.start_time_unix_nano < step.start_time_unix_nano < root.end_time_unix_nano
    assert (step.status.code, attributes(step)["error.type"]) == (2, "ValueError")
    assert tool.trace_id == UUID(chat.id).bytes
    assert attributes(tool)["gen_ai.tool.call.id"]
    assert {(c["gen_ai.provider.name"], c["gen_ai.conversation.id"]) for c in calls} == {
        ("openai", chat.id)
    }
    assert sum(call["gen_ai.usage.output_tokens"] for call in calls) == usage["output_tokens"]
    assert not any(PRIVATE.encode() in call.body for call in collector.calls)


@pytest.mark.slow
def test_a_sampler_keeps_or_drops_whole_runs(cluster, collector):
    quarter = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.25"}
    server = cluster.serve(imports=WORKFLOWS, env=quarter)
    with cluster.client() as client:
        for number in range(40):  # the keys fix the ids, and so the sample
            client.submit("identity", wait=30, idempotency_key=str(number))
    assert server.stop() == 0
    per_trace = Counter(span.trace_id for span in spans_in(collector))
    assert 3 <= len(per_trace) <= 20
    assert set(per_trace.values()) == {2}
