"""What the SDKs really produce. Each records the same run, and none is given anywhere to send it."""

import io
import json
import subprocess
import sys
import textwrap
from unittest.mock import Mock

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import ConsoleLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.readers import framed, zstd
from tests.readers.support import assert_is_the_run, read_files


@pytest.fixture(scope="module")
def recorded():
    memory, console = InMemorySpanExporter(), io.StringIO()
    provider = TracerProvider(resource=Resource.create({"service.version": "2.10"}))
    for exporter in (memory, ConsoleSpanExporter(out=console)):
        provider.add_span_processor(SimpleSpanProcessor(exporter))
    start = provider.get_tracer("test").start_as_current_span
    usage = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.cache_read.input_tokens": 80}
    call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.arguments": '{"q": "SECRET"}'}
    with start("invoke_agent bot", attributes={"gen_ai.conversation.id": "th", "tag.tags": ["a", "b"]}):
        with start("chat m", attributes={"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", **usage}):
            console.write("asking the model\n")
        with start("execute_tool search", attributes=call):
            console.write("[INFO] searching\n")
        with pytest.raises(TimeoutError), start("execute_tool search", attributes=call):
            raise TimeoutError("SECRET")
    return encode_spans(memory.get_finished_spans()), console.getvalue()


@pytest.mark.parametrize(
    "write",
    [
        lambda request, _: request.SerializeToString(),
        lambda request, _: framed([zstd(request.SerializeToString())]),
        lambda request, _: MessageToJson(request),
        lambda request, _: MessageToJson(request, preserving_proto_field_name=True, use_integers_for_enums=True),
        lambda _, console: console,
    ],
    ids=["protobuf", "framed", "json", "snake_case", "console"],
)
def test_opentelemetry(reading, recorded, write):
    found = reading(write(*recorded), "traces")
    assert_is_the_run(found)
    assert found.spans[-1]["tags"] == '["a","b"]'


def test_logs_that_are_printed_between_spans(reading):
    console, spans, logs = io.StringIO(), TracerProvider(), LoggerProvider()
    spans.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=console)))
    logs.add_log_record_processor(SimpleLogRecordProcessor(ConsoleLogRecordExporter(out=console)))
    emit = logs.get_logger("test").emit
    emit(body="starting")
    with spans.get_tracer("test").start_as_current_span("chat"):
        result = {"gen_ai.evaluation.name": "good", "gen_ai.evaluation.score.value": 0.5}
        emit(event_name="gen_ai.evaluation.result", attributes=result)
    found = reading(console.getvalue(), "spans.log")
    scores = [(row["name"], row["value"], row["span_id"]) for row in found.scores]
    assert (scores, found.rejects) == ([("good", 0.5, found.spans[0]["span_id"])], [])


def test_langsmith(reading):
    langsmith = pytest.importorskip("langsmith")
    client = Mock(spec=langsmith.Client, otel_exporter=None, tracing_queue=None)

    @langsmith.traceable(run_type="llm", metadata={"ls_model_name": "m"})
    def chat():
        usage = {"input_tokens": 100, "output_tokens": 1, "total_tokens": 101}
        return {"usage_metadata": usage | {"input_token_details": {"cache_read": 80}}}

    outcomes = Mock(side_effect=["found", TimeoutError("SECRET")])

    @langsmith.traceable(run_type="tool")
    def search(q):
        return outcomes(q)

    @langsmith.traceable(metadata={"version": "2.10", "thread_id": "th"})
    def bot():
        chat()
        search("SECRET")
        with pytest.raises(TimeoutError):
            search("SECRET")

    with langsmith.tracing_context(enabled=True, client=client):
        bot()
    sent = [
        {"id": call.kwargs.get("run_id"), **call.kwargs} for call in client.method_calls if call[0].endswith("_run")
    ]
    assert len(sent) == 8
    assert_is_the_run(reading("\n".join(json.dumps(run, default=str) for run in sent), release_key="version"))


def run_apart(script, folder):
    """For SDKs that set the process's own tracer provider."""
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=folder, check=True, timeout=120)


