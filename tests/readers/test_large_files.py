"""Large files are read many records at a time. That must give what reading them one by one gives."""

import csv
import io
import json
import random
import re
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from behaviour_assets.readers import csv_files, intake, layouts, limits
from benchmarks.readers import WRITERS, as_csv, langsmith, lines, steps
from tests.readers.support import damaged, mistyped, read_files

RUNS = steps(25)
FLAT_OR_NESTED = [name for name in WRITERS if not name.startswith("otlp") and not name.endswith(".parquet")]


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    """Reads bytes both ways, checks that they agree, and gives the result and whether any were read at once."""

    def read(content, name):
        (path := tmp_path / name).write_bytes(content)
        results, taken = [], []
        for is_allowed in (False, True):
            with monkeypatch.context() as patch:
                patch.setattr(limits, "READ_BYTES", 70_000)
                for owner, function in ((layouts.Layout, "pack"), (csv_files, "_parsed")):
                    patch.setattr(owner, function, _watched(getattr(owner, function), is_allowed, taken))
                results.append(read_files(path, release_key="version"))
        singly, at_once = (Counter(str(row) for rows in r.tables.values() for row in rows) for r in results)
        assert not at_once - singly
        assert not singly - at_once
        assert sorted(results[1].causes, key=str) == sorted(results[0].causes, key=str)
        return results[1], any(taken)

    return read


def _watched(function, is_allowed, taken):
    def call(*arguments):
        taken.append(function(*arguments) if is_allowed else None)
        return taken[-1]

    return call


@pytest.mark.parametrize("name", FLAT_OR_NESTED)
def test_a_clean_file(both_ways, name):
    found, is_at_once = both_ways(WRITERS[name](RUNS), name)
    assert (len(found.spans), found.rejects, is_at_once) == (len(RUNS), [], True)


