"""Two samples as one, sorted into cells of like traces, with each counter's values on them."""

import weakref
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from behaviour_assets.analysis.arrays import NONE, Flags, Integers, Numbers, encode, integers
from behaviour_assets.analysis.caching import kept
from behaviour_assets.analysis.findings.groups import crossed, dense, members, share, sum_by
from behaviour_assets.analysis.findings.segments import COLUMNS, LEAST_SEGMENT, divide
from behaviour_assets.analysis.findings.threads import Threads
from behaviour_assets.analysis.samples import Compact, Sample, behaviours_of, missing_in
from behaviour_assets.model.counters import COUNTERS, Behaviour
from behaviour_assets.model.settings.findings import FindingOptions
from behaviour_assets.model.times import END_OF_TIME, HOUR

_MOST_TOOLS = 40
_LEAST_MATCHED = 0.1
_LEAST_LABELLED = 40


class Traffic:
    """The reference's traces, then the release's. A cell holds those of one profile, side and hour."""

    def __init__(self, reference: Sample, release: Sample, options: FindingOptions) -> None:
        self.reference, self.release = reference, release
        columns = [*COLUMNS, "start", "thread_id", "trace_id"]
        self.rows = pa.concat_tables([reference.rows.select(columns), release.rows.select(columns)])
        self.in_release = np.arange(len(self.rows)) >= len(reference)
        self.start = integers(self.rows["start"], 0)
        hour = self.start // HOUR
        period = 2 * dense(hour - hour.min()) + self.in_release
        self.profile, self.segments = divide(self.rows, self.in_release, period, options)

        self.cell = crossed(self.profile, period)
        self.cell_trace = members(self.cell)
        """One trace of each cell."""
        self.cell_size = np.bincount(self.cell).astype(float)
        self.cell_hour: Integers = hour[self.cell_trace]
        self.cell_profile: Integers = self.profile[self.cell_trace]
        self.cell_in_release: Flags = self.in_release[self.cell_trace]
        self.segment_sizes = [
            self.cell_size * segment.traces[self.cell_trace]
            if segment.is_traffic
            else sum_by(self.cell, segment.traces)
            for segment in self.segments
        ]
        """How many traces of each cell are in the segment."""
        self.segment_cells = [np.flatnonzero(sizes) for sizes in self.segment_sizes]
        self._readings: dict[tuple[Behaviour, int], Reading] = {}
        self._threads: dict[tuple[int, bytes, bytes], Threads] = {}

    @kept
    def behaviours(self) -> list[Behaviour]:
        """Those of the bands, and further tools, since a small agent's tools are rare in the whole."""
        listed = [each for each in behaviours_of(self.release, self.reference) if not COUNTERS[each.counter].guard]
        banded = {each.key for each in listed if each.counter == "uses_tool"}
        users = self.release.tool_traces + self.reference.tool_traces
        others = [tool for tool in users if tool not in banded and users[tool] >= 2 * LEAST_SEGMENT]
        others = sorted(others, key=lambda tool: (-users[tool], tool))[: _MOST_TOOLS - len(banded)]
        return listed + [Behaviour(counter, tool) for counter in ("calls_of_tool", "uses_tool") for tool in others]

    @kept
    def cell_stratum(self) -> Integers:
        """Cells are compared inside a profile, and inside an hour too where both sides served that profile."""
        firsts, lasts = np.full((2, self.profile.max() + 1), END_OF_TIME), np.zeros((2, self.profile.max() + 1), int)
        for side, traces in enumerate((slice(len(self.reference)), slice(len(self.reference), None))):
            np.minimum.at(firsts[side], self.profile[traces], self.start[traces])
            np.maximum.at(lasts[side], self.profile[traces], self.start[traces])
        overlaps = (firsts.max(axis=0) <= lasts.min(axis=0))[self.cell_profile]
        if not overlaps.any():
            return self.cell_profile
        slot = crossed(self.cell_profile, self.cell_hour - self.cell_hour.min())
        released, earlier = self._side_sizes(slot)
        # A few stragglers of the reference are no fair match for a busy hour of the release.
        shared = overlaps & ((released > 0) & (earlier >= _LEAST_MATCHED * released))[slot]
        matched = crossed(self.cell_profile, np.where(shared, slot + 1, 0))
        keeps_enough = self._information(matched) >= _LEAST_MATCHED * self._information(self.cell_profile)
        return crossed(self.cell_profile, np.where(shared & keeps_enough[self.cell_profile], slot + 1, 0))

    @kept
    def has_threads(self) -> bool:
        return bool(np.bincount(self._thread).max() > 1)

    def threads(self, reading: "Reading", weights: Numbers) -> Threads:
        """Those that a contrast compares, given its weight for each cell."""
        key = reading.segment, weights.tobytes(), reading.missing.tobytes()
        if key not in self._threads:
            compared = (weights != 0)[self.cell] & self.segments[reading.segment].traces
            compared[reading.missing] = False
            self._threads[key] = Threads(self._thread, self.cell, weights, compared)
        return self._threads[key]

    @kept
    def _thread(self) -> Integers:
        """A code for each trace's thread. A trace with none is its own."""
        codes, names = encode(self.rows["thread_id"])
        alone = codes == NONE
        sizes = np.bincount(codes + 1)[codes + 1]
        # An id that a whole profile shares on each side is a constant in the tracing code, not a conversation.
        group = 2 * self.profile + self.in_release
        varied = np.bincount(self.profile, ~alone & (sizes < np.bincount(group)[group])) > 0
        alone |= (~varied & (np.bincount(self.profile) >= _LEAST_LABELLED))[self.profile]
        return np.where(alone, len(names) + np.cumsum(alone), codes)

    def values(self, behaviour: Behaviour) -> Compact:
        return np.concatenate([self.reference.compact(behaviour), self.release.compact(behaviour)])

    def comparable_values(self, behaviour: Behaviour) -> Compact:
        values = self.values(behaviour)
        if COUNTERS[behaviour.counter].needs_content and len(missing_in(values)):
            # Runs with no tool call never lack a value, so they would weigh more on the side with less content.
            values[self.values(Behaviour("tool_calls")) == 0] = np.nan
        return values

    def reading(self, behaviour: Behaviour, segment: int = 0) -> "Reading":
        """Kept, so ask only for the counters that get a closer look."""
        if (behaviour, segment) not in self._readings:
            owner = weakref.proxy(self)  # a cycle would hold both samples until the next full garbage collection
            whole = self.reading(behaviour) if segment else Reading(owner, behaviour, self.comparable_values(behaviour))
            self._readings[behaviour, segment] = whole.within(segment)
        return self._readings[behaviour, segment]

    def _side_sizes(self, groups: Integers) -> tuple[Numbers, Numbers]:
        released = np.asarray(np.bincount(groups, self.cell_size * self.cell_in_release), float)
        return released, np.bincount(groups, self.cell_size) - released

    def _information(self, strata: Integers) -> Numbers:
        """For each profile, as `segments.information`."""
        released, earlier = self._side_sizes(strata)
        owner = self.cell_profile[members(strata)]
        return np.asarray(np.bincount(owner, share(released * earlier, released + earlier)), float)


