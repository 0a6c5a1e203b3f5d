"""A first pass over every counter and segment at once. Allowances only weaken evidence, so what fails here is out."""

from typing import NamedTuple

import numpy as np

from behaviour_assets.analysis.arrays import Integers, Numbers
from behaviour_assets.analysis.findings.contrast import Contrast
from behaviour_assets.analysis.findings.groups import dense, dot, members, share, sum_by
from behaviour_assets.analysis.findings.segments import LEAST_SEGMENT
from behaviour_assets.analysis.findings.traffic import Reading, Traffic
from behaviour_assets.model.counters import Behaviour

_SUMS_AT_ONCE = 3_000_000


class Screen(NamedTuple):
    """Each array has a row for each segment and a column for each of `behaviours`."""

    behaviours: list[Behaviour]
    z: Numbers
    """Release against reference; NaN where nothing can be tested."""
    step_z: Numbers
    """The release's later hours against its earlier ones, where they differ most; NaN likewise."""
    step_hour: Numbers
    """The first of those later hours."""


def screen(traffic: Traffic, behaviours: list[Behaviour], minimum: int) -> Screen:
    """`minimum` is the least number of traces on each side of a step."""
    z, step_z, step_hour = np.full((3, len(traffic.segments), len(behaviours)), np.nan)
    parts = [0, *(number for number, segment in enumerate(traffic.segments) if not segment.is_traffic)]
    at_once = max(1, _SUMS_AT_ONCE // (len(traffic.cell_size) * len(parts)))
    for first in range(0, len(behaviours), at_once):
        columns = slice(first, first + at_once)
        sums_of = dict(zip(parts, _sums(traffic, behaviours[columns], parts), strict=True))
        for segment in range(len(traffic.segments)):
            cells, sums = traffic.segment_cells[segment], sums_of.get(segment, sums_of[0])
            is_later = traffic.cell_in_release[cells]
            if is_later.any() and not is_later.all():
                count, ranks, squares = _of_cells(sums, cells)
                contrast = Contrast(traffic.cell_stratum[cells], is_later, count)
                variance = contrast.variance(ranks, squares)
                testable = (variance > 0) & (contrast.smaller_side >= LEAST_SEGMENT)
                z[segment, columns] = np.where(testable, share(dot(contrast.weight, ranks), np.sqrt(variance)), np.nan)
            if is_later.any():
                found = _best_splits(traffic, cells[is_later], sums, minimum)
                step_z[segment, columns], step_hour[segment, columns] = found
    return Screen(behaviours, z, step_z, step_hour)


def _sums(traffic: Traffic, behaviours: list[Behaviour], segments: list[int]) -> Numbers:
    """For each segment: the traces, their ranks and their squared ranks, by counter and cell."""
    sums = np.empty((len(segments), 3, len(behaviours), len(traffic.cell_size)))
    for column, behaviour in enumerate(behaviours):
        whole = Reading(traffic, behaviour, traffic.comparable_values(behaviour))
        for row, reading in enumerate(map(whole.within, segments)):
            sums[row, :, column] = reading.count, *reading.rank_sums
    return sums


def _of_cells(sums: Numbers, cells: Integers) -> tuple[Numbers, Numbers, Numbers]:
    """Counters that lack no value have the same count, so one row stands for all."""
    count, ranks, squares = sums.take(cells, axis=2)
    return count[:1] if (count == count[:1]).all() else count, ranks, squares


def _best_splits(traffic: Traffic, cells: Integers, sums: Numbers, minimum: int) -> tuple[Numbers, Integers]:
    """A cumulative sum over the hours, of ranks less the mean rank of their profile."""
    count, ranks, squares = _of_cells(sums, cells)
    profile = dense(traffic.cell_profile[cells])
    hour = dense(traffic.cell_hour[cells] - traffic.cell_hour[cells].min())
    hours = traffic.cell_hour[cells[members(hour)]]
    profile_ranks = sum_by(profile, ranks)
    mean = share(profile_ranks, sum_by(profile, count))
    size = count.sum(axis=1, keepdims=True)
    spread = (squares.sum(axis=1) - dot(mean, profile_ranks))[:, None]
    before = sum_by(hour, count).cumsum(axis=1)
    excess = sum_by(hour, ranks - count * mean[:, profile]).cumsum(axis=1)
    usable = (before >= minimum) & (size - before >= minimum) & (spread > 1e-9)
    strength = np.where(usable, share(excess**2 * size**2, spread * before * (size - before)), 0)
    z = np.where(usable.any(axis=1), np.sqrt(strength.max(axis=1)), np.nan)
    return z, hours[np.minimum(strength.argmax(axis=1) + 1, len(hours) - 1)]
