"""How a counter is judged: the reference sets a band, and both halves of the release must leave it."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from behaviour_assets.analysis.samples import Compact, Sample, behaviours_of, missing_in
from behaviour_assets.model.counters import COUNTERS, Behaviour, Sensitivity
from behaviour_assets.model.results import NO_FIGURE_STATUSES

STUDENT_BELOW = 30


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


class Band(NamedTuple):
    """The reference mean plus or minus `h`, or the reason why there is no band."""

    counter: str
    key: str | None
    status: str | None = None
    reference_mean: float | None = None
    h: float | None = None


class CounterVerdict(NamedTuple):
    """The figures are None unless the status is `inside` or `outside`."""

    counter: str
    key: str | None
    status: str
    mean: float | None = None
    reference_mean: float | None = None
    h: float | None = None
    ratio: float | None = None
    halves: tuple[Interval, ...] = ()

    @property
    def behaviour(self) -> Behaviour:
        return Behaviour(self.counter, self.key)

    @property
    def guard(self) -> bool:
        return COUNTERS[self.counter].guard


def interval(values: Compact, kind: str, z: float) -> Interval:
    """Wilson's for a share; for a mean, by the standard deviation, with Student's factor for few values."""
    n, mean = len(values), _mean(values)
    if kind == "share":
        scale = 1 + z * z / n
        middle = (mean + z * z / (2 * n)) / scale
        reach = z * math.sqrt(mean * (1 - mean) / n + z * z / (4 * n * n)) / scale
        return Interval(mean, min(mean, max(0.0, middle - reach)), max(mean, min(1.0, middle + reach)))
    if n < STUDENT_BELOW:
        from scipy.special import ndtr, stdtrit  # slow to import, and most samples are larger

        z = float(stdtrit(n - 1, ndtr(z)))
    deviations = values - mean
    reach = z * math.sqrt(float(np.add.reduce(np.square(deviations, out=deviations))) / (n - 1) / n)
    return Interval(mean, mean - reach, mean + reach)


def band_width(values: Compact, counter: str, sensitivity: Sensitivity) -> float:
    """`h`, for a reference's values in time order."""
    entry = COUNTERS[counter]
    whole = interval(values, entry.kind, sensitivity.z)
    first, second = _halves(values)
    drift = abs(_mean(first) - _mean(second))
    return max((whole.high - whole.low) / 2, drift, entry.floor, sensitivity.share * whole.mean)


def band_ratio(halves: Sequence[Interval], reference_mean: float, h: float) -> float:
    above = min(half.low for half in halves) - reference_mean
    below = reference_mean - max(half.high for half in halves)
    # Rounded, so that a value exactly on the edge of its band is not pushed out by the last bit of a float.
    return round(max(above, below, 0.0) / h, 12)


def half_intervals(values: Compact, counter: str, sensitivity: Sensitivity) -> tuple[Interval, ...]:
    return tuple(interval(half, COUNTERS[counter].kind, sensitivity.z) for half in _halves(values))


def set_bands(reference: Sample, release: Sample, sensitivity: Sensitivity) -> list[Band]:
    """The release only helps to choose the counters."""
    return [reference.once(_band, behaviour, sensitivity) for behaviour in behaviours_of(release, reference)]


def judge(release: Sample, bands: Iterable[Band], sensitivity: Sensitivity) -> list[CounterVerdict]:
    """Behaviours outside their bands come first, the largest ratio leading, and the guards come last."""
    verdicts = [release.once(_judge_counter, band, sensitivity) for band in bands]
    return sorted(verdicts, key=lambda row: (row.guard, -(row.ratio or 0) if row.status == "outside" else 0))


def release_status(counters: Sequence[CounterVerdict]) -> str:
    if not counters:
        return "no_baseline"
    statuses = {row.status for row in counters if not row.guard}
    return next((status for status in ("outside", "inside") if status in statuses), "below_minimum")


def _band(reference: Sample, behaviour: Behaviour, sensitivity: Sensitivity) -> Band:
    values, reason = _usable_values(reference, behaviour, sensitivity.minimum)
    if reason:
        return Band(*behaviour, reason)
    return Band(*behaviour, None, _mean(values), band_width(values, behaviour.counter, sensitivity))


def _judge_counter(release: Sample, band: Band, sensitivity: Sensitivity) -> CounterVerdict:
    behaviour = Behaviour(band.counter, band.key)
    values, reason = _usable_values(release, behaviour, sensitivity.minimum)
    if not reason and len(values) // 2 < max(5, sensitivity.minimum / 3):
        reason = "below_minimum"
    if reason or band.reference_mean is None or band.h is None:
        return CounterVerdict(
            *behaviour, next(status for status in NO_FIGURE_STATUSES if status in (reason, band.status))
        )
    halves = half_intervals(values, band.counter, sensitivity)
    ratio = band_ratio(halves, band.reference_mean, band.h)
    status = "outside" if ratio > 1 else "inside"
    return CounterVerdict(*behaviour, status, _mean(values), band.reference_mean, band.h, ratio, halves)


def _usable_values(sample: Sample, behaviour: Behaviour, minimum: int) -> tuple[Compact, str | None]:
    """The values that are not empty, and the reason why they give no figure, if there is one."""
    values = sample.compact(behaviour)
    if missing := len(missing_in(values)):
        values = values[~np.isnan(values)]
        needs_content = COUNTERS[behaviour.counter].needs_content
        if needs_content and 2 * missing > np.count_nonzero(sample.compact(Behaviour("tool_calls"))):
            return values, "needs_content"
        if 2 * missing > len(sample):
            return values, "no_values"
    return values, "below_minimum" if len(values) < minimum else None


def _mean(values: Compact) -> float:
    # On a small sample, `ndarray.mean` is mostly overhead.
    return float(np.count_nonzero(values) if values.dtype == bool else np.add.reduce(values)) / len(values)


def _halves(values: Compact) -> tuple[Compact, Compact]:
    return values[: len(values) // 2], values[len(values) // 2 :]
