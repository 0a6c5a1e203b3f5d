"""One writer at a time. Both locks are freed when their holder dies, however that happens.

Each calls `on_wait` before it waits, and gives a function that raises if the lock has since been lost.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash
from filelock import FileLock, Timeout

from behaviour_assets.model.errors import BehaviourError


def refuse_to_wait() -> None:
    """An `on_wait` for work that can be left undone."""
    raise BlockingIOError


@contextmanager
def file_lock(path: Path, on_wait: Callable[[], None]) -> Iterator[Callable[[], None]]:
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        yield lambda: None
    finally:
        lock.release()


@contextmanager
def database_lock(url: str, name: str, on_wait: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """A PostgreSQL advisory lock, which lasts as long as its connection."""
    import sqlalchemy as sql

    key = xxhash.xxh3_64_intdigest(name.encode()) >> 1
    engine = sql.create_engine(
        url, poolclass=sql.NullPool, isolation_level="AUTOCOMMIT", connect_args={"connect_timeout": 10}
    )

    def ask(query: str) -> object:
        return connection.scalar(sql.text(query), {"key": key})

    def confirm() -> None:
        ask("SELECT 1")

    try:
        with engine.connect() as connection:
            if not ask("SELECT pg_try_advisory_lock(:key)"):
                on_wait()
                ask("SELECT pg_advisory_lock(:key)")
            yield confirm
    except sql.exc.OperationalError as error:
        raise BehaviourError(f"cannot use the `database`: {str(error.orig).strip().splitlines()[0]}") from None
