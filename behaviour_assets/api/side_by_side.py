"""Work on large arrays, spread over threads. NumPy and Arrow free the interpreter, and threads share what is loaded."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

from behaviour_assets.api.workers import worker_count

Result = TypeVar("Result")

_WORTH_A_THREAD = 10_000
"""With fewer rows, threads only take turns at the interpreter."""


def side_by_side(jobs: Iterable[tuple[int, Callable[[], Result]]]) -> list[Result]:
    """Results in order. Each job comes with its number of rows, and is drawn in this thread, shortly before it runs."""
    results: list[Future[Result]] = []
    running: set[Future[Result]] = set()
    with ThreadPoolExecutor(threads := worker_count()) as pool:
        for rows, job in jobs:
            if rows < _WORTH_A_THREAD:
                results.append(future := Future[Result]())
                future.set_result(job())
                continue
            results.append(future := pool.submit(job))
            running.add(future)
            if len(running) > threads:
                running = wait(running, return_when=FIRST_COMPLETED).not_done
    return [future.result() for future in results]
