import sqlite3
from contextlib import closing

import sqlalchemy as sql

from behaviour_assets.orchestration.sqlite import quick_sqlite


def connect(path):
    return sql.create_engine(f"sqlite:///{path}", poolclass=sql.NullPool).connect()


def test_a_reused_connection_keeps_nothing_of_its_last_use(tmp_path):
    path = tmp_path / "runs.db"
    with quick_sqlite(tmp_path):
        with connect(path) as first:
            first.execute(sql.text("CREATE TABLE runs AS VALUES (1), (2), (3)"))
            first.commit()
            half_read = first.execute(sql.text("SELECT * FROM runs"))
            assert half_read.fetchone() == (1,)
            first.execute(sql.text("INSERT INTO runs VALUES (100)"))
            used = first.connection.dbapi_connection
        with closing(sqlite3.connect(path)) as daemon, daemon:
            daemon.execute("INSERT INTO runs VALUES (4)")
        with connect(path) as second, connect(path) as nested:
            assert second.connection.dbapi_connection is used is not nested.connection.dbapi_connection
            assert second.scalar(sql.text("SELECT sum(column1) FROM runs")) == 10
    assert [file.name for file in tmp_path.iterdir()] == ["runs.db"]


def test_other_databases_are_left_alone(tmp_path):
    with quick_sqlite(tmp_path / "dagster"), connect(tmp_path / "dagster-of-theirs.db") as theirs:
        assert theirs.scalar(sql.text("PRAGMA journal_mode")) == "delete"
