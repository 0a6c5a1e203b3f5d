#!/usr/bin/env python3
"""Time every reader on the same runs, written in each format, on a small and a large input.

    python -m benchmarks.readers --traces 100 10000
    python -m benchmarks.readers --traces 1000 --content 2000

The figures are CPU time of one process. Each round reads every format once, and the best round of each counts.
The tests use the same writers to check that all formats count alike.
"""

import argparse
import csv
import gzip
import io
import json
import random
import tempfile
import time
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from behaviour_assets.model.settings.reading import ReadingSettings
from behaviour_assets.readers.contract import SourceFile
from behaviour_assets.readers.files import plan, read
from benchmarks import workload

Json = dict[str, Any]
OPERATIONS = {"llm": "chat", "tool": "execute_tool", "agent": "invoke_agent"}


@dataclass
class Step:
    """A span in no format."""

    trace: str
    span: str
    parent: str | None
    kind: str
    name: str
    start: int
    end: int
    release: str = "1.0"
    input: Any = None
    output: Any = None
    error: str | None = None
    model: str | None = None
    tokens: tuple[int, int] | None = None
    cached: int = 0
    cost: float | None = None
    thread: str | None = None
    exit: str | None = None

    @property
    def metadata(self) -> Json:
        return {"version": self.release, **({"exit_status": self.exit} if self.exit else {})}

    @property
    def error_text(self) -> str | None:
        return self.error and f"{self.error}('the call failed')"

    def times(self, start: str, end: str) -> Json:
        return {start: iso(self.start), end: iso(self.end)}


def steps(traces: int, seed: int = 1) -> list[Step]:
    """The runs of `workload.py`, in two releases."""
    rng, found = random.Random(seed), []
    for number in range(traces):
        late = number * 2 >= traces
        for span in workload.trace(rng, number, workload.FIRST_START + number * 60 * workload.SECOND, faulty=late):
            get = {item["key"]: next(iter(item["value"].values())) for item in span["attributes"]}.get
            kind = next(kind for kind, word in OPERATIONS.items() if word == get("gen_ai.operation.name"))
            times = int(span["startTimeUnixNano"]), int(span["endTimeUnixNano"])
            step = Step(
                span["traceId"], span["spanId"], span.get("parentSpanId"), kind, span["name"].split()[1], *times
            )
            step.release, step.error = "2.10" if late else "2.9", get("error.type")
            step.thread, step.exit = get("gen_ai.conversation.id"), get("exit_status")
            if kind == "tool":
                step.input = json.loads(get("gen_ai.tool.call.arguments"))
            if kind == "llm":
                step.input, step.model, step.cost = get("gen_ai.input.messages"), step.name, get("gen_ai.usage.cost")
                step.tokens = int(get("gen_ai.usage.input_tokens")), int(get("gen_ai.usage.output_tokens"))
            found.append(step)
    return found


