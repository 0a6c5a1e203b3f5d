"""The shapes of each platform's exports that the public files do not show, and their scores."""

import json
from datetime import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.readers import as_csv, lines
from benchmarks.workload import attributes
from tests.readers.support import ISO_START, START, TRACE, picked, read_files, request, span

LATER = "2026-09-01T00:00:05Z"


def summary(found):
    assert found.rejects == []
    return [(row["name"], row["target"], row["kind"], row["value"], row["passed"]) for row in found.scores]


def test_langfuse_blob_with_traces_in_a_file_of_their_own(reading):
    time = "2026-09-01 00:00:00.000000"
    trace = {"id": "t", "timestamp": time, "release": "2.10", "session_id": "s", "user_id": "", "tags": ["a"]}
    found = reading(as_csv([trace]), "traces.csv")
    expected = {"trace_id": "t", "start": START, "release": "2.10", "thread_id": "s", "user_id": None, "tags": '["a"]'}
    assert ([picked(row, expected) for row in found.trace_records], found.spans) == ([expected], [])
    observation = {"id": "o", "trace_id": "t", "type": "SPAN", "level": "DEFAULT", "start_time": time, "version": "9"}
    assert reading(observation).spans[0]["release"] is None


def test_langfuse_blob_as_parquet_with_maps_and_decimals(tmp_path):
    def as_map(type_, **values):
        return pa.array([list(values.items()), []], pa.map_(pa.string(), type_))

    columns = {
        "id": ["a", "b"],
        "trace_id": pa.array(["t", "t"], pa.large_string()),
        "type": pa.array(["GENERATION", "SPAN"]).dictionary_encode(),
        "start_time": pa.array([START // 1000] * 2, pa.timestamp("us", "UTC")),
        "usage_details": as_map(pa.uint64(), input=20, input_cached_tokens=80, output=1),
        "cost_details": as_map(pa.decimal128(18, 12), input=Decimal("0.25"), output=Decimal("0.5")),
        "total_cost": pa.array([Decimal("0.75"), Decimal(0)], pa.decimal128(18, 12)),
        "metadata": as_map(pa.string(), plan="pro", resourceAttributes='{"service.name": "shop"}'),
        "tags": [["x"], []],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    first, second = read_files(tmp_path / "a.parquet").spans
    expected = {"input_tokens": 100, "cost": 0.75, "input_cost": 0.25, "service": "shop", "tags": '["x"]'}
    expected["metadata"] = '{"plan":"pro"}'
    assert (picked(first, expected), picked(second, expected)) == (expected, dict.fromkeys(expected))


def test_langfuse_api_page_and_ui_csv(reading):
    observation = {"id": "o", "traceId": "t", "type": "TOOL", "name": "a", "startTime": ISO_START, "sessionId": "s"}
    observation |= {"version": "3", "environment": "sdk-experiment"}
    expected = {"tool": "a", "start": START, "release": "3", "thread_id": "s", "experiment": True}
    assert picked(reading({"data": [observation], "meta": {}}).spans[0], expected) == expected
    quoted = as_csv([observation | {"startTime": json.dumps(ISO_START)}])
    assert picked(reading(quoted, "ui.csv").spans[0], expected) == expected


def test_langfuse_scores(reading):
    base = {"id": "1", "timestamp": ISO_START, "source": "EVAL", "dataType": "NUMERIC"}
    scores = [
        base | {"name": "a", "value": 0.5, "traceId": "t", "observationId": "o"},
        base | {"name": "b", "value": 0, "dataType": "BOOLEAN", "traceId": "t", "source": "ANNOTATION"},
        base | {"name": "c", "value": 0, "stringValue": "polite", "dataType": "CATEGORICAL", "sessionId": "s"},
        base | {"name": "d", "value": 1, "datasetRunId": "r"},
        base | {"name": "e", "value": True, "dataType": "BOOLEAN", "subject": {"kind": "session", "id": "s"}},
    ]
    expected = [
        ("a", "span", "metric", 0.5, None),
        ("b", "trace", "annotation", 0, False),
        ("c", "thread", "metric", None, None),
        ("d", "test_run", "metric", 1, None),
        ("e", "thread", "metric", 1, True),
    ]
    assert summary(reading({"data": scores})) == expected
    assert summary(reading(as_csv(scores), "scores.csv")) == expected


def test_opik_pages_of_traces_spans_and_threads(reading):
    def scored(name, source):
        score = {"name": name, "value": 0.5, "source": source, "created_at": ISO_START, "last_updated_at": LATER}
        return {"start_time": ISO_START, "feedback_scores": [score]}

    trace = {"id": "t", "thread_id": "th", "source": "experiment", "usage": {"prompt_tokens": 9}, **scored("a", "ui")}
    one = {"id": "s", "trace_id": "t", "type": "llm", **scored("b", "sdk")}
    thread = {"id": "th", "status": "inactive", **scored("c", "online_scoring")}
    found = reading(lines({"content": [item], "page": 1} for item in (trace, one, thread)))
    assert [row[:3] for row in summary(found)] == [
        ("a", "trace", "annotation"),
        ("b", "span", "metric"),
        ("c", "thread", "metric"),
    ]
    assert {row["time"] for row in found.scores} == {START + 5 * 10**9}
    expected = {"thread_id": "th", "experiment": True, "input_tokens": None}
    assert [picked(row, expected) for row in found.trace_records] == [expected]


def test_opik_csv_export(reading):
    score = {"name": "a", "value": 1.0, "reason": None, "created_at": datetime.fromisoformat(LATER)}
    trace = {"trace_id": "t", "trace_start_time": ISO_START, "trace_metadata_build": "7", "trace_tags": "['x', 'y']"}
    trace["trace_feedback_scores"] = str([score])
    one = {"span_id": "s", "span_start_time": ISO_START, "span_type": "llm", "span_usage_prompt_tokens": "12"}
    one["span_error_info_exception_type"] = "TimeoutError"
    found = reading(as_csv([trace | one]), "traces.csv", release_key="build")
    assert picked(found.trace_records[0], ["release", "tags"]) == {"release": "7", "tags": '["x","y"]'}
    expected = {"trace_id": "t", "kind": "llm", "input_tokens": 12, "error_class": "timeout"}
    assert picked(found.spans[0], expected) == expected
    assert summary(found) == [("a", "trace", "metric", 1, None)]


@pytest.mark.parametrize("form", ["parquet", "csv", "jsonl"])
def test_a_phoenix_frame_as_pandas_saves_it(tmp_path, form):
    frame = pd.DataFrame(
        {
            "context.span_id": ["a", "b"],
            "context.trace_id": TRACE,
            "name": ["find", "chat"],
            "span_kind": ["TOOL", "LLM"],
            "start_time": pd.Timestamp(ISO_START),
            "end_time": pd.Timestamp(LATER),
            "status_code": ["ERROR", "OK"],
            "events": [[{"name": "exception", "attributes": {"exception.type": "ReadTimeout"}}], []],
            "attributes.llm.token_count.prompt": [None, 12],
            "attributes.metadata": [{"plan": "pro"}, None],
            "attributes.service": [{"version": "2.10"}, None],
        }
    ).set_index("context.span_id", drop=False)
    path = tmp_path / f"spans.{form}"
    if form == "jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        getattr(frame, f"to_{form}")(path)
    tool, model = read_files(path).spans
    expected = {
        "span_id": "a",
        "start": START,
        "release": "2.10",
        "error_class": "timeout",
        "metadata": '{"plan":"pro"}',
    }
    assert (picked(tool, expected), model["input_tokens"]) == (expected, 12)


def test_an_export_that_went_through_a_database(reading):
    header = "id,trace_id,parent_run_id,name,run_type,start_time,error,reference_example_id,total_cost"
    rows = [f"a,a,NULL,bot,chain,{ISO_START},NULL,NULL,NULL", f"b,a,a,find,tool,{ISO_START},Timeout,NULL,NULL"]
    found = reading("\n".join([header, *rows]), "runs.csv").spans
    assert [(row["parent_id"], bool(row["error"]), bool(row["experiment"])) for row in found] == [
        (None, False, False),
        ("a", True, False),
    ]


def test_an_export_that_went_through_a_spreadsheet(reading):
    header = "Context.Trace_ID;Context.Span_ID;Span_Kind;Start_Time;Attributes.LLM.Cost.Total"
    found = reading(f"{header}\nt;s;LLM;01.09.2026 00:00;0,25\n", "spans.csv")
    assert picked(found.spans[0], ["start", "cost"]) == {"start": START, "cost": 0.25}
    header = "context.trace_id,context.span_id,span_kind,start_time,attributes.llm.token_count.prompt"
    found = reading(f'{header}\nt,s,LLM,"Sep 1, 2026","2,822"\nt,u,LLM,2026-09-01,12.0\n', "spans.csv")
    assert [(row["start"], row["input_tokens"]) for row in found.spans] == [(START, 2822), (START, 12)]


def test_phoenix_annotations(reading):
    base = {"id": "1", "updated_at": ISO_START}
    annotations = [
        base | {"name": "a", "annotator_kind": "HUMAN", "span_id": "s", "result": {"score": 1, "label": "correct"}},
        base | {"annotation_name": "b", "annotator_kind": "LLM", "session_id": "th", "result.score": 0.2},
    ]
    expected = [("a", "span", "annotation", 1, True), ("b", "thread", "metric", 0.2, None)]
    assert summary(reading({"data": annotations})) == expected


def test_langsmith_newer_runs_and_hidden_inputs(reading):
    run = {
        "id": "c",
        "trace_id": "a",
        "parent_run_ids": ["a", "b"],
        "run_type": "TOOL",
        "status": "ERROR",
        "inputs": {},
    }
    run |= {"start_time": "2026-09-01T00:00:00", "metadata": {"revision_id": "abc", "build": "7"}, "session_id": "p"}
    expected = {"parent_id": "b", "error": True, "input_digest": None, "release": "abc", "thread_id": None}
    assert picked(reading({"runs": [run]}).spans[0], expected) == expected
    assert reading(run, release_key="build").spans[0]["release"] == "7"


def test_langsmith_runs_inside_their_parents(reading):
    run = {"id": "a", "trace_id": "a", "run_type": "chain", "start_time": ISO_START}
    child = run | {"id": "b", "parent_run_id": "a", "child_runs": [run | {"id": "c", "parent_run_id": "b"}]}
    assert [row["span_id"] for row in reading(run | {"child_runs": [child]}).spans] == ["a", "b", "c"]


def test_langsmith_feedback_and_its_averages(reading):
    base = {"id": "1", "modified_at": ISO_START, "trace_id": "t"}
    records = [
        base | {"key": "a", "score": True, "run_id": "t", "feedback_source": {"type": "app"}},
        base | {"key": "b", "score": 0.5, "run_id": "r", "feedback_source": {"type": "model"}},
        base | {"key": "c", "score": 0, "run_id": None, "feedback_thread_id": "th"},
        {"id": "t", "run_type": "chain", "start_time": ISO_START, "feedback_stats": '{"d": {"n": 2, "avg": 0.75}}'},
    ]
    assert summary(reading(lines(records))) == [
        ("a", "trace", "annotation", 1, True),
        ("b", "span", "metric", 0.5, None),
        ("c", "thread", "metric", 0, None),
        ("d", "trace", "metric", 0.75, None),
    ]


def test_mlflow_version_2(reading):
    one = {"name": "find", "context": {"trace_id": f"0x{TRACE}", "span_id": "0x" + "a" * 16}, "start_time": START}
    one |= {"status_code": "ERROR", "attributes": {"mlflow.spanType": '"TOOL"'}}
    trace = {"info": {"request_id": "1", "tags": {"mlflow.eval.requestId": "e"}}, "data": {"spans": [one]}}
    expected = {"trace_id": TRACE, "tool": "find", "error": True, "experiment": True}
    assert picked(reading(trace).spans[0], expected) == expected


def test_evaluations_in_events_logs_and_attributes(reading):
    def result(name):
        values = {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": 0.5}
        return {
            "timeUnixNano": str(START),
            "attributes": attributes(values | {"gen_ai.evaluation.score.label": "pass"}),
        }

    event = "gen_ai.evaluation.result"
    numbered = {"session.id": "th", "session.annotations.0.annotation.name": "c"}
    numbered |= {
        "session.annotations.0.annotation.score": 1,
        "session.annotations.0.annotation.annotator_kind": "HUMAN",
    }
    spans = request(span(1, numbered, events=[{"name": event, **result("a")}]))
    log = {"eventName": event, "traceId": TRACE, "spanId": "b" * 16, **result("b")}
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [log, {"body": {"stringValue": "hello"}}]}]}]}
    assert sorted(summary(reading(lines([spans, logs])))) == [
        ("a", "trace", "metric", 0.5, True),
        ("b", "span", "metric", 0.5, True),
        ("c", "thread", "annotation", 1, None),
    ]


@pytest.mark.parametrize("count", [1, 400])
def test_langsmith_averages_are_kept_beside_runs_from_the_api(reading, count):
    run = {"run_type": "chain", "start_time": ISO_START, "feedback_stats": {"helpful": {"n": 1, "avg": 0.5}}}
    from_api = [run | {"id": f"api-{number}", "app_path": None} for number in range(count)]
    in_bulk = [run | {"id": f"bulk-{number}"} for number in range(count)]
    found = reading(lines(from_api + in_bulk))
    assert sorted(row["trace_id"] for row in found.scores) == sorted(run["id"] for run in in_bulk)


def test_a_langfuse_version_is_no_release_beside_observations_of_another_export(reading):
    observation = {"type": "SPAN", "level": "DEFAULT", "start_time": ISO_START, "trace_id": "t", "version": "9"}
    found = reading(lines([observation | {"id": "bare"}, observation | {"id": "enriched", "trace_name": "chat"}]))
    assert {row["span_id"]: row["release"] for row in found.spans} == {"bare": None, "enriched": "9"}
