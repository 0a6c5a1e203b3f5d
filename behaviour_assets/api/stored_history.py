"""Loads the counter table for the analysis, a bounded stretch at a time, and keeps the latest ones."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import in_order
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
_CACHE_BYTES = 512 * 2**20
_FILTERED_BY = ("stream", "release", "included", "experiment", "start")
_MAY_BE_SAMPLED = pc.field("included") & ~pc.field("experiment")


def of_release(release: Release) -> pc.Expression:
    return (pc.field("stream") == release.stream) & (pc.coalesce(pc.field("release"), pc.scalar("")) == release.name)


def default_view(settings: Settings, snapshot: Snapshot, now: int) -> View:
    rejected = frozenset(snapshot.manifest.rejected)
    return View(now, SENSITIVITIES[settings.sensitivity], settings.sample_cap, rejected=rejected)


class StoredHistory:
    def __init__(self, snapshot: Snapshot, left_out: Collection[str] = ()) -> None:
        """The columns that are `left_out` are not read, and come as nulls."""
        self.snapshot = snapshot
        self.stretches = _Loader(snapshot, left_out)

    @cached_property
    def index(self) -> pd.DataFrame:
        """All of `release_index`."""
        return self.snapshot.frame(RELEASE_INDEX)

    @cached_property
    def history(self) -> History:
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

    def __init__(self, snapshot: Snapshot, left_out: Collection[str]) -> None:
        self.snapshot = snapshot
        self._left_out = left_out
        self._columns = tuple(name for name in COUNTER_TABLE.schema.names if name not in left_out)
        self._cache: OrderedDict[Hashable, tuple[pa.Table, int]] = OrderedDict()
        self._cached_bytes = 0
        self._files: dict[tuple[str, tuple[str, ...]], pa.Table] = {}

    def __call__(self, cell: Cell, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        files = sorted(self.snapshot.files(COUNTER_TABLE, {cell.day}), key=lambda file: file.bounds["start"])
        names = self._columns if columns is None else tuple(dict.fromkeys([*_FILTERED_BY, *columns]))
        wanted = of_release(cell.release) & _MAY_BE_SAMPLED
        edges = [cell.day * DAY, *self._split_points(cell, files, wanted), cell.until]
        for since, until in reversed(list(pairwise(edges))):
            near = [file for file in files if file.bounds["start"][0] < until and file.bounds["start"][1] >= since]
            inside = wanted & (pc.field("start") >= since) & (pc.field("start") < until)
            rows = self._cached((cell, since, until, names), partial(self._sorted, near, inside, names))
            yield COUNTER_TABLE.arrow(rows) if columns is None and self._left_out else rows

    def _split_points(self, cell: Cell, files: list[DataFile], wanted: pc.Expression) -> list[int]:
        if sum(file.rows for file in files) <= _STRETCH_ROWS:
            return []

        def points() -> pa.Table:
            parts = (matching(self.snapshot.folder.read(COUNTER_TABLE, [file], _FILTERED_BY), wanted) for file in files)
            starts = np.sort(np.concatenate([np.asarray(part["start"]) for part in parts]))
            return pa.table({"start": np.unique(starts[_STRETCH_ROWS::_STRETCH_ROWS])})

        return list(self._cached(cell, points)["start"].to_pylist())

    def _sorted(self, files: list[DataFile], where: pc.Expression, columns: tuple[str, ...]) -> pa.Table:
        parts = [matching(self._file(file, columns), where) for file in files]
        rows = pa.concat_tables(parts) if parts else COUNTER_TABLE.schema.empty_table().select(columns)
        return in_order(rows, *(name for name in ("start", "trace_id") if name in columns))

    def _file(self, file: DataFile, columns: tuple[str, ...]) -> pa.Table:
        # A file may hold the day of many releases. Only the last few are kept, since the stretches are.
        if (file.path, columns) not in self._files:
            if sum(map(len, self._files.values())) > _STRETCH_ROWS:
                self._files.clear()
            self._files[file.path, columns] = self.snapshot.folder.read(COUNTER_TABLE, [file], columns)
        return self._files[file.path, columns]

    def _cached(self, key: Hashable, load: Callable[[], pa.Table]) -> pa.Table:
        if key not in self._cache:
            rows = load()
            self._cache[key] = rows, rows.get_total_buffer_size() + 100_000  # each column has its overhead
            self._cached_bytes += self._cache[key][1]
        self._cache.move_to_end(key)
        while self._cached_bytes > _CACHE_BYTES and len(self._cache) > 1:
            self._cached_bytes -= self._cache.popitem(last=False)[1][1]
        return self._cache[key][0]