def add_content(spans: list[Step], characters: int) -> None:
    """As with content capture on: no two calls have the same input or output."""
    rng = random.Random(2)
    words = [*(rng.randbytes(rng.randint(1, 4)).hex() for _ in range(2000)), *['"quoted"', "\n"] * 20]
    for step in spans:
        said, answered = (" ".join(rng.choices(words, k=characters // 12)) for _ in range(2))
        if step.kind == "llm":
            step.input, step.output = [{"role": "user", "content": said}], {"role": "assistant", "content": answered}
        elif step.kind == "tool":
            step.input, step.output = step.input | {"query": said[:80]}, {"result": said + answered}


def iso(time: int) -> str:
    return datetime.fromtimestamp(time // 10**9, UTC).replace(microsecond=time // 1000 % 10**6).isoformat()


def given(values: Json) -> Json:
    return {key: value for key, value in values.items() if value is not None}


def text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)


def by_trace(spans: list[Step]) -> Iterator[tuple[Step, list[Step]]]:
    for _, group in groupby(spans, lambda step: step.trace):
        members = list(group)
        yield next(step for step in members if step.parent is None), members


def lines(records: Iterable[Json]) -> bytes:
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()


def as_csv(records: Iterable[Json]) -> bytes:
    rows, out = list(records), io.StringIO()
    writer = csv.DictWriter(out, list({key: None for row in rows for key in row}))
    writer.writeheader()
    writer.writerows({key: text(value) for key, value in row.items()} for row in rows)
    return out.getvalue().encode()


def as_parquet(records: Iterable[Json]) -> bytes:
    rows, out = list(records), io.BytesIO()
    names = {key: None for row in rows for key in row}
    cells = {name: [text(v) if isinstance(v := row.get(name), dict) else v for row in rows] for name in names}
    pq.write_table(pa.table(cells), out)
    return out.getvalue()


def gen_ai(step: Step) -> Json:
    return given({
        "gen_ai.operation.name": OPERATIONS[step.kind], "gen_ai.request.model": step.model,
        {"tool": "gen_ai.tool.name", "agent": "gen_ai.agent.name"}.get(step.kind, "label"): step.name,
        "gen_ai.tool.call.arguments" if step.kind == "tool" else "gen_ai.input.messages": text(step.input),
        "gen_ai.tool.call.result": text(step.output), "gen_ai.usage.cost": step.cost,
        "gen_ai.usage.input_tokens": step.tokens and step.tokens[0],
        "gen_ai.usage.output_tokens": step.tokens and step.tokens[1],
        "gen_ai.usage.cache_read.input_tokens": step.cached or None,
        "error.type": step.error, "gen_ai.conversation.id": step.thread, "exit_status": step.exit,
    })  # fmt: skip


def otlp_requests(spans: list[Step], spell: Callable[[str], str] = str) -> Iterator[Json]:
    for (release, _), group in groupby(enumerate(spans), lambda pair: (pair[1].release, pair[0] // 200)):
        members = [{
            "traceId": spell(s.trace), "spanId": spell(s.span), "parentSpanId": spell(s.parent or ""),
            "name": f"{OPERATIONS[s.kind]} {s.name}", "kind": 1, "startTimeUnixNano": str(s.start),
            "endTimeUnixNano": str(s.end), "attributes": workload.attributes(gen_ai(s)),
            "status": {"code": 2, "message": "the call failed"} if s.error else {},
        } for _, s in group]  # fmt: skip
        yield json.loads(workload.line(release, members))


def base64_id(id_: str) -> str:
    return b64encode(bytes.fromhex(id_)).decode()


def protobuf_messages(spans: list[Step]) -> list[bytes]:
    return [ParseDict(request, TracesData()).SerializeToString() for request in otlp_requests(spans, base64_id)]


def framed(messages: Iterable[bytes]) -> bytes:
    return b"".join(len(message).to_bytes(4) + message for message in messages)


def zstd(data: bytes) -> bytes:
    return pa.compress(data, "zstd", asbytes=True)


def console(step: Step) -> Json:
    return {
        "name": step.name, "context": {"trace_id": f"0x{step.trace}", "span_id": f"0x{step.span}", "trace_state": "[]"},
        "kind": "SpanKind.INTERNAL", "parent_id": step.parent and f"0x{step.parent}",
        **step.times("start_time", "end_time"), "status": {"status_code": "ERROR" if step.error else "UNSET"},
        "attributes": gen_ai(step), "events": [], "links": [],
        "resource": {"attributes": {"service.name": "shop", "service.version": step.release}, "schema_url": ""},
    }  # fmt: skip


def langfuse(step: Step) -> Json:
    usage = step.tokens and {"input": step.tokens[0] - step.cached, "output": step.tokens[1]}
    return {
        "id": step.span, "trace_id": step.trace, "parent_observation_id": step.parent or "", "name": step.name,
        "type": "GENERATION" if step.kind == "llm" else step.kind.upper(), **step.times("start_time", "end_time"),
        "level": "ERROR" if step.error else "DEFAULT", "status_message": step.error_text or "",
        "input": text(step.input), "output": text(step.output), "provided_model_name": step.model or "",
        "usage_details": {**usage, "input_cached_tokens": step.cached} if usage else {},
        "cost_details": given({"total": step.cost}), "total_cost": step.cost or 0.0, "metadata": step.metadata,
        "release": step.release, "session_id": step.thread or "", "environment": "prod",
    }  # fmt: skip


def opik(root: Step, members: list[Step]) -> Json:
    spans = [given({
        "id": s.span, "trace_id": s.trace, "parent_span_id": s.parent, "name": s.name,
        "type": "general" if s.kind == "agent" else s.kind, **s.times("start_time", "end_time"),
        "input": s.input if isinstance(s.input, dict) else s.input and {"input": s.input}, "output": s.output,
        "model": s.model, "total_estimated_cost": s.cost,
        "usage": s.tokens and {"prompt_tokens": s.tokens[0], "completion_tokens": s.tokens[1],
                               "original_usage.prompt_tokens_details.cached_tokens": s.cached},
        "error_info": s.error and {"exception_type": s.error, "message": "the call failed", "traceback": ""},
    }) for s in members]  # fmt: skip
    trace = {"id": root.trace, **root.times("start_time", "end_time"), "thread_id": root.thread}
    return {"trace": {**trace, "name": root.name, "metadata": root.metadata}, "spans": spans}


def phoenix(step: Step) -> Json:
    attributes = {
        "input.value": text(step.input), "output.value": text(step.output), "llm.model_name": step.model,
        "llm.token_count.prompt": step.tokens and step.tokens[0], "llm.cost.total": step.cost,
        "llm.token_count.completion": step.tokens and step.tokens[1], "session.id": step.thread,
        "llm.token_count.prompt_details.cache_read": step.cached or None, "metadata": step.metadata,
    }  # fmt: skip
    return {
        "name": step.name, "span_kind": step.kind.upper(), "parent_id": step.parent,
        **step.times("start_time", "end_time"), "status_code": "ERROR" if step.error else "OK",
        "status_message": f"{step.error}: the call failed" if step.error else "", "context.span_id": step.span,
        "context.trace_id": step.trace, **{f"attributes.{key}": value for key, value in attributes.items()},
    }  # fmt: skip


def langsmith(step: Step) -> Json:
    return given({
        "id": step.span, "trace_id": step.trace, "parent_run_id": step.parent, "name": step.name,
        "run_type": "chain" if step.kind == "agent" else step.kind, **step.times("start_time", "end_time"),
        "inputs": {"input": str(step.input)} if step.input else {}, "outputs": step.output and {"output": step.output},
        "error": step.error_text, "status": "error" if step.error else "success", "total_cost": step.cost,
        "prompt_tokens": (step.tokens or (0, 0))[0], "completion_tokens": (step.tokens or (0, 0))[1],
        "prompt_token_details": {"cache_read": step.cached} if step.cached else None,
        "extra": {"metadata": given({**step.metadata, "thread_id": step.thread, "ls_model_name": step.model})},
    })  # fmt: skip


def mlflow(root: Step, members: list[Step]) -> Json:
    spans = [{
        "trace_id": base64_id(s.trace), "span_id": base64_id(s.span), "name": s.name,
        "parent_span_id": s.parent and base64_id(s.parent),
        "start_time_unix_nano": s.start, "end_time_unix_nano": s.end,
        "status": {"code": "STATUS_CODE_ERROR" if s.error else "STATUS_CODE_OK", "message": s.error_text or ""},
        "attributes": {key: json.dumps(value) for key, value in given({
            "mlflow.spanType": s.kind.upper(), "mlflow.spanInputs": s.input, "mlflow.spanOutputs": s.output,
            "mlflow.llm.model": s.model, "mlflow.llm.cost": s.cost and {"total_cost": s.cost},
            "mlflow.chat.tokenUsage": s.tokens and {
                "input_tokens": s.tokens[0], "output_tokens": s.tokens[1], "cache_read_input_tokens": s.cached},
        }).items()},
    } for s in members]  # fmt: skip
    info = {"trace_id": f"tr-{root.trace}", "trace_metadata": given({"mlflow.trace.session": root.thread})}
    return {"info": {**info, "tags": root.metadata}, "data": {"spans": spans}}


def plain(step: Step) -> Json:
    return {
        "trace_id": step.trace, "span_id": step.span, "parent_id": step.parent, **step.times("start", "end"),
        "name": step.name, "kind": step.kind, "release": step.release, "thread_id": step.thread,
        "input": text(step.input), "output": text(step.output), "error": step.error_text, "model": step.model,
        "input_tokens": step.tokens and step.tokens[0], "output_tokens": step.tokens and step.tokens[1],
        "cache_read_tokens": step.cached or None, "cost": step.cost, "exit_status": step.exit,
    }  # fmt: skip


WRITERS: dict[str, Callable[[list[Step]], bytes]] = {
    "otlp.jsonl": lambda spans: lines(otlp_requests(spans)),
    "otlp.json.gz": lambda spans: gzip.compress(lines(otlp_requests(spans)), 1),
    "otlp.json.zst": lambda spans: zstd(lines(otlp_requests(spans))),
    "otlp-framed-zstd.json": lambda spans: framed(zstd(lines([request])) for request in otlp_requests(spans)),
    "otlp-tempo.jsonl": lambda spans: lines({"batches": r["resourceSpans"]} for r in otlp_requests(spans, base64_id)),
    "otlp.binpb": lambda spans: b"".join(protobuf_messages(spans)),
    "otlp-framed.pb": lambda spans: framed(protobuf_messages(spans)),
    "otlp-framed-zstd.pb": lambda spans: framed(map(zstd, protobuf_messages(spans))),
    "console.log": lambda spans: "".join(json.dumps(console(step), indent=4) + "\n" for step in spans).encode(),
    "langfuse.jsonl": lambda spans: lines(map(langfuse, spans)),
    "langfuse-array.json": lambda spans: json.dumps(list(map(langfuse, spans))).encode(),
    "langfuse.csv": lambda spans: as_csv(map(langfuse, spans)),
    "langfuse.parquet": lambda spans: as_parquet(map(langfuse, spans)),
    "opik.jsonl": lambda spans: lines(opik(*trace) for trace in by_trace(spans)),
    "phoenix.parquet": lambda spans: as_parquet(map(phoenix, spans)),
    "phoenix.csv": lambda spans: as_csv(map(phoenix, spans)),
    "langsmith.jsonl": lambda spans: lines(map(langsmith, spans)),
    "langsmith.parquet": lambda spans: as_parquet(map(langsmith, spans)),
    "mlflow.jsonl": lambda spans: lines(mlflow(*trace) for trace in by_trace(spans)),
    "plain.jsonl": lambda spans: lines(given(plain(step)) for step in spans),
    "plain.csv": lambda spans: as_csv(map(plain, spans)),
    "plain.parquet": lambda spans: as_parquet(map(plain, spans)),
}


def cpu_seconds(path: Path, spans: int) -> float:
    started = time.process_time()
    batches = list(read(plan(SourceFile(str(path), path.stat().st_size, 0)), ReadingSettings()))
    spent = time.process_time() - started
    if sum(batch.tables["spans"].num_rows for batch in batches if batch.tables) < spans:
        raise SystemExit(f"{path.name} was not read whole: {batches[-1].rejects[:1]}")
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--traces", type=int, nargs="+", default=[100, 10000])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--content", type=int, default=0, help="distinct characters in each call's input and output")
    options = parser.parse_args()
    for traces in options.traces:
        with tempfile.TemporaryDirectory() as folder:
            paths, runs = [Path(folder, name) for name in WRITERS], steps(traces)
            if options.content:
                add_content(runs, options.content)
            for path in paths:
                path.write_bytes(WRITERS[path.name](runs))
            spans = len(runs)
            del runs
            rounds = [[cpu_seconds(path, spans) for path in paths] for _ in range(options.repeats)]
        best = [min(times) for times in zip(*rounds, strict=True)]
        print(f"\n| {spans:,} spans | Microseconds a span | Times OTLP/JSON |\n|---|---|---|")
        for name, seconds in zip(WRITERS, best, strict=True):
            print(f"| {name} | {seconds / spans * 1e6:.1f} | {seconds / best[0]:.2f} |")


if __name__ == "__main__":
    main()
