"""Times what a deployment does all day: small additions to a large store, many releases, and sensor ticks."""

import json
import random
import shutil
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from functools import partial
from pathlib import Path

from measure import BEHAVIOUR, arguments, fresh, in_turn, measure, report, workload
from workload import FIRST_START, SECOND, line, trace

DAY = 86_400 * SECOND
# In a process of its own, so that the bytes of Python's imports can be told from those of the store.
# Its clock lies after the longest workload, since traces from the future would never settle.
ADD = f"""
import json, sys, time, psutil, pandera.pandas, behaviour_assets.readers.files
from behaviour_assets import Project
project, process = Project(sys.argv[1], clock=lambda: {FIRST_START + 400 * DAY}), psutil.Process()
began, before = time.perf_counter(), process.io_counters().read_chars
project.run(sys.argv[2])
print(json.dumps([time.perf_counter() - began, process.io_counters().read_chars - before]))
"""


def write_traces(path: Path, count: int, start: int, release: str, seed: int) -> Path:
    rng = random.Random(seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line(release, trace(rng, n, start + n * SECOND, faulty=False)) for n in range(count)))
    return path


def additions(options: Namespace) -> None:
    """The store grows in two ways: by more history at the same traffic, and by more traffic over the same days."""
    stores = {
        "1 million spans": {"traces": 106_000, "files": 8},
        "10 million, ten times the history": {"traces": 1_060_000, "files": 80, "days": 200, "releases": 40},
        "10 million, ten times the traffic": {"traces": 1_060_000, "files": 80},
    }
    home = options.scratch / "home"

    def add(path: Path) -> list[float]:
        return json.loads(subprocess.check_output([sys.executable, "-c", ADD, home, path], cwd=options.scratch))

    for name, shape in stores.items():
        fresh(home)
        add(workload(options.data, **shape))
        release, start = f"2.{shape.get('releases', 4) + 7}.0", FIRST_START + (shape.get("days", 20) - 1) * DAY
        paths = (
            write_traces(options.scratch / f"{n}.jsonl", 1070, start, release, 100 + n) for n in range(options.rounds)
        )
        seconds, read = (statistics.median(column) for column in zip(*map(add, paths), strict=True))
        report(f"10,000 spans more on {name}", f"{seconds:.2f} s", f"{read / 1e6:.1f} MB read")


def releases(options: Namespace) -> None:
    traces, home = workload(options.data, traces=106_000, files=100, days=100, releases=2000), options.scratch / "home"
    timed = partial(measure, BEHAVIOUR, "--home", home, cwd=options.scratch)
    fresh(home)
    report("2,000 releases in 100 days: first run", timed("run", traces))
    for name, cost in in_turn(options.rounds, {name: partial(timed, name) for name in ("verdict", "releases")}).items():
        report(f"2,000 releases: {name}", cost)
    report("2,000 releases: run with nothing new", timed("run", traces))
    more = write_traces(options.scratch / "more.jsonl", 50, FIRST_START + 100 * DAY, "3.0.0", 5)
    report("2,000 releases: run with one more", timed("run", more))


def ticks(options: Namespace) -> None:
    import dagster as dg

    from behaviour_assets import Project, Settings
    from behaviour_assets.orchestration.instance import instance_home, record_run
    from behaviour_assets.orchestration.partitions import Grid
    from behaviour_assets.orchestration.refresh import refresh_job
    from behaviour_assets.orchestration.sensors import refresh_sensor

    traces = options.scratch / "flat"
    for number in range(100_000):
        write_traces(traces / f"{number}.jsonl", 1, FIRST_START + number * SECOND, "1.0", number)
    project = Project(fresh(options.scratch / "home"), Settings(sources=[str(traces)]))
    project.run()
    record_run(project, ())
    grid, seconds = Grid(project), []
    with dg.DagsterInstance.from_config(str(instance_home(project))) as instance:
        for _ in range(options.rounds):
            began = time.perf_counter()
            skipped = refresh_sensor(grid, refresh_job(grid))(dg.build_sensor_context(instance=instance))
            seconds.append(time.perf_counter() - began)
    report("A sensor tick over 100,000 known files", f"{statistics.median(seconds):.2f} s", skipped.skip_message)
    report(
        "run over them, with nothing new",
        measure(BEHAVIOUR, "--home", project.home, "run", traces, cwd=options.scratch),
    )
    shutil.rmtree(traces)


def minutes(options: Namespace) -> None:
    """A file a minute and 20 deploys a day, on a clock of its own."""
    from behaviour_assets import Project, Settings

    now, seconds = FIRST_START, []
    project = Project(fresh(options.scratch / "home"), Settings(), clock=lambda: now)
    for minute in range(300):
        path = write_traces(options.scratch / "minutes" / f"{minute}.jsonl", 20, now, f"1.{minute // 72}", minute)
        now, began = now + 60 * SECOND, time.perf_counter()
        project.run(path)
        seconds.append(time.perf_counter() - began)
    early, late = statistics.median(seconds[20:70]), statistics.median(seconds[-50:])
    report("A file a minute, through the API", f"files 21-70: {early:.2f} s each", f"files 251-300: {late:.2f} s each")


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (additions, releases, ticks, minutes)}
    with arguments(__doc__, list(PARTS)) as given:
        for name in given.only:
            PARTS[name](given)