@pytest.mark.slow
def test_langfuse(tmp_path):
    pytest.importorskip("langfuse")
    run_apart(
        """
        from langfuse import Langfuse, propagate_attributes
        from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        memory = InMemorySpanExporter()
        client = Langfuse(
            public_key="pk", secret_key="sk", base_url="http://127.0.0.1:9", release="2.10", span_exporter=memory
        )
        start = client.start_as_current_observation
        with start(name="bot", as_type="agent"), propagate_attributes(session_id="th"):
            with start(name="chat", as_type="generation", model="m") as call:
                call.update(usage_details={"input": 20, "input_cached_tokens": 80, "output": 1})
            with start(name="search", as_type="tool", input={"q": "SECRET"}):
                pass
            with start(name="search", as_type="tool", input={"q": "SECRET"}) as call:
                call.update(level="ERROR", status_message="SECRET timed out")
        client.flush()
        open("traces.binpb", "wb").write(encode_spans(memory.get_finished_spans()).SerializeToString())
        """,
        tmp_path,
    )
    assert_is_the_run(read_files(tmp_path / "traces.binpb"))


@pytest.mark.slow
def test_mlflow(tmp_path):
    pytest.importorskip("mlflow")
    run_apart(
        """
        import contextlib, os
        from unittest.mock import patch

        os.environ |= {"MLFLOW_TRACKING_URI": "http://127.0.0.1:9"}
        os.environ |= {"MLFLOW_MODEL_CATALOG_URI": "", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
        import mlflow
        from mlflow.entities import AssessmentSource, Feedback, MlflowExperimentLocation
        from mlflow.tracing.export.mlflow_v3 import MlflowV3SpanExporter
        from mlflow.tracing.trace_manager import InMemoryTraceManager

        def keep(_, spans):
            for span in (span for span in spans if span.parent is None):
                trace = InMemoryTraceManager.get_instance().pop_trace(span.context.trace_id).trace
                trace.info.assessments = [Feedback(name="good", value=True, source=AssessmentSource("HUMAN", "a"))]
                open("trace.json", "w").write(trace.to_json())

        mlflow.tracing.set_destination(MlflowExperimentLocation("1"))
        with patch.object(MlflowV3SpanExporter, "export", keep):
            with mlflow.start_span("bot", "AGENT"):
                mlflow.update_current_trace(tags={"version": "2.10"}, metadata={"mlflow.trace.session": "th"})
                with mlflow.start_span("chat", "CHAT_MODEL") as call:
                    usage = {"input_tokens": 100, "output_tokens": 1, "cache_read_input_tokens": 80}
                    call.set_attributes({"mlflow.llm.model": "m", "mlflow.chat.tokenUsage": usage})
                with mlflow.start_span("search", "TOOL") as call:
                    call.set_inputs({"q": "SECRET"})
                with contextlib.suppress(TimeoutError), mlflow.start_span("search", "TOOL") as call:
                    call.set_inputs({"q": "SECRET"})
                    raise TimeoutError("SECRET")
            mlflow.flush_trace_async_logging()
        """,
        tmp_path,
    )
    found = read_files(tmp_path / "trace.json", release_key="version")
    assert_is_the_run(found)
    scores = [(row["kind"], row["passed"], row["trace_id"]) for row in found.scores]
    assert scores == [("annotation", True, found.spans[0]["trace_id"])]


def test_langsmith_query_results_keep_their_cached_tokens(reading):
    types = pytest.importorskip("langsmith.types")
    usage = {"prompt_tokens": 100, "completion_tokens": 1, "prompt_token_details": {"raw": {"cache_read": 80}}}
    run = types.Run(id="b", trace_id="a", parent_run_ids=["a"], run_type="LLM", start_time="2026-09-01T00:00Z", **usage)
    (row,) = reading(run.model_dump_json()).spans
    assert [row[key] for key in ("parent_id", "kind", "input_tokens", "cache_read_tokens")] == ["a", "llm", 100, 80]
