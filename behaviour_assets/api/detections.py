"""The stored detections of a release."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from behaviour_assets.api.frames import with_times
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.stored_history import of_release
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.cells import Release
from behaviour_assets.model.counters import Behaviour
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.results import COUNTER_TABLE, DETECTION_MATCHES, DETECTIONS
from behaviour_assets.model.times import DAY

LISTED_ROWS = 5000
ROW_COLUMNS = [
    *("trace_id", "span_id", "start", "counter", "key", "value"),
    *("mode", "reference", "reference_mean", "h", "class", "review"),
]


@dataclass(frozen=True)
class DetectionList:
    release: Release
    rows: pd.DataFrame
    """Newest first."""
    totals: pd.DataFrame
    """For each counter and key: the rows `stored`, and the distinct traces that `matched`. The cut does not apply."""
    truncated: bool
    """True if more than 5,000 rows are stored, so that the list looked at the newest 5,000."""


class DetectionQueries(Workspace):
    def detections(
        self,
        release: str | None = None,
        *,
        stream: str | None = None,
        counter: str | None = None,
        cut: str | Cut | None = None,
    ) -> DetectionList:
        """`counter` is `ID` or `ID:KEY`; the fixed rules are `loop` and `limit_exit`."""
        reader, terms = Reader(self), Cut.parse(cut)
        behaviour = Behaviour.parse(counter) if counter else None
        return list_detections(reader, reader.judged_release(release, stream, terms), behaviour, terms)


def list_detections(reader: Reader, release: Release, behaviour: Behaviour | None, cut: Cut) -> DetectionList:
    snapshot, days, keys = reader.snapshot, reader.days_spanned([release]), ["counter", "key"]
    rows = _only(snapshot.frame(DETECTIONS, days=days, where=of_release(release)), behaviour)
    if reader.settings.retention_days:
        rows = rows[rows["start"] > reader.now - reader.settings.retention_days * DAY]
    matches = snapshot.frame(DETECTION_MATCHES, ["stream", "release", *keys, "matched"], days, of_release(release))
    totals = rows.groupby(keys, dropna=False).size().reset_index(name="stored")
    totals = totals.merge(matches.groupby(keys, dropna=False, as_index=False)["matched"].sum(), "left", on=keys)
    # A row outlives the match that it came from when late spans move its trace to another day.
    totals["matched"] = np.fmax(totals["matched"], totals["stored"]).astype("int64")

    listed = rows.sort_values(["start", "trace_id", *keys], ascending=[False, False, True, True]).head(LISTED_ROWS)
    if cut:
        columns = ["trace_id", *cut.columns(COUNTER_TABLE.schema.names)]
        traces = snapshot.folder.read(
            COUNTER_TABLE, snapshot.files(COUNTER_TABLE, days), columns, np.unique(listed["trace_key"])
        )
        listed = listed[listed["trace_id"].isin(cut.apply(COUNTER_TABLE.frame(traces))["trace_id"])]
    listed = with_times(listed.assign(review=None), "start")[ROW_COLUMNS].reset_index(drop=True)
    return DetectionList(release, listed, totals, len(rows) > LISTED_ROWS)


def _only(rows: pd.DataFrame, behaviour: Behaviour | None) -> pd.DataFrame:
    if behaviour is None:
        return rows
    return rows[(rows["counter"] == behaviour.counter) & ((rows["key"] == behaviour.key) if behaviour.key else True)]
