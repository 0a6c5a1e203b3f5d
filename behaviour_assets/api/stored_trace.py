"""Finds one trace by its id, with its detections."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.traces import trace_keys
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.trace_spans import Places
from behaviour_assets.model.cells import NO_RELEASE, Release
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.results import COUNTER_TABLE, DETECTIONS
from behaviour_assets.model.tables import Table
from behaviour_assets.model.times import DAY
from behaviour_assets.store.snapshot import matching


class NoSuchTraceError(BehaviourError):
    pass


@dataclass(frozen=True)
class StoredTrace:
    fields: dict[str, Any]
    """Its row of the counter table."""
    detections: list[dict[str, Any]]
    places: Places

    @property
    def id(self) -> str:
        return str(self.fields["trace_id"])

    @property
    def release(self) -> Release:
        return Release(self.fields["stream"], self.fields["release"] or NO_RELEASE)


def retained(reader: Reader) -> pc.Expression:
    """The detections that still show. Their files go later, a whole day at a time."""
    days = reader.settings.retention_days
    return pc.field("start") > (reader.now - days * DAY if days else -1)


def find_trace(reader: Reader, trace_id: str) -> StoredTrace:
    """Takes any spelling of the id that a file could have used."""
    from behaviour_assets.readers.values import ids

    snapshot, wanted = reader.snapshot, pc.fill_null(ids([trace_id]), "")
    places = Places.of(snapshot, trace_keys(wanted))

    def rows(table: Table) -> pa.Table:
        found = snapshot.folder.read(table, snapshot.files(table, set(places.day.tolist())), keys=places.key[:1])
        return matching(found, pc.field("trace_id") == wanted[0])

    if not (counted := rows(COUNTER_TABLE).to_pylist()):
        raise NoSuchTraceError(f"no trace {trace_id!r} is stored")
    return StoredTrace(counted[0], matching(rows(DETECTIONS), retained(reader)).to_pylist(), places)
