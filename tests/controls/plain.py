"""Writes rows as the plain tables that users bring, and takes them in."""

import csv
from datetime import UTC, datetime

from behaviour_assets import Project, Settings
from behaviour_assets.model.times import DAY, SECOND
from tests.traces import T0, Clock

AT = T0 + 10 * DAY + 12 * 3600 * SECOND


def spelled(time):
    """ISO 8601, to the nanosecond."""
    return f"{datetime.fromtimestamp(time // SECOND, UTC):%Y-%m-%dT%H:%M:%S}.{time % SECOND:09d}Z"


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        for row in rows:
            writer.writerow({k: spelled(v) if k in ("start", "end", "time") and v else v for k, v in row.items()})
    return path


def root(trace, start, seconds=1, **fields):
    """A trace of one span."""
    times = {"start": start, "end": start + int(seconds * SECOND)}
    return {"trace_id": trace, "span_id": "root", **times, "kind": "agent", "release": "1", **fields}


def project_with(folder, *tables, now=AT, **settings):
    project = Project(folder / "home", Settings(**settings), clock=Clock(now))
    take_in(project, *tables)
    return project


def take_in(project, *tables):
    folder = project.home.parent / "tables"
    paths = [write_table(folder / f"{len(list(folder.glob('*')))}.csv", rows) for rows in tables if rows]
    assert not project.run(*paths).rejects


def with_settings(project, **settings):
    """The same home and clock."""
    return Project(project.home, Settings(**settings), clock=project.clock)
