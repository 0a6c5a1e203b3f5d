"""The difference between two groups of cells, taken inside strata: a stratified rank test (van Elteren's kind)."""

from typing import Any

import numpy as np

from behaviour_assets.analysis.arrays import Flags, Integers, Numbers
from behaviour_assets.analysis.findings.groups import dense, dot, share, sum_by


class Contrast:
    """Every array runs over cells. With a leading axis of counters, every result has that axis too."""

    def __init__(self, strata: Integers, is_later: Flags, count: Numbers) -> None:
        self.strata, self.is_later, self.count = dense(strata), is_later, count
        self.size = sum_by(self.strata, count)
        self.later_size = sum_by(self.strata, count * is_later)
        self.later_share = share(self.later_size, self.size)
        self.weight = is_later - self.later_share[..., self.strata]
        """Of each trace of a cell. The weights of a stratum sum to 0, so that only like traces are compared."""
        self.information = dot(self.later_size, 1 - self.later_share)

    @property
    def smaller_side(self) -> Any:
        """Its traces, in the strata that have both sides."""
        both = (self.later_size > 0) & (self.later_size < self.size)
        return np.minimum(dot(self.later_size, both), dot(self.size - self.later_size, both))

    def difference(self, sums: Numbers) -> Any:
        """The later group's mean less the earlier's, like with like."""
        return share(dot(self.weight, sums), self.information)

    def earlier_mean(self, sums: Numbers) -> Any:
        """With the same weights as `difference`."""
        return share(dot(self.weight * ~self.is_later, -sums), self.information)

    def variance(self, sums: Numbers, squares: Numbers) -> Any:
        """Of the weighted sum, exactly, were the labels shuffled inside each stratum."""
        spread = sum_by(self.strata, squares) - share(sum_by(self.strata, sums) ** 2, self.size)
        variance = dot(spread, share(self.later_size * (1 - self.later_share), self.size - 1))
        return np.where(variance > 1e-12 * squares.sum(axis=-1), variance, 0.0)  # below that it is rounding

    def z(self, sums: Numbers, squares: Numbers) -> Any:
        return share(dot(self.weight, sums), np.sqrt(self.variance(sums, squares)))

    def skewness(self, sums: Numbers, squares: Numbers, cubes: Numbers) -> float:
        """Of the weighted sum. It is far from 0 for a rare event between groups of unequal size."""
        mean, p = share(sum_by(self.strata, sums), self.size), self.later_share
        third = sum_by(self.strata, cubes) - 3 * mean * sum_by(self.strata, squares) + 2 * self.size * mean**3
        return float(share(dot(third, p * (1 - p) * (1 - 2 * p)), self.variance(sums, squares) ** 1.5))
