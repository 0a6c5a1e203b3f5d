"""Finds all stored spans of given traces, wherever and whenever they arrived, in groups of bounded size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from behaviour_assets.analysis.arrays import Integers, distinct, integers, run_starts
from behaviour_assets.analysis.spans import LABELS
from behaviour_assets.model.inputs import SPANS
from behaviour_assets.store.parquet import DataFile, Folder
from behaviour_assets.store.snapshot import Snapshot
from behaviour_assets.store.tables import STORED_SPANS, TRACE_PLACES

GROUP_SPANS = 450_000
TRACES_PER_ROUND = 500_000
"""How many are looked up at once."""


class TraceGroup(NamedTuple):
    """Whole traces that fit in memory together."""

    keys: Integers
    """Sorted."""
    files: list[DataFile]
    days: set[int]
    """Every day on which one of their spans starts."""
    spans: int

    def load(self, folder: Folder) -> pa.Table:
        return folder.read(STORED_SPANS, self.files, [*SPANS.schema.names, "batch", "reading"], self.keys, LABELS)


class Places(NamedTuple):
    """Rows of `trace_places`, ordered by trace and batch."""

    key: Integers
    batch: Integers
    day: Integers
    spans: Integers

    @classmethod
    def of(cls, snapshot: Snapshot, keys: Integers) -> "Places":
        rows = snapshot.folder.read(TRACE_PLACES, snapshot.files(TRACE_PLACES), keys=distinct(keys))
        unordered = cls(*(integers(column, 0) for column in rows.columns))
        return unordered.at(np.lexsort((unordered.batch, unordered.key)))

    def at(self, rows: np.ndarray) -> "Places":
        return Places(*(column[rows] for column in self))

    def last_batch(self) -> Integers:
        """For each row, the last batch that holds a span of its trace."""
        starts = run_starts(self.key)
        return np.asarray(self.batch[np.roll(starts, -1)][np.cumsum(starts) - 1])

    def groups(self, snapshot: Snapshot) -> Iterator[TraceGroup]:
        """Traces that arrived together stay together, so that a group reads few files."""
        last_batch = self.last_batch()
        order = np.argsort(last_batch, kind="stable")
        places, last_batch = self.at(order), last_batch[order]
        spans_before = np.cumsum(places.spans) - places.spans
        batch_edges = np.append(np.flatnonzero(run_starts(last_batch)), len(order))
        trace_edges = np.append(np.flatnonzero(run_starts(places.key)), len(order))
        first = 0
        while first < len(order):
            enough, full = spans_before.searchsorted(spans_before[first] + [GROUP_SPANS // 3, GROUP_SPANS], "right")
            # A batch is cut only where it must be, since each of its parts reads all of it.
            stop = min(batch_edges[batch_edges.searchsorted(enough)], trace_edges[trace_edges.searchsorted(full)])
            yield places.at(np.arange(first, stop))._group(snapshot)
            first = stop

    def _group(self, snapshot: Snapshot) -> TraceGroup:
        batches = {day: distinct(self.batch[self.day == day]) for day in distinct(self.day).tolist()}
        files = [file for file in snapshot.files(STORED_SPANS, batches) if file.may_hold("batch", batches[file.day])]
        return TraceGroup(distinct(self.key), files, set(batches), int(self.spans.sum()))
