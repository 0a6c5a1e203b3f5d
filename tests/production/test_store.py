import json
import shutil
from pathlib import Path

import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable

from behaviour_assets import BehaviourError, Project, Settings
from behaviour_assets.api.pipeline import TABLES
from behaviour_assets.model.results import COUNTER_TABLE, DETECTIONS, RELEASE_INDEX
from behaviour_assets.model.tables import SchemaViolationError
from behaviour_assets.model.times import DAY, HOUR, SECOND
from behaviour_assets.store import delta
from behaviour_assets.store.tables import STORED_SPANS
from tests.production.tables import assert_same_tables, contents
from tests.traces import T0, add, load, run, runs, span

LOOP = [{"tool": "x", "input": "same"}] * 3


def test_a_newer_format_is_refused(tmp_path):
    project = load(tmp_path, run("a"))
    manifest = project.home / "tables" / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2, "versions": []}))
    for attempt in (project.verdict, project.run):
        with pytest.raises(BehaviourError, match="has format 2"):
            attempt()


def test_a_store_of_format_1_opens_whole_and_takes_more(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.gz"), tmp_path / "home", filter="data")
    project = Project(tmp_path / "home", Settings())
    assert (project.verdict().status, len(project.counters()), len(project.detections("2").rows)) == (
        "outside",
        60,
        240,
    )
    add(project, runs("2", 30, T0 + DAY + HOUR, tools=LOOP))
    spans = runs("1", 30) + runs("2", 30, T0 + DAY, tools=LOOP) + runs("2", 30, T0 + DAY + HOUR, tools=LOOP)
    assert_same_tables(project, contents(load(tmp_path / "clean", spans)))


def test_tables_without_their_manifest_are_left_alone(tmp_path):
    project = load(tmp_path, run("a"))
    (project.home / "tables" / "manifest.json").unlink()
    with pytest.raises(BehaviourError, match=r"no manifest\.json"):
        add(project, run("b"))


def test_rows_that_break_their_schema_are_not_written(tmp_path):
    project = load(tmp_path, run("a"))
    with project.store.writing() as writer:
        good = writer.read(COUNTER_TABLE).to_pylist()[0]
        broken = {"tool_errors": 5}, {"steps": 0}, {"exit": "secret text"}, {"start": None}, {}
        for change, check in zip(broken, ["are tool calls", "steps", "isin", "not_nullable", "unique"], strict=True):
            with pytest.raises(SchemaViolationError, match=check) as violation:
                writer.append(
                    COUNTER_TABLE, COUNTER_TABLE.from_rows([good | {"trace_id": "b"} | change] * (2 - len(change)))
                )
            assert "secret" not in str(violation.value)
        assert len(writer.read(COUNTER_TABLE)) == 1


def test_other_engines_read_the_tables_exactly(tmp_path):
    project = load(tmp_path, run("a", T0 + 1) + run("b", T0 + DAY))
    rows = (
        DeltaTable(project.home / "tables" / "counter_table")
        .to_pyarrow_dataset()
        .to_table(filter=pc.field("start") <= T0 + 1)
    )
    assert [(row["start"], str(row["day"])) for row in rows.to_pylist()] == [(T0 + 1, "2026-09-01")]


def test_no_content_is_stored(tmp_path):
    content = {"gen_ai.input.messages": "PRIVATE", "gen_ai.tool.call.result": "PRIVATE", "exception.message": "PRIVATE"}
    project = load(
        tmp_path, run("a", tools=[{"tool": "x", "input": "PRIVATE", "error": "Oops", "attributes": content}])
    )
    stored = str([project.store.snapshot().read(table).to_pylist() for table in TABLES])
    assert "Oops" in stored
    assert "PRIVATE" not in stored


def test_small_files_are_merged_and_old_ones_deleted(tmp_path, monkeypatch):
    spans = runs("1", 10)
    project = load(tmp_path, spans[:2])
    for first in range(2, len(spans), 2):
        add(project, spans[first : first + 2])
    assert len(project.store.snapshot().files(STORED_SPANS)) == 3

    folder = project.home / "tables" / "spans"
    monkeypatch.setattr(delta, "_HOURS_FOR_READERS", 0)
    (next(folder.glob("day=*")) / "left-by-a-killed-run.parquet").write_bytes(b"PAR1")
    project.clock.now += HOUR
    add(project, spans[:2])
    assert len(list(folder.glob("day=*/*.parquet"))) == 1
    assert_same_tables(project, contents(load(tmp_path / "clean", spans)))


def test_retention_expires_whole_traces_and_detections_by_their_start(tmp_path):
    kept = runs("2", 40, T0 + DAY + HOUR, tools=LOOP) + runs("3", 40, T0 + 3 * DAY)
    over_midnight = run("late", T0 + DAY - 2 * SECOND, "2", LOOP)
    project = load(tmp_path, runs("1", 40, tools=LOOP) + over_midnight + kept, T0 + 10 * DAY, retention_days=10)
    assert len(project.detections("2", counter="loop").rows) == 41

    project.clock.now = T0 + 11 * DAY + HOUR + 90 * SECOND
    assert project.run().traces == 80
    found = project.detections("2", counter="loop")
    assert (len(found.rows), found.totals["matched"].item()) == (38, 38)
    assert "1" not in project.store.snapshot().read(DETECTIONS)["release"].to_pylist()
    project.backfill()
    assert_same_tables(project, contents(load(tmp_path / "clean", kept, project.clock.now)))

    project.clock.now += 30 * DAY
    assert (project.run().traces, len(project.store.snapshot().read(RELEASE_INDEX)), len(project.releases())) == (
        0,
        0,
        0,
    )


def test_nothing_expires_by_default(tmp_path):
    assert load(tmp_path, run("a"), now=T0 + 9000 * DAY).run().traces == 1


@pytest.mark.parametrize("order", [1, -1])
def test_no_part_of_an_expired_trace_is_counted_whichever_came_first(tmp_path, order):
    first, second = [span("t", "root", start=T0 + DAY - SECOND), span("t", "child", "root", start=T0 + DAY)][::order]
    project = load(tmp_path, [first, *run("kept", T0 + DAY)], T0 + 15 * DAY, retention_days=14)
    assert (add(project, [second]).traces, len(project.store.snapshot().read(STORED_SPANS))) == (1, 2)
