"""How sure a difference is, once rare events, threads and the noise between hours are allowed for."""

import math
import operator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from behaviour_assets.analysis.arrays import Flags, Integers, Numbers
from behaviour_assets.analysis.caching import kept
from behaviour_assets.analysis.findings.contrast import Contrast
from behaviour_assets.analysis.findings.groups import crossed, dense, dot, members, share, sum_by
from behaviour_assets.analysis.findings.segments import LEAST_SEGMENT
from behaviour_assets.analysis.findings.traffic import Reading
from behaviour_assets.model.counters import COUNTERS

EARLIER, LATER, CONTEXT = 0, 1, 2
"""The roles of cells. Context is not compared, but shows how much the counter usually varies."""

_FLOOR_SHARE = 0.1
"""A change under this share of the narrowest band is never reported."""
_MOST_LATER_NOISE = 5
_PRIOR_FREEDOM = 4
"""Degrees of freedom granted to a measured noise, so that a few hours do not hide even a large change."""


class Noise(NamedTuple):
    """An analysis of variance between periods. Its properties are the variance of a period's own level."""

    between: float = 0
    """The sum of squares between periods."""
    expected: float = 0
    """What sampling alone would make it."""
    freedom: float = 0
    gain: float = 0
    """What it gains for each unit of that variance."""

    @property
    def shown(self) -> float:
        """0 unless it stands out from sampling."""
        stands_out = self.freedom and self.between > self.expected * _chi_square_ratio(self.freedom, 1.28)
        return max(0.0, self.between - self.expected) / self.gain if stands_out else 0.0

    @property
    def at_most(self) -> float:
        lowest = self.freedom and _chi_square_ratio(self.freedom, -1.28)
        return max(0.0, self.between / lowest - self.expected) / self.gain if lowest > 0 else math.inf

    def joined(self, later: "Noise") -> "Noise":
        """Among the later periods, a change that began midway would pass for noise. So their say is limited."""
        if not self.freedom:
            return self
        most = _MOST_LATER_NOISE * max(self.between, self.expected) * later.freedom / self.freedom
        return Noise(*map(operator.add, self, later._replace(between=min(later.between, most))))


