"""What a stage has at hand while it runs: the writer, the settings, the time, worker processes and a progress bar."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from typing import TypeVar

from behaviour_assets.api.stored_history import StoredHistory
from behaviour_assets.api.workers import start_workers, worker_count
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.settings import Settings
from behaviour_assets.store.snapshot import Snapshot
from behaviour_assets.store.writer import Writer

Task = TypeVar("Task")
Result = TypeVar("Result")

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and how much there is."""


def no_progress(_what: str, _done: int, _total: int) -> None:
    pass


class Basis:
    """What it takes to compute cells, short of writing them."""

    def __init__(self, settings: Settings, snapshot: Snapshot, now: int) -> None:
        self.settings = settings
        self.now = now
        self.stored = StoredHistory(snapshot)

    def __reduce__(self) -> tuple[type["Basis"], tuple[Settings, Snapshot, int]]:
        """A worker gets the tables as they stand, and none of what has been loaded."""
        return Basis, (self.settings, self.stored.snapshot.copy(), self.now)


class Work(Basis):
    def __init__(self, workspace: Workspace, writer: Writer, progress: Progress, exits: ExitStack) -> None:
        super().__init__(workspace.settings, writer, workspace.clock())
        self.workspace = workspace
        self.writer = writer
        self.progress = progress
        self._exits = exits
        self._pool: Executor | None = None

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """Results in the order of the tasks. Several tasks are spread over worker processes, and drawn as needed."""
        rest = iter(tasks)
        first = list(islice(rest, 2))
        if len(first) < 2 or worker_count() < 2:
            yield from map(function, chain(first, rest))
            return
        running: deque[Future[Result]] = deque()
        for task in chain(first, rest):
            running.append(self._workers().submit(function, task))
            if len(running) > 4 * worker_count():
                yield running.popleft().result()
        yield from (future.result() for future in running)

    def dismiss_workers(self) -> None:
        """Frees their memory. They are started again if they are needed."""
        self._exits.close()
        self._pool = None

    def _workers(self) -> Executor:
        if self._pool is None:
            self._pool = start_workers(self._exits)
        return self._pool


@contextmanager
def working(workspace: Workspace, progress: Progress = no_progress) -> Iterator[Work]:
    """Holds the store's lock. The time is read once, after the lock is won."""
    try:
        with workspace.store.writing(lambda: progress("Waiting for another run", 0, 1)) as writer, ExitStack() as exits:
            yield Work(workspace, writer, progress, exits)
    except OSError as error:
        raise BehaviourError(
            f"cannot write to {workspace.store.folder.url}: {error}. What was stored is whole; mend that and rerun"
        ) from error
