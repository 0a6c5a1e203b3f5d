"""Files as the tools wrote them."""

import csv
import json
from collections import Counter

import pytest

from behaviour_assets.api.project import Project
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.times import END_OF_TIME
from tests.readers.plain_reading import model_calls, spans_of
from tests.readers.support import read_files


@pytest.fixture(scope="module")
def listed(shared_data):
    with (shared_data / "exports.tsv").open() as file:
        return {row["file"].rpartition("/")[2]: row for row in csv.DictReader(file, delimiter="\t")}


@pytest.fixture
def export(shared_data, listed):
    return lambda name: shared_data / "exports" / listed[name]["file"]


@pytest.fixture(scope="module")
def readings(shared_data, listed):
    files = {name: row["file"] for name, row in listed.items()}
    return {name: spans_of(shared_data / "exports" / file, file.partition("/")[0]) for name, file in files.items()}


def test_the_second_reading_agrees_with_the_list(listed, readings):
    for name, spans in readings.items():
        if (row := listed[name])["spans"]:
            assert (len({span.trace for span in spans}), len(spans)) == (int(row["traces"]), int(row["spans"])), name
            assert sum(span.kind == "tool" for span in spans) >= int(row["spans_marked_tool"]), name


def test_each_file_gives_the_spans_of_the_second_reading(readings, export):
    found, expected = {}, {}
    for name, spans in readings.items():
        reading = read_files(export(name))
        kinds = {(row["trace_id"], row["span_id"]): None for row in reading.spans}
        kinds |= {(row["trace_id"], row["span_id"]): row["kind"] for row in reading.spans if row["kind"]}
        ours, theirs = Counter(kinds.values()), Counter(span.kind for span in spans)
        found[name] = len({trace for trace, _ in kinds}), len(kinds), ours["tool"], ours["llm"]
        expected[name] = len({span.trace for span in spans}), len(spans), theirs["tool"], theirs["llm"]
        # The Opik file's author added an entry with no id, to be refused.
        assert [cause for _, cause in reading.causes] == (["trace_id is missing"] if name == "opik-sample.json" else [])
    assert found == expected


def test_the_counters_of_each_file_agree_with_the_second_reading(tmp_path, readings, export):
    project = Project(tmp_path, Settings(), clock=lambda: END_OF_TIME // 2)
    project.run(*map(export, readings))
    counters = project.counters().set_index("trace_id")
    found, expected = {}, {}
    for name, spans in readings.items():
        rows = counters.loc[sorted({row["trace_id"] for row in read_files(export(name)).spans})]
        found[name] = rows["tool_calls"].sum(), rows["model_calls"].sum()
        expected[name] = sum(span.kind == "tool" for span in spans), len(model_calls(spans))
    assert found == expected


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
