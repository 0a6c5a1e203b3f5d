"""Input that is large enough for worker processes, through the command line."""

import os
import signal
import subprocess

import psutil
import pytest

from behaviour_assets import Project
from tests.commands import COMMAND, behaviour_json, wait_until
from tests.production.tables import assert_same_tables, contents
from tests.traces import T0, load, run, write_otlp

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.cpu_count() < 2, reason="one core has no workers")]

TRACES = [run(f"t{number}", T0 + number * 10**9, release=f"1.{number // 2000}") for number in range(4000)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for number, spans in enumerate(TRACES):
        write_otlp(folder / f"{number}.jsonl", spans)
    return folder


@pytest.mark.parametrize("temporary", ["short", "too-long-for-a-socket" * 6])
def test_workers_give_the_tables_of_one_process(tmp_path, files, temporary):
    (tmp_path / temporary).mkdir()
    environment = {} if temporary == "short" else {"TMPDIR": str(tmp_path / temporary)}

    assert behaviour_json(tmp_path, "run", files, **environment)["traces"] == len(TRACES)

    expected = load(tmp_path / "one", [span for spans in TRACES for span in spans])
    assert_same_tables(Project(tmp_path / "home"), contents(expected))


def test_no_process_outlives_a_killed_run(tmp_path, files):
    with psutil.Popen([*COMMAND, "--home", tmp_path, "run", files], cwd=tmp_path, stderr=subprocess.PIPE) as process:
        wait_until(lambda: any(child.children() for child in process.children()), what="the first worker")
        family = process.children(recursive=True)
        process.send_signal(signal.SIGKILL)

        assert process.communicate(timeout=15)[1] == b""  # each of them holds the pipe open
    assert len(family) >= 3
