"""Worker processes. Nothing heavy is imported here, so that they can be prepared while a command is still starting."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from itertools import accumulate, chain
from multiprocessing import current_process, get_all_start_methods
from multiprocessing.connection import Connection, wait
from pathlib import Path
from threading import Thread
from typing import cast

WORTH_A_WORKER = 24 * 2**20
BYTES_PER_FILE = 2**14  # what opening a file costs, in bytes of reading
MOST_WORKERS = 4  # each holds a few hundred megabytes
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONSAFEPATH": "1",
    # It tidies up after a killed run, and need not say so.
    "PYTHONWARNINGS": f"{os.getenv('PYTHONWARNINGS', '')},ignore:resource_tracker",
    # A worker needs the same memory for each task. Handing it back to the system in between costs a tenth of its time.
    "MIMALLOC_PURGE_DELAY": "-1",
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
}
_start_method = "loky"
"""Fresh interpreters, since Delta panics after a fork. Unlike `spawn`, loky does not run the user's script again."""


def worker_count() -> int:
    if current_process().daemon:  # as in a Celery worker, which may have no children
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_WORKERS)


def prepare_workers(paths: Sequence[str]) -> None:
    """For large local input, starts one process that does the workers' imports now, and forks them when asked.

    Only for the command line, since each such worker imports `__main__` again.
    """
    # Should this fail, workers start as they do without it.
    with suppress(OSError):
        if worker_count() > 1 and "forkserver" in get_all_start_methods() and _are_large(paths):
            _start_fork_server()


def _are_large(paths: Sequence[str]) -> bool:
    files = (file for path in map(Path, paths) for file in chain([path], path.rglob("*")))
    return any(size > 2 * WORTH_A_WORKER for size in accumulate(file.stat().st_size + BYTES_PER_FILE for file in files))


def _start_fork_server() -> None:
    from multiprocessing import forkserver

    global _start_method
    own = dict(os.environ)
    os.environ.update(_ENVIRONMENT)
    try:
        forkserver.set_forkserver_preload(["behaviour_assets.api.worker_imports"])
        forkserver.ensure_running()
        _start_method = "forkserver"
    finally:
        os.environ.clear()
        os.environ.update(own)


def start_workers(exits: ExitStack) -> Executor:
    from loky import ProcessPoolExecutor
    from loky.backend import get_context

    context = get_context(_start_method)
    far_end, near_end = context.Pipe(duplex=False)
    exits.enter_context(far_end), exits.enter_context(near_end)
    pool = ProcessPoolExecutor(
        worker_count(), context=context, env=_ENVIRONMENT, initializer=end_with, initargs=(far_end,)
    )
    exits.callback(pool.shutdown, kill_workers=True)
    return cast(Executor, pool)


def end_with(pipe: Connection | int) -> None:
    """The parent never writes to the pipe, so it wakes its reader only when that is gone, however it came about."""

    def watch() -> None:
        wait([pipe])
        os._exit(1)

    Thread(target=watch, daemon=True).start()
