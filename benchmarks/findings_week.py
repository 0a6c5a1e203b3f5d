"""Picks the hours of a simulated week at which something could be reported, to spare the study 168,000 evaluations.

Running sums give plain rank deviates and changes of mean for every hour at once. An hour is passed over only if all
of them fall well short of what a finding or a step needs. `findings.py --every-hour` does without this.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from behaviour_assets.analysis.comparison import Comparison
from behaviour_assets.analysis.samples import behaviours_of
from behaviour_assets.model.counters import COUNTERS
from behaviour_assets.model.times import HOUR
from benchmarks.findings_simulator import AGENTS, FIRST_HOUR

WEEK = 168
_FINDING, _STEP = (3.6, 0.05), (4.1 + 0.2 * np.log1p(np.arange(WEEK + 1)), 0.13)
"""A deviate and a relative change. The product asks for about 4 and 0.08, and for 4.6 to 5.5 and 0.2."""


def hours_worth_a_look(comparison: Comparison) -> list[int]:
    sides = (comparison.reference_sample, comparison.sample)
    agent = np.concatenate([pc.index_in(side.rows["agent"], pa.array(AGENTS)) for side in sides])
    # Hour 0 is the whole reference.
    hour = np.maximum(np.concatenate([side.rows["start"] for side in sides]) // HOUR - FIRST_HOUR - WEEK + 1, 0)
    place, shape = agent * (WEEK + 1) + hour, (len(AGENTS), WEEK + 1)

    def running(weights: np.ndarray) -> np.ndarray:
        """A row for each agent and one for all."""
        sums = np.bincount(place, weights, np.prod(shape)).reshape(shape).cumsum(axis=1)
        return np.vstack([sums, sums.sum(axis=0)])

    count, worth = running(np.ones(len(agent))), np.zeros(WEEK + 1, bool)
    for behaviour in behaviours_of(*sides):
        values = np.concatenate([side.values(behaviour) for side in sides])
        if COUNTERS[behaviour.counter].guard or not values.any():
            continue
        ranks, excess = np.zeros((2, len(values)))
        for own in (agent == number for number in range(len(AGENTS))):
            ranks[own], excess[own] = rankdata(values[own]) / own.sum(), values[own] - values[own].mean()
            ranks[own] -= ranks[own].mean()
        sums = np.array([count, running(ranks), running(ranks**2), running(excess), running(values)])
        worth |= _could_fire(sums[..., :1], sums, *_FINDING).any(axis=0)
        released = sums - sums[..., :1]
        worth |= _could_fire(released[..., None], released[..., None, :], *_STEP).any(axis=(0, 1))
    return np.flatnonzero(worth).tolist()


def _could_fire(earlier: np.ndarray, whole: np.ndarray, least_z: ArrayLike, least_change: float) -> np.ndarray:
    n, size = earlier[0], whole[0]
    with np.errstate(all="ignore"):
        information = n * (size - n) / size
        variance = whole[2] / size - (whole[1] / size) ** 2
        level = np.minimum(earlier[4] / n, np.where(earlier[4] <= n, 1 - earlier[4] / n, np.inf))
        is_clear = (earlier[1] - whole[1] * n / size) ** 2 > np.square(least_z) * variance * information + 1e-9
        is_large = np.abs(earlier[3] - whole[3] * n / size) >= least_change * level * information
    return (n > 0) & (size > n) & is_clear & is_large
