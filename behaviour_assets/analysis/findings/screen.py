"""A first pass over every counter and segment at once. Allowances only weaken evidence, so what fails here is out."""

from typing import NamedTuple

import numpy as np

from behaviour_assets.analysis.arrays import Integers, Numbers
from behaviour_assets.analysis.findings.contrast import Contrast
from behaviour_assets.analysis.findings.groups import dense, dot, share, sum_by
from behaviour_assets.analysis.findings.segments import LEAST_SEGMENT
from behaviour_assets.analysis.findings.traffic import Reading, Traffic
from behaviour_assets.model.counters import Behaviour

_SUMS_AT_ONCE = 500_000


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
    at_once = max(1, _SUMS_AT_ONCE // len(traffic.cell_size))
    for first in range(0, len(behaviours), at_once):
        columns = slice(first, first + at_once)
        readings = (Reading(traffic, each, traffic.comparable_values(each)) for each in behaviours[columns])
        sums = np.stack([(reading.count, *reading.rank_sums) for reading in readings], axis=1)
        for segment in range(len(traffic.segments)):
            cells = traffic.cells_of(segment)
            is_later = traffic.cell_in_release[cells]
            if is_later.any() and not is_later.all():
                count, ranks, squares = sums.take(cells, axis=2)
                contrast = Contrast(traffic.cell_stratum[cells], is_later, count)
                variance = contrast.variance(ranks, squares)
                testable = (variance > 0) & (contrast.smaller_side >= LEAST_SEGMENT)
                z[segment, columns] = np.where(testable, share(dot(contrast.weight, ranks), np.sqrt(variance)), np.nan)
            if is_later.any():
                found = _best_splits(traffic, cells[is_later], sums, minimum)
                step_z[segment, columns], step_hour[segment, columns] = found
    return Screen(behaviours, z, step_z, step_hour)


def _best_splits(traffic: Traffic, cells: Integers, sums: Numbers, minimum: int) -> tuple[Numbers, Integers]:
    """A cumulative sum over the hours, of ranks less the mean rank of their profile."""
    count, ranks, squares = sums.take(cells, axis=2)
    profile = dense(traffic.cell_profile[cells])
    hours, hour = np.unique(traffic.cell_hour[cells], return_inverse=True)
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