@dataclass(frozen=True, eq=False)
class Reading:
    """One counter on the traffic. Most counters are 0 on most traces, so the work is done on the others."""

    traffic: Traffic
    behaviour: Behaviour
    compact: Compact
    segment: int = 0
    whole: "Reading | None" = None
    """With a segment, the reading of all traces that this one is a part of."""

    def within(self, segment: int) -> "Reading":
        """A segment of traffic is made of whole cells, and so needs no sums of its own."""
        if self.traffic.segments[segment].is_traffic:
            return self
        return Reading(self.traffic, self.behaviour, self.compact, segment, self)

    @property
    def values(self) -> Numbers:
        """NaN where a trace has none."""
        return self.compact.astype(float, copy=False)

    @property
    def is_share(self) -> bool:
        return COUNTERS[self.behaviour.counter].kind == "share"

    @kept
    def missing(self) -> Integers:
        if self.whole:
            return self.whole.missing[self._inside[self.whole.missing]]
        return missing_in(self.compact)

    @kept
    def positive(self) -> Integers:
        return self.whole.positive[self._in_segment] if self.whole else np.flatnonzero(self.compact > 0)

    @kept
    def count(self) -> Numbers:
        """The traces with a value, by cell."""
        size = self.traffic.segment_sizes[self.segment]
        return size - np.bincount(self.traffic.cell[self.missing], minlength=len(size)) if len(self.missing) else size

    @kept
    def total(self) -> Numbers:
        return self._by_cell(None if self.is_share else self._positive_values)

    @kept
    def ranks(self) -> Numbers:
        """Of the positive values: the midrank in their profile, from 0 to 1, less the midrank of 0."""
        if self.is_share or not len(self.positive):
            return np.full(len(self.positive), 0.5)
        if self.whole:
            return self.whole.ranks[self._in_segment]
        traffic, level = self.traffic, self._positive_values.astype(np.int64)
        level = dense(level) + 1 if level.max() > 100 else level
        sizes = np.bincount(traffic.cell_profile, self.count)
        levels = level.max() + 1
        place = (traffic.cell_profile * levels)[self._positive_cells]
        place += level
        counts = np.bincount(place, minlength=len(sizes) * levels).reshape(-1, levels)
        counts[:, 0] = sizes - counts.sum(axis=1)
        midranks = share(counts.cumsum(axis=1) - counts / 2, sizes[:, None])
        return np.asarray((midranks - midranks[:, :1]).ravel()[place])

    @kept
    def rank_sums(self) -> tuple[Numbers, Numbers]:
        """By cell: of the ranks, and of their squares."""
        if self.is_share:
            return self.total / 2, self.total / 4
        return self._by_cell(self.ranks), self._by_cell(self.ranks * self.ranks)

    @kept
    def rank_cubes(self) -> Numbers:
        return self._by_cell(self.ranks * self.ranks * self.ranks)

    @kept
    def log_sums(self) -> tuple[Numbers, Numbers]:
        """By cell: of the logarithms of 1 + value, and of their squares. A share stays as it is."""
        if self.is_share:
            return self.total, self.total
        logs = np.log1p(self._positive_values.astype(float))
        return self._by_cell(logs), self._by_cell(logs * logs)

    @kept
    def trace_ranks(self) -> Numbers:
        if self.whole:
            return self.whole.trace_ranks
        ranks = np.zeros(len(self.compact))
        ranks[self.positive] = self.ranks
        return ranks

    @property
    def _inside(self) -> Flags:
        return self.traffic.segments[self.segment].traces

    @kept
    def _in_segment(self) -> Integers:
        """Which positive values of the whole are in the segment."""
        return np.flatnonzero(self._inside[(self.whole or self).positive])

    @kept
    def _positive_values(self) -> Compact:
        return self.compact[self.positive]

    @kept
    def _positive_cells(self) -> Integers:
        return self.traffic.cell[self.positive]

    def _by_cell(self, positives: Compact | None) -> Numbers:
        """Their sums, or with None their number."""
        return np.asarray(np.bincount(self._positive_cells, positives, len(self.traffic.cell_size)), float)
