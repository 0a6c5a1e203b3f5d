"""Records a run with OpenInference, sends it to a real Phoenix on loopback, and saves what its client gives back."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import httpx
from openinference.instrumentation import TracerProvider, using_attributes
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from phoenix.client import Client

URL = f"http://127.0.0.1:{os.environ['PHOENIX_PORT']}"
# Its gRPC server, which is not needed, would listen on every interface.
SERVE = """
from unittest.mock import patch
from phoenix.server.main import main
with patch("phoenix.server.app.GrpcServer"):
    main()
"""
memory, provider, outcomes = InMemorySpanExporter(), TracerProvider(), ["found"]
provider.add_span_processor(SimpleSpanProcessor(memory))
tracer = provider.get_tracer("test")


@tracer.tool
def search(q: str) -> str:
    if not outcomes:
        raise TimeoutError(q)
    return outcomes.pop()


@tracer.agent
def bot() -> None:
    with tracer.start_as_current_span("chat", openinference_span_kind="llm") as call:
        usage = {"llm.token_count.prompt": 100, "llm.token_count.prompt_details.cache_read": 80}
        call.set_attributes({"llm.model_name": "m", **usage})
    search("SECRET")
    with contextlib.suppress(TimeoutError):
        search("SECRET")


def eventually(get):
    for _ in range(600):
        with contextlib.suppress(httpx.HTTPError):
            if found := get():
                return found
        time.sleep(0.2)
    raise TimeoutError("Phoenix did not answer")


def save(frame, name):
    frame.to_json(f"{name}.jsonl", orient="records", lines=True, date_format="iso", date_unit="us")
    frame.to_csv(f"{name}.csv")
    frame.to_parquet(f"{name}.parquet")


with using_attributes(session_id="th", metadata={"version": "2.10"}):
    bot()
message = encode_spans(memory.get_finished_spans()).SerializeToString()
Path("spans.binpb").write_bytes(message)

server = subprocess.Popen([sys.executable, "-c", SERVE, "serve"])
try:
    headers, client = {"Content-Type": "application/x-protobuf"}, Client(base_url=URL)
    eventually(lambda: httpx.post(f"{URL}/v1/traces", content=message, headers=headers).raise_for_status())
    eventually(lambda: len(client.spans.get_spans(project_identifier="default")) == 4)
    spans = client.spans.get_spans_dataframe(project_identifier="default")
    client.spans.add_span_annotation(
        span_id=spans.index[0], annotation_name="good", annotator_kind="HUMAN", label="correct", score=1, sync=True
    )
    save(spans, "spans")
    annotations = client.spans.get_span_annotations_dataframe(spans_dataframe=spans, project_identifier="default")
    annotations.to_csv("annotations.csv")
    annotations.reset_index().to_json("annotations.jsonl", orient="records", lines=True, date_format="iso")
    Path("spans.json").write_text(json.dumps(client.spans.get_spans(project_identifier="default")))
    page = httpx.get(f"{URL}/v1/projects/default/span_annotations", params={"span_ids": spans.index[0]})
    Path("annotations.json").write_text(page.text)
    Path("spans-otlp.json").write_text(httpx.get(f"{URL}/v1/projects/default/spans/otlpv1").text)
finally:
    server.terminate()
    server.wait()
