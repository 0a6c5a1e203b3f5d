"""The counted traces as the analysis sees them: an index of releases and days, and a way to load one day."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from behaviour_assets.analysis.arrays import Flags, Integers, integers
from behaviour_assets.analysis.caching import Recent
from behaviour_assets.analysis.samples import Sample
from behaviour_assets.model.cells import NO_RELEASE, Cell, Release
from behaviour_assets.model.times import DAY, END_OF_TIME


class Loader(Protocol):
    def __call__(self, cell: Cell, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """A cell's counter rows that may be sampled, in stretches of bounded size, the newest stretch first.

        Each stretch is ordered by start, then by trace id where that is among the columns.
        """


_SAMPLE_BYTES = 128 * 2**20


def bytes_held(rows: pa.Table) -> int:
    return int(rows.get_total_buffer_size()) + 200_000  # each column has its overhead


class History:
    def __init__(self, index: pd.DataFrame, load: Loader, sample_bytes: int = _SAMPLE_BYTES) -> None:
        """`index` holds rows of `release_index`. The latest samples are kept, up to `sample_bytes` of their rows."""
        self.load = load
        self._sizes: dict[Hashable, Integers] = {}
        self._samples = Recent[Sample](sample_bytes, lambda sample: bytes_held(sample.rows))
        self.index = index[(index["traces"] > 0) & (index["release"] != NO_RELEASE)].sort_values("first_start")
        self._code, releases = pd.MultiIndex.from_frame(self.index[["stream", "release"]]).factorize()
        self.releases = [Release(*pair) for pair in releases]
        """In the order in which they were first seen."""
        self._stream = self.index["stream"].to_numpy()
        self._first = self.index["first_start"].to_numpy(np.int64)
        self._last = self.index["last_start"].to_numpy(np.int64)
        self._settles = self.index["settles_at"].to_numpy(np.int64)
        self._traces = self.index["traces"].to_numpy(np.int64)

    def __contains__(self, release: Release) -> bool:
        return release in self._rows

    def days(self, release: Release, since: int = 0, until: int = END_OF_TIME) -> list[int]:
        """The days on which the release may have a trace that starts in the range, oldest first."""
        days: list[int] = (self._first[self._overlapping(release, since, until)] // DAY).tolist()
        return days

    def traces_at_most(self, release: Release, since: int = 0, until: int = END_OF_TIME) -> int:
        """An upper bound that needs no loading."""
        return int(self._traces[self._overlapping(release, since, until)].sum())

    def first_start(self, release: Release, since: int = 0, until: int = END_OF_TIME) -> int | None:
        """The release's earliest trace start in the range, settled or not."""
        rows = self._overlapping(release, since, until)
        if not len(rows):
            return None
        first = int(self._first[rows[0]])
        if first < since:
            first = min(int(starts.min(initial=END_OF_TIME, where=starts >= since)) for starts in self._starts(rows[0]))
        return first if first < until else None

    def last_start(self, release: Release, until: int = END_OF_TIME) -> int | None:
        """The release's latest trace start before a time, settled or not."""
        rows = self._overlapping(release, 0, until)
        if not len(rows):
            return None
        last = int(self._last[rows[-1]])
        if last >= until:
            last = max(int(starts.max(initial=0, where=starts < until)) for starts in self._starts(rows[-1]))
        return last

    def sizes(self, terms: Hashable) -> Integers:
        """For each of `releases`, at most how many traces it has on some terms, such as a cut."""
        if terms not in self._sizes:
            self._sizes[terms] = np.bincount(self._code, self._traces).astype(np.int64)
        return self._sizes[terms]

    def learn_size(self, terms: Hashable, release: Release, size: int) -> None:
        self.sizes(terms)[self._code[self._rows[release][0]]] = size

    def newest_first(
        self, stream: str | None, since: int, until: int, wanted: Flags | None = None
    ) -> Iterator[tuple[Release, int]]:
        """The releases first seen in the range, each with that time. `wanted` has a flag for each of `releases`."""
        overlaps = (self._last >= since) & (self._first < until) & (True if wanted is None else wanted[self._code])
        rows = np.flatnonzero(overlaps if stream is None else overlaps & (self._stream == stream))
        rows = rows[np.unique(self._code[rows], return_index=True)[1]]
        seen = self._first[rows]
        for place in np.flatnonzero(seen < since):
            seen[place] = self.first_start(self.releases[self._code[rows[place]]], since) or since
        for place in np.lexsort((self._name_rank[self._code[rows]], seen))[::-1]:
            if seen[place] < until:
                yield self.releases[self._code[rows[place]]], int(seen[place])

    def shared(self, identity: Hashable, sample: Sample) -> Sample:
        """One object for the same traces, so that later days and later stages reuse the work done on it."""
        return self._samples.get(identity, lambda: sample)

    def settled_by(self, release: Release, now: int) -> int:
        """The same for all times after the release's last trace has settled."""
        return min(now, int(self._settles[self._overlapping(release, 0, END_OF_TIME)].max(initial=0)))

    def start_ranges(self, release: Release) -> tuple[Integers, Integers]:
        """The first and last trace start of each of the release's days."""
        rows = self._overlapping(release, 0, END_OF_TIME)
        return self._first[rows], self._last[rows]

    @cached_property
    def _rows(self) -> dict[Release, Integers]:
        order = np.argsort(self._code, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(self._code[order])) + 1)
        return dict(zip(self.releases, groups, strict=False))

    @cached_property
    def _name_rank(self) -> Integers:
        """Orders releases that were first seen at the same instant, whatever order their files came in."""
        return np.argsort(sorted(range(len(self.releases)), key=self.releases.__getitem__))

    def _overlapping(self, release: Release, since: int, until: int) -> Integers:
        rows = self._rows.get(release, np.zeros(0, np.int64))
        return rows[(self._last[rows] >= since) & (self._first[rows] < until)]

    def _starts(self, row: int) -> Iterator[Integers]:
        cell = Cell(self.releases[self._code[row]], int(self._first[row]) // DAY)
        return (integers(stretch["start"], 0) for stretch in self.load(cell, ["start"]))
