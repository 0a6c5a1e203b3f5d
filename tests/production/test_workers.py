"""Input that is large enough for worker processes, through the command line."""

import os
import subprocess
import sys

import psutil
import pytest

from behaviour_assets import Project
from tests.commands import behaviour_json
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


BUSY = """
import sys, time
from contextlib import ExitStack
from behaviour_assets.api.workers import prepare_workers, start_workers

prepare_workers(sys.argv[1:])
pool = start_workers(exits := ExitStack())
pool.submit(exec, "print('busy', flush=True); import time; time.sleep(600)")
time.sleep(600)
"""


@pytest.mark.parametrize("forked", [True, False])
def test_no_worker_outlives_a_killed_parent(files, forked):
    with psutil.Popen([sys.executable, "-c", BUSY, *[files] * forked], stdout=subprocess.PIPE) as parent:
        try:
            assert parent.stdout.readline() == b"busy\n"
            assert any(child.children() for child in parent.children()) == forked
        finally:
            parent.kill()

        assert parent.communicate(timeout=60)[0] == b""  # it ends once no process holds the pipe open
