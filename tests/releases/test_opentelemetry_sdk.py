"""Traces as the real SDK records and encodes them."""

from contextlib import suppress

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from behaviour_assets import Project, Settings

GENAI_TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search", "gen_ai.tool.call.arguments": "{}"}
OPENINFERENCE_MODEL = {
    "openinference.span.kind": "LLM",
    "llm.model_name": "house-model",
    "llm.token_count.prompt": 1000,
    "llm.token_count.completion": 100,
}


def record(release, timeouts):
    exporter, provider = InMemorySpanExporter(), TracerProvider(resource=Resource.create({"service.version": release}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer, ids = provider.get_tracer("agent"), []
    for _ in range(40):
        with tracer.start_as_current_span("run", attributes={"gen_ai.operation.name": "invoke_agent"}) as root:
            ids.append(f"{root.get_span_context().trace_id:032x}")
            tracer.start_span("chat", attributes=OPENINFERENCE_MODEL).end()
            for attempt in range(timeouts + 1):
                with suppress(TimeoutError), tracer.start_as_current_span("tool", attributes=GENAI_TOOL):
                    if attempt < timeouts:
                        raise TimeoutError
    return encode_spans(exporter.get_finished_spans()), ids


def test_recorded_traces_come_out_right(tmp_path):
    (before, _), (after, ids) = record("2.9", timeouts=0), record("2.10", timeouts=2)
    (tmp_path / "before.json").write_text(MessageToJson(before))
    (tmp_path / "after.json").write_text(MessageToJson(after, indent=None))
    settings = Settings(settle=0, prices={"house-model": {"input": 2, "output": 10}})
    project = Project(tmp_path / ".home", settings)
    summary = project.run(tmp_path)
    assert (summary.traces, summary.spans, summary.rejects) == (80, 40 * 3 + 40 * 5, [])

    counters = project.counters("2.10")
    assert counters["trace_id"].tolist() == ids
    columns = ["steps", "model_calls", "tool_calls", "tool_errors", "tool_retries", "max_call_repeats", "cost"]
    assert counters[columns].mean().tolist() == pytest.approx([5, 1, 3, 2, 2, 3, 0.003])
    verdict = project.verdict()
    assert (verdict.reference, verdict.rules["loop"]) == ("2.9", 40)
    assert ("has_tool_error_class", "timeout") in [row.behaviour for row in verdict.outside]
