"""Makes Dagster's SQLite storage quick, through SQLAlchemy's events.

For each event that it stores, Dagster makes new engines. Each opens its database, reads the schema, compiles its
statements, syncs and closes. That is most of an event's cost, and none of it needs doing twice.
"""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

from sqlalchemy import Connection, Dialect, Engine, event


class _Reusable(sqlite3.Connection):
    """Closing it ends all that it had begun, and puts it among the idle ones."""

    def __init__(self, path: str, idle: "list[_Reusable]", **options: Any) -> None:
        options["check_same_thread"] = False
        super().__init__(path, **options)
        self._idle = idle
        self._cursors = WeakSet[sqlite3.Cursor]()
        # Dagster turns the write-ahead log on too, but only after it has made its tables, with a sync for each.
        self.execute("PRAGMA journal_mode=WAL").close()
        self.execute("PRAGMA synchronous=NORMAL")  # with that log, this is safe against corruption

    def cursor(self, *arguments: Any) -> Any:
        self._cursors.add(cursor := super().cursor(*arguments))
        return cursor

    def close(self) -> None:
        for cursor in self._cursors:
            cursor.close()
        self.rollback()
        self._idle.append(self)


@contextmanager
def quick_sqlite(folder: Path) -> Iterator[None]:
    """For the databases in this folder alone."""
    idle: dict[str, list[_Reusable]] = defaultdict(list)
    dialects: dict[str, Dialect] = {}
    statements: dict[Any, Any] = {}

    def is_ours(dialect: Dialect, path: object) -> bool:
        return dialect.name == "sqlite" and str(path).startswith(f"{folder}{os.sep}")

    def connect(dialect: Dialect, _record: object, arguments: list[Any], options: dict[str, Any]) -> _Reusable | None:
        if not arguments or not is_ours(dialect, path := arguments[0]):
            return None
        return idle[path].pop() if idle[path] else _Reusable(path, idle[path], **options)

    def share_statements(connection: Connection) -> None:
        if is_ours(connection.dialect, connection.engine.url.database):
            # A compiled statement is found again only under the dialect that compiled it.
            connection.dialect = dialects.setdefault(connection.dialect.name, connection.dialect)
            connection.execution_options(compiled_cache=statements)

    listeners: dict[str, Callable[..., Any]] = {"do_connect": connect, "engine_connect": share_statements}
    for name, listener in listeners.items():
        event.listen(Engine, name, listener)
    try:
        yield
    finally:
        for name, listener in listeners.items():
            event.remove(Engine, name, listener)
        for connection in (connection for connections in idle.values() for connection in connections):
            sqlite3.Connection.close(connection)
