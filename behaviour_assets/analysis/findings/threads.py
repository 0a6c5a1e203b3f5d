"""The allowance for threads, whose traces are not independent."""

import math

import numpy as np

from behaviour_assets.analysis.arrays import Flags, Integers, Numbers
from behaviour_assets.analysis.findings.groups import dot, share, sum_by


class Threads:
    """The threads of one comparison. Counters that lack no value share it."""

    def __init__(self, thread: Integers, cell: Integers, weights: Numbers, compared: Flags) -> None:
        """`weights` has the contrast's weight for each cell, and `compared` marks the traces that count."""
        self._traces = slice(None) if compared.all() else np.flatnonzero(compared)
        self._thread, self._cell = thread[self._traces], cell[self._traces]
        self._weight = weights[self._cell]
        sizes, influence = np.bincount(self._thread), sum_by(self._thread, self._weight) ** 2
        self._companions = float(share(dot(sizes, sizes), len(self._thread))) - 1
        self._at_worst = self._inflation(self._weight)
        self.freedom = math.inf
        """The degrees of freedom that their number leaves."""
        if self._companions > 0 and influence.any():
            self.freedom = max(1.0, float(influence.sum() ** 2 / dot(influence, influence)) - 2)

    def inflation(self, ranks: Numbers, fitted: Numbers) -> float:
        """By how much they inflate the variance, given each trace's rank and each cell's expected rank."""
        if self._companions <= 0:
            return 1.0
        residual = ranks[self._traces] - fitted[self._cell]
        # The second estimate borrows from the larger side, where the smaller has too few threads to show it.
        correlation = max(0.0, self._inflation(residual) - 1) / self._companions
        return max(1.0, self._inflation(self._weight * residual), 1 + correlation * (self._at_worst - 1))

    def _inflation(self, values: Numbers) -> float:
        sums = sum_by(self._thread, values)
        return float(share(dot(sums, sums), dot(values, values)))
