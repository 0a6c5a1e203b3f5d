"""What is on the disk at the moment when a manifest is replaced, and what a cut before that moment can leave."""

import errno
import os
from pathlib import Path

import pytest
from deltalake import DeltaTable

from behaviour_assets import BehaviourError
from behaviour_assets.api.pipeline import TABLES
from behaviour_assets.model.results import COUNTER_TABLE, DETECTIONS
from behaviour_assets.model.times import DAY
from behaviour_assets.store import writer
from behaviour_assets.store.snapshot import Snapshot
from tests.production.tables import assert_same_tables, contents
from tests.traces import T0, add, load, runs

FIRST = runs("1", 40)
SECOND = runs("2", 40, T0 + DAY, tools=[{"tool": "x", "input": "same"}] * 3)


def test_a_manifest_names_only_what_is_on_the_disk(tmp_path, monkeypatch):
    tables = tmp_path / "home" / "tables"
    sizes, names, checked = {}, set(), set()
    real_sync, real_write = os.fsync, writer.write_manifest

    def sync(descriptor):
        """A file's sync keeps its bytes, and its folder's keeps its name."""
        status = os.fstat(descriptor)
        sizes[status.st_ino] = status.st_size
        if os.path.isdir(descriptor):  # noqa: PTH112
            names.update((status.st_ino, entry.name, entry.inode()) for entry in os.scandir(descriptor))
        real_sync(descriptor)

    def assert_survives(file):
        assert sizes.get(file.stat().st_ino) == file.stat().st_size, file
        for path in (path for path in (file, *file.parents) if tables in path.parents):
            assert (path.parent.stat().st_ino, path.name, path.stat().st_ino) in names, path
        checked.add(file)

    def write(url, manifest):
        snapshot = Snapshot(writer.Folder(url), manifest)
        for table in TABLES:
            for file in snapshot.files(table):
                assert_survives(tables / table.name / file.path)
            for version in range(manifest.versions.get(table.name, -1) + 1):
                assert_survives(tables / table.name / "_delta_log" / f"{version:020}.json")
        real_write(url, manifest)
        assert_survives(tables / "manifest.json")

    monkeypatch.setattr(os, "fsync", sync)
    monkeypatch.setattr(writer, "write_manifest", write)
    add(load(tmp_path, FIRST), SECOND)
    assert checked >= {*tables.rglob("*.parquet"), *tables.rglob("*.json")}


def test_a_file_that_cannot_be_synced_is_not_published(tmp_path, monkeypatch):
    project = load(tmp_path, FIRST)

    def fail(_descriptor):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr("behaviour_assets.store.disk.os.fsync", fail)
    with pytest.raises(BehaviourError, match="Input/output error"):
        add(project, SECOND)
    assert len(project.counters()) == 40


@pytest.mark.parametrize("remains", [b"", bytes(300), b'{"commitInfo":{"timestamp":1'])
def test_unpublished_commits_that_were_torn_are_dropped(tmp_path, remains):
    project = load(tmp_path, FIRST)
    snapshot = project.store.snapshot()
    assert DETECTIONS.name not in snapshot.manifest.versions
    for table in (COUNTER_TABLE, DETECTIONS):
        log = Path(snapshot.folder.table_url(table), "_delta_log")
        log.mkdir(parents=True, exist_ok=True)
        (log / f"{snapshot.manifest.versions.get(table.name, -1) + 1:020}.json").write_bytes(remains)
    add(project, SECOND)
    assert_same_tables(project, contents(load(tmp_path / "clean", FIRST + SECOND)))
    assert len(project.detections("2", counter="loop").rows) == 40
    assert DeltaTable(snapshot.folder.table_url(COUNTER_TABLE)).to_pyarrow_dataset().count_rows() == 80
