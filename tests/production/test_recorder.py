"""`run` records itself in Dagster from a second process. Either may be ended at any time."""

import os
import signal
import subprocess
from contextlib import contextmanager
from functools import partial

import dagster as dg
import psutil
import pytest

from behaviour_assets import Project
from tests.commands import COMMAND, behaviour
from tests.traces import runs, write_otlp

pytestmark = pytest.mark.slow


@contextmanager
def waiting_run(folder):
    """A command that has begun, and cannot go on before the block ends."""
    write_otlp(folder / "traces.jsonl", runs("1", 5))
    with Project(folder / "home").store.writing(lambda: None):
        command = [*COMMAND, "--home", "home", "run", "traces.jsonl"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits it ignored
        process = psutil.Popen(command, cwd=folder, start_new_session=True, preexec_fn=heed_ctrl_c, **pipes)
        assert process.stderr.readline().startswith("Waiting for another run")
        yield process


def recorded(folder):
    with dg.DagsterInstance.from_config(str(folder / "home" / "dagster")) as instance:
        return [run.status.value for run in instance.get_runs()]


def test_ctrl_c_ends_both_quietly_and_leaves_no_run_open(tmp_path):
    with waiting_run(tmp_path) as process:
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=120)[1]
    assert (process.returncode, "Traceback" in errors) == (130, False)
    assert recorded(tmp_path) == ["FAILURE"]


def test_the_recorder_does_not_outlive_a_killed_run(tmp_path):
    with waiting_run(tmp_path) as process:
        assert process.children()
        process.kill()
        assert process.communicate(timeout=120)[0] == ""  # it ends once no process holds the pipe open


def test_the_work_outlives_a_killed_recorder_and_the_next_run_records_it(tmp_path):
    with waiting_run(tmp_path) as process:
        process.children()[-1].kill()
    errors = process.communicate(timeout=120)[1]
    assert (process.returncode, "Dagster cannot record the run" in errors) == (2, True)
    assert len(Project(tmp_path / "home").counters()) == 5

    behaviour(tmp_path, "run", "traces.jsonl")
    with dg.DagsterInstance.from_config(str(tmp_path / "home" / "dagster")) as instance:
        assert len(instance.get_materialized_partitions(dg.AssetKey("counter_table"))) == 1


def test_a_command_that_records_nothing_ends_where_sigterm_is_ignored(tmp_path):
    command = ["sh", "-c", 'trap "" TERM; exec "$@"', "sh", *COMMAND, "run", "missing"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=30)
    assert (done.returncode, "missing" in done.stderr) == (2, True)
