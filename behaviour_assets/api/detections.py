"""The stored detections of a release."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from behaviour_assets.api.frames import with_times
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.reviews import stored_reviews
from behaviour_assets.api.stored_history import of_release
from behaviour_assets.api.stored_trace import retained
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.cells import Release
from behaviour_assets.model.counters import Behaviour
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.results import COUNTER_TABLE, DETECTION_MATCHES, DETECTIONS
from behaviour_assets.model.times import END_OF_TIME

LISTED_ROWS = 5000
ROW_COLUMNS = [
    *("trace_id", "span_id", "start", "counter", "key", "value"),
    *("mode", "reference", "reference_mean", "h", "class", "review"),
]


@dataclass(frozen=True)
class DetectionList:
    release: Release
    rows: pd.DataFrame
    """Newest first. `review` is `real-change`, `not-a-problem` or empty."""
    totals: pd.DataFrame
    """For each counter and key: the rows `stored`, and the distinct traces that `matched`. No cut or range applies."""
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


def list_detections(
    reader: Reader, release: Release, behaviour: Behaviour | None, cut: Cut, since: int = 0, until: int = END_OF_TIME
) -> DetectionList:
    snapshot, days, keys = reader.snapshot, reader.days_spanned([release]), ["counter", "key"]
    rows = _only(snapshot.frame(DETECTIONS, days=days, where=of_release(release) & retained(reader)), behaviour)
    matches = snapshot.frame(DETECTION_MATCHES, ["stream", "release", *keys, "matched"], days, of_release(release))
    totals = rows.groupby(keys, dropna=False).size().reset_index(name="stored")
    if reader.settings.retention_days:  # until its whole day goes, an expired row is hidden, and so is its match
        expired = snapshot.frame(DETECTIONS, days=days, where=of_release(release) & ~retained(reader))
        matches = pd.concat([matches, expired[keys].assign(matched=-1)])
    totals = totals.merge(matches.groupby(keys, dropna=False, as_index=False)["matched"].sum(), "left", on=keys)
    # A row outlives the match that it came from when late spans move its trace to another day.
    totals["matched"] = np.fmax(totals["matched"], totals["stored"]).astype("int64")

    rows = rows[(rows["start"] >= since) & (rows["start"] < until)]
    listed = rows.sort_values(["start", "trace_id", *keys], ascending=[False, False, True, True]).head(LISTED_ROWS)
    if cut:
        columns = ["trace_id", *cut.columns(COUNTER_TABLE.schema.names)]
        traces = snapshot.folder.read(
            COUNTER_TABLE, snapshot.files(COUNTER_TABLE, days), columns, np.unique(listed["trace_key"])
        )
        listed = listed[listed["trace_id"].isin(cut.apply(COUNTER_TABLE.frame(traces))["trace_id"])]
    listed = with_times(listed.assign(review=_judgements(reader, listed)), "start")
    return DetectionList(release, listed[ROW_COLUMNS].reset_index(drop=True), totals, len(rows) > LISTED_ROWS)


def _judgements(reader: Reader, rows: pd.DataFrame) -> pd.Series:
    reviews = stored_reviews(reader.snapshot, rows["trace_id"].unique().tolist())
    behaviours = map(Behaviour, rows["counter"].tolist(), (key or None for key in rows["key"].fillna("").tolist()))
    found = map(reviews.get, zip(rows["trace_id"].tolist(), behaviours, strict=True))
    return pd.Series([review and review.judgement for review in found], rows.index, "str")


def _only(rows: pd.DataFrame, behaviour: Behaviour | None) -> pd.DataFrame:
    if behaviour is None:
        return rows
    return rows[(rows["counter"] == behaviour.counter) & ((rows["key"] == behaviour.key) if behaviour.key else True)]
