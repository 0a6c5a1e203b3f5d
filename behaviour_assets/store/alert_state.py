"""Open incidents, the outbox and the delivery log: SQLite in the home, or the PostgreSQL of the `database` setting.

Channels are kept by name alone. Only the holder of the senders' lock writes, and readers need no lock.
"""

import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sql

from behaviour_assets.analysis.incidents import Change, Incident, RuleId
from behaviour_assets.model.cells import Release
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.times import DAY
from behaviour_assets.store.lock import database_lock, file_lock

SCHEMA_VERSION = 1
KEPT_FOR = 90 * DAY

_schema = sql.MetaData()
_SERIAL = sql.BigInteger().with_variant(sql.Integer, "sqlite")


def _columns(kind: Any, *names: str) -> list[sql.Column[Any]]:
    return [sql.Column(name, kind, nullable=False) for name in names]


_VERSION = sql.Table("behaviour_alert_schema", _schema, *_columns(sql.Integer, "version"))
_INCIDENTS = sql.Table(
    "behaviour_incidents",
    _schema,
    sql.Column("id", sql.Text, primary_key=True),
    *_columns(sql.Text, "store", "metric", "name"),
    *_columns(sql.JSON, "subject", "channels"),  # as JSON, since PostgreSQL's text refuses a NUL in a release's name
    *_columns(sql.BigInteger, "opened_at", "notified_at"),
)
_OUTBOX = sql.Table(
    "behaviour_outbox",
    _schema,
    sql.Column("number", _SERIAL, primary_key=True),
    *_columns(sql.Text, "store", "id", "incident", "name", "event", "channel", "message", "status"),
    *_columns(sql.JSON, "subject"),
    *_columns(sql.BigInteger, "created_at", "attempts", "due_at"),
    sql.Index("behaviour_outbox_by_status", "store", "status"),
)
_ATTEMPTS = sql.Table(
    "behaviour_delivery_attempts",
    _schema,
    sql.Column("message", _SERIAL, primary_key=True, autoincrement=False),
    sql.Column("attempt", sql.Integer, primary_key=True, autoincrement=False),
    *_columns(sql.BigInteger, "time"),
    sql.Column("error", sql.Text),
)


class Queued(NamedTuple):
    number: int
    id: str
    incident: str
    channel: str
    message: str
    attempts: int
    due_at: int


