"""Times `behaviour run` beside the DuckDB and pandas baselines, then the commands that read. Needs 12 GB of disk."""

import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

from measure import BEHAVIOUR, HERE, Cost, arguments, fresh, in_turn, measure, report, workload

TAKE_IN = """
import sys
from behaviour_assets import Project
from behaviour_assets.api.pipeline import take_in_alone
from behaviour_assets.api.sources import list_files
take_in_alone(project := Project(sys.argv[1]), list_files(project, sys.argv[2:]))
"""


def run(options: Namespace, traces: Path) -> Cost:
    return measure(BEHAVIOUR, "--home", fresh(options.scratch / "home"), "run", traces, cwd=options.scratch)


def read_alone(options: Namespace, traces: Path) -> Cost:
    """Stops once the spans are checked and stored: no counting, no later stage and no Dagster."""
    return measure(sys.executable, "-c", TAKE_IN, fresh(options.scratch / "home"), traces, cwd=options.scratch)


def against_baselines(options: Namespace, name: str, traces: Path, *, pandas: bool) -> None:
    def baseline(python: str, script: str) -> Cost:
        return measure(python, HERE / script, traces, fresh(options.scratch / "baseline"))

    contenders = {"DuckDB": partial(baseline, options.duckdb_python, "duckdb_baseline.py")}
    if pandas:
        contenders["pandas"] = partial(baseline, sys.executable, "pandas_baseline.py")
    contenders |= {"reading alone": partial(read_alone, options, traces), "ours": partial(run, options, traces)}
    costs = in_turn(options.rounds, contenders)
    ours = costs.pop("ours")
    report(name, ours, *(f"{peer} {cost}: {cost.seconds / ours.seconds:.2f}x" for peer, cost in costs.items()))


def small(options: Namespace) -> None:
    for name, traces in {"10 traces": 10, "30,000 spans": 3000}.items():
        against_baselines(options, f"run, {name}", workload(options.data, traces=traces, files=8), pandas=True)


def million(options: Namespace) -> None:
    for files in (1, 8, 5000):
        traces = workload(options.data, traces=106_000, files=files)
        against_baselines(options, f"run, 1 million spans in {files:,} files", traces, pandas=True)
    traces = workload(options.data, traces=106_000, files=8, own_prompts=1)
    against_baselines(options, "run, 1 million spans in 8 files, no two prompts alike", traces, pandas=True)


def ten_million(options: Namespace) -> None:
    traces = workload(options.data, traces=1_060_000, files=80)
    against_baselines(options, "run, 10 million spans", traces, pandas=False)
    commands = ["--help", "verdict", "gate", "releases", "detections", "explain", "counters --json", "calibrate"]
    commands.append(f"run {traces}")
    timed = partial(measure, BEHAVIOUR, "--home", options.scratch / "home", cwd=options.scratch, statuses=(0, 1))
    for command, cost in in_turn(
        options.rounds, {text: partial(timed, *text.split(" ", 1)) for text in commands}
    ).items():
        report(command.replace(str(traces), "with nothing new") + ", on that store", cost)


def backfill(options: Namespace) -> None:
    traces, home = workload(options.data, traces=106_000, files=90, days=90, releases=30), options.scratch / "home"
    contenders = {
        "reading alone": partial(read_alone, options, traces),
        "run": partial(run, options, traces),
        "backfill": partial(measure, BEHAVIOUR, "--home", home, "backfill", cwd=options.scratch),
    }
    for name, cost in in_turn(options.rounds, contenders).items():
        report(f"90 days of 30 releases, 1 million spans: {name}", cost)


if __name__ == "__main__":
    PARTS = {"small": small, "million": million, "ten-million": ten_million, "backfill": backfill}
    with arguments(__doc__, list(PARTS), "--duckdb-python") as given:
        for part in given.only:
            PARTS[part](given)
