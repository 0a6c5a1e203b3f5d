"""The command line, from a folder of traces to JSON."""

import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

from behaviour_assets.model.times import DAY
from tests.commands import COMMAND, behaviour, behaviour_json
from tests.traces import T0, run, runs, write_otlp

WORKLOAD = Path(__file__).parents[2] / "benchmarks" / "workload.py"


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workload")
    subprocess.run([sys.executable, WORKLOAD, folder / "traces"], check=True, capture_output=True)
    return folder, behaviour(folder, "run", "traces").stdout


def test_run_prints_the_newest_verdict_with_outside_counters_first(workload):
    lines = workload[1].splitlines()
    assert "3,000 traces and 28,359 spans" in lines[0]
    assert lines[2].startswith("Release 2.11.0 is outside its bands against 2.10.0")
    assert lines[3].startswith("750 traces against 750")
    first = next(line for line in lines if " Outside " in line or " Inside " in line)
    assert first.split()[:8] == ["Runs", "with", "a", "tool", "error:", "a", "timeout", "Outside"]


def test_the_trend_of_the_generated_workload(workload):
    trend = behaviour_json(workload[0], "releases")
    statuses = {"2.8.0": "no_baseline", "2.9.0": "inside", "2.10.0": "inside", "2.11.0": "outside"}
    assert [(row["release"], row["status"], row["traces"]) for row in trend] == [
        (*row, 750) for row in statuses.items()
    ]
    assert (trend[0]["first_seen"], trend[0]["last_seen"]) == ("2026-09-01T00:00:00Z", "2026-09-05T23:50:24Z")


def test_the_json_of_verdict_counters_and_detections_agree(workload):
    verdict = behaviour_json(workload[0], "verdict", "2.11")
    assert (verdict["counters"][0]["counter"], verdict["counters"][0]["key"]) == ("has_tool_error_class", "timeout")
    assert (verdict["capped"], verdict["data_through"]) == (False, "2026-09-20T23:50:24Z")
    means = {row["counter"]: row["mean"] for row in verdict["counters"] if row["key"] is None}
    traces = behaviour_json(workload[0], "counters", "2.11.0")
    assert {name: sum(trace[name] for trace in traces) / 750 for name in means} == pytest.approx(means)

    found = behaviour_json(workload[0], "detections", "2.11.0", "--counter", "loop")
    looping = [trace["trace_id"] for trace in reversed(traces) if trace["has_loop"]]
    assert [row["trace_id"] for row in found["rows"]] == looping
    assert found["totals"] == [
        {"counter": "loop", "key": None, "stored": len(looping), "matched": verdict["rules"]["loop"]}
    ]
    assert {"trace_id", "span_id", "counter", "key", "value", "mode", "class", "review"} <= found["rows"][0].keys()


def test_a_counter_with_no_detections_names_those_that_have_some(workload):
    printed = behaviour(workload[0], "detections", "2.11.0", "--counter", "uses_tool:none").stdout
    assert printed.startswith("Release 2.11.0 has no stored detections of uses_tool:none; it has ")
    assert "has_tool_error_class:timeout" in printed


def test_lists_for_a_person(workload):
    assert "Outside (8 of 32)" in behaviour(workload[0], "releases").stdout
    assert "Against release 2.10.0" in behaviour(workload[0], "detections").stdout
    assert len(behaviour(workload[0], "counters", "--limit", "3").stdout.splitlines()) == 6


def test_run_is_recorded_in_the_home_s_dagster_and_reading_never_imports_it(workload):
    folder = workload[0]
    for command in (["run", "traces"], ["verdict"], ["releases"], ["detections"]):
        imports = behaviour(folder, *command, PYTHONPROFILEIMPORTTIME="1").stderr
        assert (" pandas\n" in imports, "dagster\n" in imports, "pandera" in imports) == (True, False, False)
    assert "pandas" not in behaviour(folder, "--help", PYTHONPROFILEIMPORTTIME="1").stderr
    with dg.DagsterInstance.from_config(str(folder / "home" / "dagster")) as instance:
        assert [recorded.is_success for recorded in instance.get_runs()] == [True]
        assert len(instance.get_materialized_partitions(dg.AssetKey("band_verdicts"))) == 20
        assert not instance.telemetry_enabled


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nowhere"], "nowhere: no such file or folder"),
        (["verdict", "9"], "no release '9'"),
        (["verdict", "--cut", "agnet:x"], "nearest is 'agent'"),
        (["verdict", "--since", "last week"], "not an ISO 8601 time"),
        (["verdict", "--sensitivity", "extreme"], "low, normal, high"),
        (["detections", "2.8.0", "--counter", "loops"], "nearest is 'loop'"),
        (["--home", "elsewhere", "verdict"], "no traces are stored"),
        (["--config", "missing.yaml", "releases"], "missing.yaml"),
        (["demo"], "holds your own traces"),
    ],
)
def test_bad_usage_names_its_cause(workload, arguments, message):
    done = behaviour(workload[0], *arguments, status=2)
    assert (message in done.stderr, done.stdout) == (True, "")


def test_a_bad_line_is_named_every_time_and_the_rest_is_stored(tmp_path):
    name = "[red]2\x1b[2J"
    spans = runs("1", 2) + run("odd", T0 + DAY, name) + run("unlabelled", release=None, exit_status="shrug")
    path = write_otlp(tmp_path / "traces" / "a.jsonl", spans)
    first, *rest = path.read_text().splitlines(keepends=True)
    path.write_text("".join([first, '{"resourceSpans": [}\n', *rest]))
    done = behaviour(tmp_path, "run", "traces", status=2)
    assert "a.jsonl, line 2: " in done.stderr
    assert "1 trace with no release: set service.version" in done.stdout
    assert "exit statuses shrug" in done.stdout
    assert "Release [red]2\\x1b[2J:" in done.stdout
    again = behaviour_json(tmp_path, "run", "traces", status=2)
    assert (again["traces"], again["spans"], len(again["rejects"])) == (4, 8, 1)
    assert behaviour_json(tmp_path, "verdict")["release"] == name


def test_files_with_the_same_note_share_one_line(tmp_path):
    folder = write_otlp(tmp_path / "traces" / "a.jsonl", run("a")).parent
    (folder / "README.md").write_text("Our traces")
    for number in range(300):
        (folder / f"empty-{number:03}.jsonl").touch()
    assert behaviour(tmp_path, "run", "traces").stderr.splitlines() == [
        f"Note: {folder}/README.md: passed over: not a data file",
        f"Note: {folder}/empty-000.jsonl and 299 other files: passed over: it is empty",
    ]
    assert len(behaviour_json(tmp_path, "run", "traces")["notes"]) == 301


def test_the_demo_finds_its_fault_and_gives_way_to_real_traces(tmp_path):
    assert "Release 2.4.0 is outside its bands" in behaviour(tmp_path, "demo").stdout
    done = behaviour(tmp_path, "run", write_otlp(tmp_path / "own.jsonl", run("own")))
    assert "made-up traces were removed" in done.stderr
    assert [row["release"] for row in behaviour_json(tmp_path, "releases")] == ["1.0"]


@pytest.mark.parametrize("arguments", [["counters", "--json"], ["verdict"]])
def test_a_reader_that_leaves_early_is_no_failure(workload, arguments):
    command = [*COMMAND, "--home", "home", *arguments]
    with subprocess.Popen(command, cwd=workload[0], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