class AlertState:
    def __init__(self, home: Path, database: str | None, store: str) -> None:
        """`store` keeps apart the projects that share a database."""
        self._file, self._database = home / "state" / "alerts.sqlite", database
        self._store = store if database else ""
        self._engine = sql.create_engine(
            database or sql.URL.create("sqlite", database=str(self._file)),
            poolclass=sql.NullPool,
            connect_args={"connect_timeout": 10} if database else {"timeout": 30},
        )

    @contextmanager
    def sending(self, on_wait: Callable[[], None]) -> Iterator[Callable[[], None]]:
        """The senders' lock, which a kill frees. Gives a function that raises if it has since been lost."""
        if self._database:
            lock = database_lock(self._database, f"alerts of {self._store}", on_wait)
        else:
            lock = file_lock(self._file.with_suffix(".lock"), on_wait)
        with lock as confirm:
            if not self.exists():
                with self._transaction() as connection:
                    _schema.create_all(connection)
                    connection.execute(_VERSION.insert().values(version=SCHEMA_VERSION))
            yield confirm

    def exists(self) -> bool:
        if not self._database and not self._file.exists():
            return False
        with self._transaction() as connection:
            has_tables = sql.inspect(connection).has_table(_VERSION.name)
            version = connection.scalar(sql.select(sql.func.max(_VERSION.c.version))) if has_tables else None
        if version is not None and version > SCHEMA_VERSION:
            raise BehaviourError(
                f"the alert state has version {version}, and this program reads up to {SCHEMA_VERSION}: please upgrade"
            )
        return version is not None

    def incidents(self) -> dict[RuleId, dict[Release, Incident]]:
        """The open ones, by rule and subject."""
        found: dict[RuleId, dict[Release, Incident]] = {}
        for row in self._rows(_INCIDENTS.select().where(_INCIDENTS.c.store == self._store)):
            incident = Incident(row.id, row.opened_at, row.notified_at, tuple(row.channels))
            found.setdefault(RuleId(row.metric, row.name), {})[Release(*row.subject)] = incident
        return found

    def record(self, rule: RuleId, subject: Release, change: Change, message: str, now: int) -> None:
        """The incident changes and its messages are queued in one transaction, so neither can be without the other."""
        incident, same = change.incident, {"store": self._store, "name": rule.name, "subject": subject}
        with self._transaction() as connection:
            connection.execute(_INCIDENTS.delete().where(_INCIDENTS.c.id == incident.id))
            if not change.closes:
                connection.execute(_INCIDENTS.insert(), same | {"metric": rule.metric} | vars(incident))
            behind = sql.select(_OUTBOX.c.channel).where(self._is_pending, _OUTBOX.c.incident == incident.id)
            # A channel that comes back after a week should not get a week of reminders.
            skipped = set(connection.scalars(behind)) if change.event == "reminder" else set()
            same |= {"incident": incident.id, "event": change.event, "message": message, "status": "pending"}
            for channel in change.channels:
                if channel not in skipped:
                    fresh = {"id": f"msg_{uuid.uuid4().hex}", "created_at": now, "attempts": 0, "due_at": 0}
                    connection.execute(_OUTBOX.insert(), same | fresh | {"channel": channel})

    def pending(self) -> list[Queued]:
        """Oldest first."""
        query = sql.select(*_OUTBOX.c[Queued._fields]).where(self._is_pending).order_by(_OUTBOX.c.number)
        return [Queued(*row) for row in self._rows(query)]

    def record_attempt(self, queued: Queued, now: int, error: str | None, retry_at: int) -> None:
        attempt = queued.attempts + 1
        after = {"attempts": attempt, "due_at": retry_at, "status": "pending" if error else "delivered"}
        with self._transaction() as connection:
            connection.execute(_OUTBOX.update().where(_OUTBOX.c.number == queued.number).values(after))
            connection.execute(_ATTEMPTS.insert().values(message=queued.number, attempt=attempt, time=now, error=error))

    def expire(self, now: int, channels: Collection[str]) -> None:
        """Forgets old messages, except those that still wait for one of these channels."""
        is_done = ~self._is_pending | _OUTBOX.c.channel.not_in(channels)
        is_old = (_OUTBOX.c.store == self._store) & (_OUTBOX.c.created_at < now - KEPT_FOR) & is_done
        with self._transaction() as connection:
            old = sql.select(_OUTBOX.c.number).where(is_old)
            connection.execute(_ATTEMPTS.delete().where(_ATTEMPTS.c.message.in_(old)))
            connection.execute(_OUTBOX.delete().where(is_old))

    def log(self, limit: int) -> list[dict[str, Any]]:
        """The newest attempts, newest first. A message that has had none has one row, with attempt 0."""
        time = sql.func.coalesce(_ATTEMPTS.c.time, _OUTBOX.c.created_at)
        query = (
            sql.select(
                time.label("time"),
                *_OUTBOX.c["name", "subject", "event", "channel", "id", "incident"],
                sql.func.coalesce(_ATTEMPTS.c.attempt, 0).label("attempt"),
                _ATTEMPTS.c.error,
            )
            .outerjoin_from(_OUTBOX, _ATTEMPTS, _ATTEMPTS.c.message == _OUTBOX.c.number)
            .where(_OUTBOX.c.store == self._store)
            .order_by(time.desc(), _OUTBOX.c.number.desc(), _ATTEMPTS.c.attempt.desc())
        )
        return [row._asdict() for row in self._rows(query.limit(limit))]

    @property
    def _is_pending(self) -> sql.ColumnElement[bool]:
        return (_OUTBOX.c.store == self._store) & (_OUTBOX.c.status == "pending")

    def _rows(self, query: sql.Select[Any]) -> Sequence[sql.Row[Any]]:
        with self._transaction() as connection:
            return connection.execute(query).all()

    @contextmanager
    def _transaction(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sql.exc.DBAPIError as error:
            place = "the `database`" if self._database else self._file
            raise BehaviourError(f"cannot use the alert state in {place}: {str(error.orig).splitlines()[0]}") from None
