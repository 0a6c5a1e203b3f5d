"""Loads the counter table for the analysis, a bounded stretch at a time, and keeps the latest ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import flags, in_order, integers
from behaviour_assets.analysis.caching import Recent
from behaviour_assets.analysis.comparison import View
from behaviour_assets.analysis.history import History, bytes_held
from behaviour_assets.analysis.rows import Rows
from behaviour_assets.model.cells import Cell, Release
from behaviour_assets.model.counters import SENSITIVITIES
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.results import COUNTER_TABLE, RELEASE_INDEX
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.times import DAY, END_OF_TIME
from behaviour_assets.store.parquet import DataFile
from behaviour_assets.store.snapshot import Snapshot
from behaviour_assets.store.writer import Writer

_STRETCH_ROWS = 100_000
_STRETCH_BYTES = 512 * 2**20
_SAMPLE_BYTES_OF_A_WRITER = 768 * 2**20
"""Stages come back to the same samples. Those overlap, and are slices of the stretches, so they add far less."""
_FILTERED_BY = ("stream", "release", "included", "experiment", "start")
_NOT_COMPARED = (
    *("tool_spans", "error_span", "tool_error_span", "retry_span", "longest_run_span", "loop_span"),
    *("unpriced_models", "exit_status", "priced_cost"),
)
"""These come as nulls. No comparison reads them, and they would be a third of the time that a sample takes to load."""
_COMPARED = tuple(name for name in COUNTER_TABLE.schema.names if name not in _NOT_COMPARED)


def of_release(release: Release) -> pc.Expression:
    return (pc.field("stream") == release.stream) & (pc.coalesce(pc.field("release"), pc.scalar("")) == release.name)


def default_view(settings: Settings, snapshot: Snapshot, now: int) -> View:
    rejected = frozenset(snapshot.manifest.rejected)
    return View(now, SENSITIVITIES[settings.sensitivity], settings.sample_cap, rejected=rejected)


class StoredHistory:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.stretches = _Loader(snapshot)

    @cached_property
    def index(self) -> pd.DataFrame:
        """All of `release_index`."""
        return self.snapshot.frame(RELEASE_INDEX)

    @cached_property
    def history(self) -> History:
        if isinstance(self.snapshot, Writer):
            return History(self.index, self.stretches, _SAMPLE_BYTES_OF_A_WRITER)
        return History(self.index, self.stretches)

    def days_spanned(self, releases: Iterable[Release]) -> set[int]:
        """Every day on which a trace of these releases was running, and so may once have been thought to start."""
        spans = (span for release in set(releases) for span in self._day_spans.get(release, ()))
        return {day for first, last in spans for day in range(first, last + 1)}

    @cached_property
    def _day_spans(self) -> dict[Release, list[tuple[int, int]]]:
        spans = defaultdict(list)
        columns = (self.index[name].tolist() for name in ("stream", "release", "day_start", "last_end"))
        for stream, name, start, end in zip(*columns, strict=True):
            spans[Release(stream, name)].append((start // DAY, end // DAY))
        return spans


class _Loader:
    """An `analysis.history.Loader`. It knows nothing of its owner, so that its tables are freed as soon as that is."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._stretches = Recent[pa.Table](_STRETCH_BYTES, bytes_held)
        # A file may hold the day of many releases. Only the last few are kept, since the stretches are.
        self._files = Recent[Rows](_STRETCH_ROWS, lambda rows: len(rows.table))

    def __call__(self, cell: Cell, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        files = sorted(self.snapshot.files(COUNTER_TABLE, {cell.day}), key=lambda file: file.bounds["start"])
        edges = [cell.day * DAY, *self._split_points(cell, files), cell.until]
        for since, until in reversed(list(pairwise(edges))):
            key = (cell.release, since, until)
            if columns is None or key in self._stretches:
                yield self._stretches.get(key, partial(self._whole, files, *key))
            else:
                names = tuple(dict.fromkeys([*_FILTERED_BY, *columns]))
                yield self._stretches.get((*key, names), partial(self._sorted, files, *key, names))

    def _split_points(self, cell: Cell, files: list[DataFile]) -> list[int]:
        if sum(file.rows for file in files) <= _STRETCH_ROWS:
            return []

        def points() -> pa.Table:
            parts = (self._part(file, cell.release, 0, END_OF_TIME, _FILTERED_BY) for file in files)
            starts = np.sort(np.concatenate([np.asarray(part["start"]) for part in parts]))
            return pa.table({"start": np.unique(starts[_STRETCH_ROWS::_STRETCH_ROWS])})

        return list(self._stretches.get(cell, points)["start"].to_pylist())

    def _whole(self, files: list[DataFile], release: Release, since: int, until: int) -> pa.Table:
        return COUNTER_TABLE.arrow(self._sorted(files, release, since, until, _COMPARED))

    def _sorted(
        self, files: list[DataFile], release: Release, since: int, until: int, columns: tuple[str, ...]
    ) -> pa.Table:
        near = (file for file in files if file.bounds["start"][0] < until and file.bounds["start"][1] >= since)
        parts = [self._part(file, release, since, until, columns) for file in near]
        rows = pa.concat_tables(parts) if parts else COUNTER_TABLE.schema.empty_table().select(columns)
        if (np.diff(integers(rows["start"], 0)) > 0).all():
            return rows
        return in_order(rows, *(name for name in ("start", "trace_id") if name in columns))

    def _part(self, file: DataFile, release: Release, since: int, until: int, columns: tuple[str, ...]) -> pa.Table:
        read = partial(self.snapshot.folder.read, COUNTER_TABLE, [file], columns)
        rows = self._files.get((file.path, columns), lambda: Rows(read()))
        table, start = rows.table, integers(rows.table["start"], 0)
        keep = rows.select(Cut(), release) & flags(table["included"]) & ~flags(table["experiment"])
        keep &= (start >= since) & (start < until)
        return table if keep.all() else table.take(np.flatnonzero(keep))