@pytest.mark.parametrize("files", [1, pytest.param(15, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FLAT_OR_NESTED)
def test_fuzzed_files(both_ways, name, files):
    rng, data = random.Random(f"{name} {files}"), WRITERS[name](RUNS)
    for _ in range(files):
        both_ways(damaged(data, rng), name)
        if name.endswith(".jsonl"):
            both_ways(lines(mistyped(json.loads(record), rng, 0.001) for record in data.splitlines()), name)


@pytest.mark.parametrize("name", ["plain.jsonl", "console.log", "langfuse-array.json", "plain.csv"])
def test_a_refused_record_among_many_has_its_own_line(both_ways, name):
    text = WRITERS[name](RUNS).decode()
    if name == "langfuse-array.json":
        text = json.dumps(json.loads(text), indent=2)
    if name == "plain.csv":
        text = text.replace(",gpt-4o,llm,", ',"gpt\n4o",llm,').replace("\r\n", "\r\n\r\n", 3)
    at = text.index(RUNS[150].span)
    opening = max(text.rfind(start, 0, at) for start in (["\r\n"] if name == "plain.csv" else ["\n{", "\n  {"]))
    found, is_at_once = both_ways(text.replace(f"0x{RUNS[150].span}", "").replace(RUNS[150].span, "").encode(), name)
    assert (found.causes, is_at_once) == ([(text.count("\n", 0, opening + 2) + 1, "span_id is missing")], True)


def test_formats_that_take_turns_in_one_file(both_ways):
    scores = [{"name": "a", "value": number, "time": "2026-09-01", "trace_id": "t"} for number in range(900)]
    found, _ = both_ways(WRITERS["plain.jsonl"](RUNS) + lines(scores) + WRITERS["langsmith.jsonl"](RUNS), "a.jsonl")
    assert (len(found.spans), len(found.scores), found.rejects) == (2 * len(RUNS), 900, [])


def test_a_release_with_no_quotes_among_many_stays_text(both_ways):
    found, _ = both_ways(WRITERS["plain.jsonl"](RUNS).replace(b'"2.10"', b"2.10"), "a.jsonl")
    assert {row["release"] for row in found.spans} == {"2.9", "2.10"}


@pytest.mark.parametrize(
    "row", ['t,s,2026-09-01,, "a,b"', ",,,,", " , ,,,", "HEADER", 't,s,2026-09-01,,"open', 't,s,1,,a"b']
)
@pytest.mark.parametrize("place", [0, 1500, 3000])
def test_an_odd_row_among_many(both_ways, row, place):
    header, out = "trace_id,span_id,start,end,name", io.StringIO()
    csv.writer(out).writerows(["t", number, "2026-09-01", "", f'a "{number}"\nb' * 5] for number in range(3000))
    rows = out.getvalue().split("\r\n")
    rows.insert(place, row.replace("HEADER", header))
    found, is_at_once = both_ways("\r\n".join([header, *rows]).encode(), "a.csv")
    assert (len(found.spans) >= 2999, is_at_once) == (True, True)


def test_records_near_the_limit_on_nesting_block_no_other(reading):
    good = WRITERS["langfuse.jsonl"](RUNS)
    tool = next(line for line in good.splitlines(keepends=True) if b'"TOOL"' in line).replace(b'"id":"', b'"id":"x')
    deep = [tool.replace(b'"output":null', b'"output":' + b"[" * depth + b"]" * depth) for depth in range(800, 1100, 5)]
    found = reading(good + b"".join(deep) + good, "a.jsonl")
    assert sum(not row["span_id"].startswith("x") for row in found.spans) == 2 * len(RUNS)
    assert found.rejects


def test_a_file_whose_column_cannot_be_read_blocks_no_other(tmp_path):
    paths = [tmp_path / "bad.parquet", tmp_path / "good.csv"]
    never = pa.array([{"at": 2**62}], pa.struct({"at": pa.timestamp("us")}))
    columns = {"trace_id": ["t"], "span_id": ["s"], "start": ["2026-09-01"], "end": ["2026-09-01"], "input": never}
    pq.write_table(pa.table(columns), paths[0])
    paths[1].write_bytes(WRITERS["plain.csv"](RUNS))
    found = read_files(*paths)
    assert (len(found.spans), [reject.url for reject in found.rejects]) == (len(RUNS), [str(paths[0])])


@pytest.mark.parametrize(("limit", "listed"), [(500, 0), (5, 1)])
def test_many_mistyped_records_cost_no_good_one_and_few_steps(reading, monkeypatch, limit, listed):
    converted = []
    monkeypatch.setattr(limits, "MISTYPED_RECORDS", limit)
    monkeypatch.setattr(intake, "canonical_spans", _watched(intake.canonical_spans, True, converted))
    runs = [langsmith(step) for step in steps(100)]
    bad = [run.update(run_type=["llm"]) for run in runs[::10]]
    found = reading(lines(runs), "a.jsonl")
    assert {row["span_id"] for row in found.spans} == {run["id"] for run in runs if run["run_type"] != ["llm"]}
    assert {line % 10 for line, _ in found.causes if line} == {1}
    assert sum("the limit of 5 such records was passed" in cause for _, cause in found.causes) == listed
    counted = sum(1 if line else int(re.search(r"\d+", cause)[0]) for line, cause in found.causes)
    assert (counted, len(converted) < 20) == (len(bad), True)


def test_a_file_past_the_limit_on_mistyped_records_costs_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MISTYPED_RECORDS", 2)
    paths, traces = [tmp_path / "bad.jsonl", tmp_path / "good.jsonl"], WRITERS["mlflow.jsonl"](RUNS)
    paths[0].write_bytes(traces.replace(b'"status":{', b'"status":7,"was":{'))
    paths[1].write_bytes(traces)
    found = read_files(*paths)
    assert (len(found.spans), {reject.url for reject in found.rejects}) == (len(RUNS), {str(paths[0])})


def test_one_kind_of_export_does_not_change_how_another_is_read(tmp_path):
    paths, run = [tmp_path / "api.jsonl", tmp_path / "api.csv", tmp_path / "bulk.csv"], langsmith(RUNS[0])
    run["feedback_stats"] = {"good": {"avg": 0.5}}
    paths[0].write_bytes(lines([run | {"app_path": "/a"}]))
    paths[1].write_bytes(as_csv([run | {"app_path": "/a"}]))
    paths[2].write_bytes(as_csv([run]))
    assert [row["value"] for row in read_files(*paths).scores] == [0.5]


def test_a_run_whose_type_is_empty_is_kept(reading):
    found = reading(lines(langsmith(RUNS[0]) | {"run_type": empty} for empty in (False, [], 0)), "a.jsonl")
    assert (len(found.spans), found.rejects) == (3, [])


def test_an_assessment_finds_its_trace_past_a_refused_span(reading):
    trace = json.loads(WRITERS["mlflow.jsonl"](RUNS).splitlines()[0])
    trace["info"]["assessments"] = [{"name": "good", "feedback": {"value": 1}, "create_time": "2026-09-01"}]
    trace["data"]["spans"][0]["trace_id"] = None
    assert [row["trace_id"] for row in reading(trace).scores] == [RUNS[0].trace]


def test_records_mistyped_deep_inside_cost_no_good_one(reading, monkeypatch):
    monkeypatch.setattr(limits, "MISTYPED_RECORDS", 1)
    traces = [json.loads(trace) for trace in WRITERS["mlflow.jsonl"](RUNS).splitlines()]
    good = sum(len(trace["data"]["spans"]) for number, trace in enumerate(traces) if number % 3)
    for trace in traces[::3]:
        trace["data"]["spans"][0]["status"] = 7
    assert len(reading(lines(traces), "a.jsonl").spans) == good