@dataclass(frozen=True, eq=False)
class Evidence:
    reading: Reading
    cells: Integers
    strata: Integers
    roles: Integers
    """Both have one entry for each of `cells`."""
    hourly_noise: float
    """The relative noise between hours that is assumed, unless the hours show less."""

    @property
    def direction(self) -> int:
        return 1 if self._rank_z > 0 else -1

    @kept
    def sampling_z(self) -> float:
        """The size of the evidence if every hour were like any other."""
        return abs(self._rank_z) / math.sqrt(self._threads[0])

    @kept
    def z(self) -> float:
        """As a normal deviate, never negative."""
        logs = self.direction * self._log_difference
        if logs <= 0 or not self._rank_z or self._contrast.smaller_side < LEAST_SEGMENT:
            return 0.0
        inflation, threads = self._threads
        skew = self._contrast.skewness(*self._rank_sums, self.reading.rank_cubes[self.cells])
        sampling = min(
            _skewed_to_normal(self.sampling_z, self.direction * skew * math.sqrt(inflation)),
            _student_to_normal(self.sampling_z, threads),
        )
        # Ranks stop growing once the sides are apart, so the noise of time is set against the change in logarithms.
        deviates = []
        for variance, freedom in self._time_noises():
            of_time = variance / logs**2
            whole = 1 / sampling**2 + of_time
            deviates.append(_student_to_normal(whole**-0.5, freedom * (whole / max(of_time, 1e-12 * whole)) ** 2))
        return min(deviates)

    def also_outside(self, traces: Flags) -> bool:
        """True if the cells outside a segment of traffic lean the same way, however weakly."""
        outside = ~traces[self.reading.traffic.cell_trace[self.cells]]
        rest = replace(self, cells=self.cells[outside], strata=self.strata[outside], roles=self.roles[outside])
        return bool(outside.any()) and self.direction * rest._rank_z >= 1

    def shows(self, least_effect: float, threshold: float) -> bool:
        """The cheap questions come first."""
        return abs(self._rank_z) >= threshold and self.is_at_least(least_effect) and self.z >= threshold

    def is_at_least(self, least_effect: float) -> bool:
        """True if the counter moved by that share of its level, in its mean or in its bulk."""
        total = self.reading.total[self.cells]
        shift, level = self.direction * self._contrast.difference(total), self._contrast.earlier_mean(total)
        if self.reading.is_share:
            level = self._slope(level)
        else:
            # One enormous run on the other side must not hide what all the others did.
            in_logs = self._slope(self._contrast.earlier_mean(self.reading.log_sums[0][self.cells]))
            shift = max(shift, self.direction * self._log_difference * share(level, in_logs))
        return bool(shift >= max(least_effect * level, _FLOOR_SHARE * COUNTERS[self.reading.behaviour.counter].floor))

    @kept
    def _contrast(self) -> Contrast:
        # Context has strata of its own, and so no weight.
        return Contrast(2 * self.strata + (self.roles == CONTEXT), self.roles == LATER, self.reading.count[self.cells])

    @kept
    def _rank_sums(self) -> tuple[Numbers, Numbers]:
        return self.reading.rank_sums[0][self.cells], self.reading.rank_sums[1][self.cells]

    @kept
    def _rank_z(self) -> float:
        return float(self._contrast.z(*self._rank_sums))

    @kept
    def _log_difference(self) -> float:
        return float(self._contrast.difference(self.reading.log_sums[0][self.cells]))

    def _slope(self, level: float) -> float:
        """How far a level in `log_sums` moves for each unit of relative change in the counter."""
        return 2 * level * (1 - level) if self.reading.is_share else -math.expm1(-level)

    @kept
    def _threads(self) -> tuple[float, float]:
        """By how much threads inflate the variance, and the degrees of freedom that their number leaves."""
        reading, traffic, contrast = self.reading, self.reading.traffic, self._contrast
        if not traffic.has_threads:
            return 1.0, math.inf
        stratum_mean = share(sum_by(contrast.strata, self._rank_sums[0]), contrast.size)[contrast.strata]
        weights, fitted = np.zeros((2, len(traffic.cell_size)))
        weights[self.cells] = contrast.weight
        fitted[self.cells] = stratum_mean + contrast.weight * contrast.difference(self._rank_sums[0])
        threads = traffic.threads(reading, weights)
        return threads.inflation(reading.trace_ranks, fitted), threads.freedom

    def _time_noises(self) -> list[tuple[float, float]]:
        """Variances that time alone would give the difference in logarithms, each with its degrees of freedom."""
        contrast, hour = self._contrast, self.reading.traffic.cell_hour[self.cells]
        known = contrast.count > 0

        def exposure(periods: Integers) -> float:
            """0 for the hours that are compared with themselves."""
            weights = sum_by(periods, contrast.weight * contrast.count)
            return float(dot(weights, weights) / contrast.information**2)

        hours = hour - hour.min()
        hourly = self._noise(hours, known)
        level = contrast.earlier_mean(self.reading.log_sums[0][self.cells])
        assumed = (self.hourly_noise * self._slope(level)) ** 2
        noises = [
            (min(assumed, hourly.at_most) * exposure(hours), math.inf),
            (hourly.shown * exposure(hours), hourly.freedom + _PRIOR_FREEDOM),
        ]
        # Nights and weekends last for hours, so stretches as long as the shorter side, up to a day, are compared too.
        stretch = min(24, *(int(np.ptp(hour[self.roles == role])) + 1 for role in (EARLIER, LATER)))
        if stretch > 1:
            stretches = (hour - hour[self.roles == LATER].min()) // stretch
            stretches -= stretches.min()
            is_later = self.roles == LATER
            slow = self._noise(stretches, known & ~is_later).joined(self._noise(stretches, known & is_later))
            noises.append((slow.shown * exposure(stretches), slow.freedom + _PRIOR_FREEDOM))
        return noises

    def _noise(self, periods: Integers, used: Flags) -> Noise:
        """Around the mean of each profile in each role."""
        cells, roles = self.cells[used], self.roles[used]
        count, sums, squares = (each[cells] for each in (self.reading.count, *self.reading.log_sums))
        group, block = crossed(self.reading.traffic.cell_profile[cells], roles), crossed(dense(periods[used]), roles)
        group_size, block_size = sum_by(group, count), sum_by(block, count)
        mean = sum_by(group, sums) / group_size
        between = float((sum_by(block, sums - count * mean[group]) ** 2 / block_size).sum())
        pair = crossed(group, block)
        leaders = members(pair)
        absorbed = sum_by(pair, count) ** 2 / group_size[group[leaders]]  # by the means of the groups
        freedom = len(block_size) - float((absorbed / block_size[block[leaders]]).sum())
        spare = count.sum() - len(group_size) - freedom
        if freedom < 0.5 or spare < 1:
            return Noise()
        within = max(0.0, squares.sum() - dot(mean * mean, group_size) - between) / spare
        return Noise(between, within * self._threads[0] * freedom, freedom, count.sum() - absorbed.sum())


def _chi_square_ratio(freedom: float, z: float) -> float:
    """The quantile of a chi-square over its degrees of freedom, at a normal deviate (Wilson and Hilferty)."""
    return (1 - 2 / (9 * freedom) + z * math.sqrt(2 / (9 * freedom))) ** 3


def _student_to_normal(t: float, freedom: float) -> float:
    """The normal deviate with the same tail (Wallace's approximation)."""
    return t if freedom > 1e6 else math.sqrt((freedom - 0.5) * math.log1p(t * t / freedom))


def _skewed_to_normal(z: float, skewness: float) -> float:
    """The normal deviate with the tail of a Poisson count of that skewness. A short tail is left as it is."""
    excess = z * skewness
    if excess < 1e-4:
        return z
    return math.sqrt(2 * ((1 + excess) * math.log1p(excess) - excess)) / skewness
