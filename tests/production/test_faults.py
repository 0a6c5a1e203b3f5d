"""Killed runs, full disks and runs at once."""

import multiprocessing
import os
import random
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable

from behaviour_assets import BehaviourError, Project, Settings
from behaviour_assets.model.results import COUNTER_TABLE, DETECTIONS, RELEASE_INDEX
from behaviour_assets.model.times import DAY, SECOND
from tests.commands import COMMAND, behaviour, behaviour_json
from tests.production.tables import assert_same_tables, contents
from tests.servers import kill_tree
from tests.traces import T0, load, runs, write_otlp

LOOP = [{"tool": "x", "input": "same", "error": "TimeoutError"}] * 3
SPANS = runs("1", 60, T0) + runs("2", 60, T0 + DAY - 1800 * SECOND, tools=LOOP) + runs("3", 60, T0 + 3 * DAY)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """A home that holds a third of the spans, a folder with the rest, and what the two must come to."""
    folder = tmp_path_factory.mktemp("scene")
    begun = load(folder / "begun", SPANS[::3])
    for part in (1, 2):
        write_otlp(folder / "rest" / f"{part}.jsonl", SPANS[part::3])
    return begun.home, folder / "rest", contents(load(folder / "clean", SPANS))


def run_alone(home, traces, started):
    started.set()
    Project(home, Settings()).run(traces)


def assert_readable(project):
    snapshot = project.store.snapshot()
    index, counters = snapshot.read(RELEASE_INDEX), snapshot.read(COUNTER_TABLE)
    assert pc.sum(index["spans"]).as_py() == pc.sum(counters["steps"]).as_py() in (len(SPANS[::3]), len(SPANS))
    assert project.releases()["release"].tolist() == ["1", "2", "3"]


def assert_recovered(project, expected):
    assert_same_tables(project, expected)
    assert len(project.detections("2", counter="loop").rows) == 60
    snapshot = project.store.snapshot()
    assert not snapshot.frame(DETECTIONS).duplicated(list(DETECTIONS.unique)).any()
    # Other engines read the head of the log, and know nothing of the manifest.
    assert DeltaTable(snapshot.folder.table_url(COUNTER_TABLE)).to_pyarrow_dataset().count_rows() == 180


@pytest.mark.slow
def test_runs_killed_at_fifty_random_points(tmp_path, scene):
    begun, rest, expected = scene
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["behaviour_assets.api.project", "behaviour_assets.readers.files", "pandera.pandas"]
    )

    def run_for(home, seconds):
        process = processes.Process(target=run_alone, args=(home, rest, started := processes.Event()))
        process.start()
        assert started.wait(120)
        began = time.monotonic()
        process.join(seconds)
        process.kill()
        process.join()
        assert process.exitcode in (0, -9)
        return process.exitcode == -9, time.monotonic() - began

    _, whole_run = run_for(shutil.copytree(begun, tmp_path / "timed"), 120)
    rng, kills = random.Random(1), 0
    while kills < 50:
        project = Project(shutil.copytree(begun, tmp_path / "home"), Settings())
        for _ in range(2):
            kills += run_for(project.home, rng.uniform(0, whole_run))[0]
            assert_readable(project)
        project.run(rest)
        assert_recovered(project, expected)
        shutil.rmtree(project.home)


@pytest.mark.slow
def test_the_command_killed_while_dagster_starts_and_records(tmp_path, scene):
    begun, rest, expected = scene
    began = time.monotonic()
    behaviour(tmp_path, "--home", shutil.copytree(begun, tmp_path / "timed"), "run", rest)
    whole_run = time.monotonic() - began
    for share in (0.3, 0.45, 0.6, 0.75, 0.9):
        home = shutil.copytree(begun, tmp_path / str(share))
        process = subprocess.Popen([*COMMAND, "--home", home, "run", rest], cwd=tmp_path, stdout=subprocess.DEVNULL)
        time.sleep(share * whole_run)
        kill_tree(process)
        assert behaviour_json(tmp_path, "--home", home, "run", rest)["spans"] == len(SPANS)
        assert_recovered(project := Project(home, Settings()), expected)
        assert not any(project.store.snapshot().manifest.unreported.values())


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], capture_output=True).returncode:
        (pytest.fail if os.getenv("CI") else pytest.skip)("a small disk needs the right to mount one")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def leave_free(disk, size):
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - size))


@pytest.mark.slow
def test_a_disk_that_fills_up(small_disk, scene):
    begun, rest, expected = scene
    failures = []
    # Each round fails a little further on, until there is room for the whole run.
    while True:
        project = Project(shutil.copytree(begun, small_disk / "home"), Settings())
        leave_free(small_disk, len(failures) * 16 * 1024)
        try:
            project.run(rest)
            break
        except BehaviourError as error:
            failures.append(str(error))
        assert_readable(project)
        (small_disk / "filler").unlink()
        project.run(rest)
        assert_recovered(project, expected)
        shutil.rmtree(project.home)
    assert len(failures) > 10
    assert all("No space left" in failure for failure in failures)


@pytest.mark.slow
@pytest.mark.parametrize("kilobytes", [0, 200, 500])
def test_the_command_on_a_full_disk(small_disk, scene, kilobytes):
    begun, rest, expected = scene
    home = shutil.copytree(begun, small_disk / "home")
    leave_free(small_disk, kilobytes * 1024)
    assert "Error: " in behaviour(small_disk, "run", rest, status=2).stderr
    (small_disk / "filler").unlink()
    behaviour(small_disk, "run", rest)
    assert_recovered(Project(home, Settings()), expected)


def test_runs_at_once_while_a_reader_looks_on(tmp_path, scene):
    begun, rest, expected = scene
    home = shutil.copytree(begun, tmp_path / "home")
    with ThreadPoolExecutor() as threads:
        writers = [threads.submit(Project(home, Settings()).run, path) for path in (rest / "1.jsonl", rest, rest)]
        while not all(writer.done() for writer in writers):
            snapshot = Project(home, Settings()).store.snapshot()
            indexed = pc.sum(snapshot.read(RELEASE_INDEX)["spans"]).as_py()
            assert indexed == pc.sum(snapshot.read(COUNTER_TABLE)["steps"]).as_py()
            time.sleep(0.02)
    assert not any(writer.result().rejects for writer in writers)
    assert_recovered(Project(home, Settings()), expected)


@pytest.mark.slow
def test_two_commands_at_once_on_a_new_home(tmp_path, scene):
    with ThreadPoolExecutor() as threads:
        halves = [write_otlp(tmp_path / f"{half}.jsonl", SPANS[half::2]) for half in (0, 1)]
        list(threads.map(lambda path: behaviour(tmp_path, "run", path), halves))
    assert_recovered(Project(tmp_path / "home", Settings()), scene[2])


@pytest.mark.slow
def test_the_work_is_finished_although_dagster_cannot_record_it(tmp_path, scene):
    begun, rest, expected = scene
    home = shutil.copytree(begun, tmp_path / "home")
    (home / "dagster" / "history" / "runs.db").mkdir(parents=True)
    assert "Dagster cannot record the run" in behaviour(tmp_path, "run", rest, status=2).stderr
    assert_recovered(project := Project(home, Settings()), expected)
    shutil.rmtree(home / "dagster")
    behaviour(tmp_path, "run", rest)
    assert not any(project.store.snapshot().manifest.unreported.values())
