"""Times whole commands, and makes the workloads that they run on."""

import argparse
import os
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

HERE = Path(__file__).parent
BEHAVIOUR = Path(sys.executable).with_name("behaviour")


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """Peak resident memory of the process and its children together, sampled."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s" + (f", {self.megabytes:,.0f} MB" if self.megabytes else "")


def measure(*command: object, cwd: Path | None = None, statuses: Sequence[int] = (0,)) -> Cost:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("BEHAVIOUR_")}
    with tempfile.TemporaryFile() as errors:
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(
            list(map(str, command)), cwd=cwd, env=environment, stdout=subprocess.DEVNULL, stderr=errors
        )
        ended = os.pidfd_open(process.pid)
        while not select.select([ended], [], [], 0.1)[0]:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        seconds = time.perf_counter() - began
        os.close(ended)
        errors.seek(0)
        if process.wait() not in statuses:
            sys.exit(f"{command} failed:\n{errors.read().decode()[-2000:]}")
    return Cost(seconds, peak / 1e6)


def timed(job: Callable[[], object]) -> Cost:
    """A call in this process, whose memory says nothing of the call's."""
    began = time.perf_counter()
    job()
    return Cost(time.perf_counter() - began, 0)


def in_turn(rounds: int, contenders: dict[str, Callable[[], Cost]]) -> dict[str, Cost]:
    """Median time and greatest memory. The contenders take turns, so that a slow minute hits them all."""
    costs = [{name: contender() for name, contender in contenders.items()} for _ in range(rounds)]
    return {
        name: Cost(statistics.median(each[name].seconds for each in costs), max(each[name].megabytes for each in costs))
        for name in contenders
    }


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def workload(data: Path, **options: int) -> Path:
    """Generated once, and kept for as long as `data` is."""
    folder = data / "-".join(f"{name}{value}" for name, value in sorted(options.items()))
    if not folder.exists():
        flags = [f"--{name}={value}" for name, value in options.items()]
        measure(sys.executable, HERE / "workload.py", draft := fresh(data / "draft"), *flags)
        draft.rename(folder)
    return folder


@contextmanager
def arguments(description: str | None, parts: Sequence[str], *more: str) -> Iterator[argparse.Namespace]:
    """The usual options. `scratch` is a folder that is deleted afterwards."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--data", type=Path, help="keep the generated workloads here, and use them again")
    for name in more:
        parser.add_argument(name, required=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        options.data = (options.data or options.scratch / "data").absolute()
        options.data.mkdir(parents=True, exist_ok=True)
        yield options


def report(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
