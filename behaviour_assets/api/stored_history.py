"""Loads the counter table for the analysis, a bounded stretch at a time, and keeps the latest ones."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.comparison import View
from behaviour_assets.analysis.history import History
from behaviour_assets.model.cells import Cell, Release
from behaviour_assets.model.counters import SENSITIVITIES
from behaviour_assets.model.results import COUNTER_TABLE, RELEASE_INDEX
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.times import DAY
from behaviour_assets.store.parquet import DataFile
from behaviour_assets.store.snapshot import Snapshot, matching

_STRETCH_ROWS = 100_000
_CACHE_BYTES = 256 * 2**20
_SMALL_FILE_ROWS = 20_000
_MAY_BE_SAMPLED = pc.field("included") & ~pc.field("experiment")


def of_release(release: Release) -> pc.Expression:
    return (pc.field("stream") == release.stream) & (pc.coalesce(pc.field("release"), pc.scalar("")) == release.name)


def default_view(settings: Settings, snapshot: Snapshot, now: int) -> View:
    rejected = frozenset(snapshot.manifest.rejected)
    return View(now, SENSITIVITIES[settings.sensitivity], settings.sample_cap, rejected=rejected)


class StoredHistory:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._cache: OrderedDict[Hashable, tuple[pa.Table, int]] = OrderedDict()
        self._cached_bytes = 0

    @cached_property
    def index(self) -> pd.DataFrame:
        """All of `release_index`."""
        return self.snapshot.frame(RELEASE_INDEX)

    @cached_property
    def history(self) -> History:
        return History(self.index, self.stretches)

    def days_spanned(self, releases: Iterable[Release]) -> set[int]:
        """Every day on which a trace of these releases was running, and so may once have been thought to start."""
        rows = self.index[pd.MultiIndex.from_frame(self.index[["stream", "release"]]).isin(set(releases))]
        spans = zip((rows["day_start"] // DAY).tolist(), (rows["last_end"] // DAY).tolist(), strict=True)
        return {day for first, last in spans for day in range(first, last + 1)}

    def stretches(self, cell: Cell) -> Iterator[pa.Table]:
        files = self.snapshot.files(COUNTER_TABLE, {cell.day})
        wanted = of_release(cell.release) & _MAY_BE_SAMPLED
        edges = [cell.day * DAY, *self._split_points(cell, files, wanted), cell.until]
        for since, until in reversed(list(pairwise(edges))):
            near = [file for file in files if file.bounds["start"][0] < until and file.bounds["start"][1] >= since]
            inside = wanted & (pc.field("start") >= since) & (pc.field("start") < until)
            yield self._cached((cell, since, until), partial(self._sorted, near, inside))

    def _split_points(self, cell: Cell, files: list[DataFile], wanted: pc.Expression) -> list[int]:
        if sum(file.rows for file in files) <= _STRETCH_ROWS:
            return []

        def points() -> pa.Table:
            columns = ["stream", "release", "included", "experiment", "start"]
            parts = (matching(self.snapshot.folder.read(COUNTER_TABLE, [file], columns), wanted) for file in files)
            starts = np.sort(np.concatenate([np.asarray(part["start"]) for part in parts]))
            return pa.table({"start": np.unique(starts[_STRETCH_ROWS::_STRETCH_ROWS])})

        return list(self._cached(cell, points)["start"].to_pylist())

    def _sorted(self, files: list[DataFile], where: pc.Expression) -> pa.Table:
        rows = pa.concat_tables(
            [COUNTER_TABLE.schema.empty_table(), *(matching(self._file(file), where) for file in files)]
        )
        order = pc.sort_indices(
            rows.select(["start", "trace_id"]).combine_chunks(), [("start", "ascending"), ("trace_id", "ascending")]
        )
        return rows.take(order)

    def _file(self, file: DataFile) -> pa.Table:
        def read() -> pa.Table:
            return self.snapshot.folder.read(COUNTER_TABLE, [file])

        # A small file often holds the day of many releases.
        return self._cached(file.path, read) if file.rows <= _SMALL_FILE_ROWS else read()

    def _cached(self, key: Hashable, load: Callable[[], pa.Table]) -> pa.Table:
        if key not in self._cache:
            rows = load()
            self._cache[key] = rows, rows.get_total_buffer_size() + 100_000  # each column has its overhead
            self._cached_bytes += self._cache[key][1]
        self._cache.move_to_end(key)
        while self._cached_bytes > _CACHE_BYTES and len(self._cache) > 1:
            self._cached_bytes -= self._cache.popitem(last=False)[1][1]
        return self._cache[key][0]
