"""Files as the tools wrote them."""

import csv
import json
from collections import Counter

import pytest

from tests.readers.support import read_files

# Tool and model spans, by each span's type or, where that is a plain span, its attributes.
CALLS = {
    "agno-2025-06-11.trace.json": (1, 4),
    "beeai-2025-08-01.trace.json": (3, 5),
    "crewai-2025-07-11.trace.json": (0, 1),
    "google-adk-2025-08-28.trace.json": (1, 2),
    "koog-2025-08-26.trace.json": (2, 2),
    "langgraph-python-2025-08-22.trace.json": (1, 2),
    "microsoft-agent-2025-12-17.trace.json": (1, 2),
    "pydantic-ai-2025-06-06.trace.json": (0, 1),
    "pydantic-ai-tools-2025-12-04.trace.json": (3, 4),
    "vercel-aisdk-2025-11-17.trace.json": (1, 1),
    "434f3f96ac470e805428c4be45b4f2a3.json": (28, 28),
    "tr-006eee07eed4484592661b1bdba32a75.json": (6, 8),
    "tr-0e0148ed21eeebc046f03f63e4418723.json": (41, 32),
    "trace_albums_tracks.jsonl": (3, 4),
    "trace_genres_revenue.jsonl": (3, 4),
    "rag_earnings_agent.json": (0, 1),
    "tempo_export_with_batches.json": (1, 6),
    "otlp2jaeger-in-error.json": (0, 0),
    "otlp2jaeger-in.json": (0, 0),
    "otlp2jaeger-multi-in.json.txt": (0, 0),
    "trace.json": (0, 0),
    "langchain_3.log": (5, 8),
    "spans_data.parquet": (0, 2),
    "opik-sample.json": (2, 1),
}
NOT_IN_THE_LIST = {"spans_data.parquet": (2, 2), "opik-sample.json": (3, 6)}


@pytest.fixture(scope="module")
def listed(shared_data):
    with (shared_data / "exports.tsv").open() as file:
        return {row["file"].rpartition("/")[2]: row for row in csv.DictReader(file, delimiter="\t")}


@pytest.fixture
def export(shared_data, listed):
    return lambda name: shared_data / "exports" / listed[name]["file"]


def test_every_listed_file_is_covered(listed):
    assert set(listed) == set(CALLS)


@pytest.mark.parametrize("name", CALLS)
def test_traces_spans_and_calls(name, listed, export):
    found = read_files(export(name))
    kinds = {(row["trace_id"], row["span_id"]): None for row in found.spans}
    kinds |= {(row["trace_id"], row["span_id"]): row["kind"] for row in found.spans if row["kind"]}
    expected = NOT_IN_THE_LIST.get(name) or (int(listed[name]["traces"]), int(listed[name]["spans"]))
    assert (len({trace for trace, _ in kinds}), len(kinds)) == expected
    counted = Counter(kinds.values())
    assert (counted["tool"], counted["llm"]) == CALLS[name]
    assert counted["tool"] >= int(listed[name]["spans_marked_tool"] or 0)
    assert [cause for _, cause in found.causes] == (["trace_id is missing"] if name == "opik-sample.json" else [])


def test_langfuse_tokens_are_its_own_totals_with_the_cache(export):
    path = export("434f3f96ac470e805428c4be45b4f2a3.json")
    given = json.loads(path.read_text())["observations"]
    spans = read_files(path).spans
    assert [row["input_tokens"] or 0 for row in spans] == [item["promptTokens"] for item in given]
    assert {row["cost"] for row in spans} == {None}  # it writes 0 for a model that it cannot price


def test_mlflow_usage_is_its_own_total_and_a_prompt_in_a_tag_stays_out(export):
    path = export("tr-006eee07eed4484592661b1bdba32a75.json")
    info = json.loads(path.read_text())["info"]
    spans = read_files(path).spans
    total = json.loads(info["trace_metadata"]["mlflow.trace.tokenUsage"])
    assert sum(row["input_tokens"] or 0 for row in spans) == total["input_tokens"]
    assert {row["trace_id"] for row in spans} == {info["trace_id"].removeprefix("tr-")}
    assert info["tags"]["intent"] not in str(spans)


def test_a_folder_of_mixed_formats_reads_like_its_files(listed, export):
    paths = [export(name) for name in listed]
    together = sorted(map(str, read_files(*paths).spans))
    assert together == sorted(str(row) for path in paths for row in read_files(path).spans)
