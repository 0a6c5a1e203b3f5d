"""Where the marks of the pictures go, in percent of their width or height."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from behaviour_assets.analysis.bands import CounterVerdict
from behaviour_assets.model.counters import COUNTERS

_NARROWEST_REACH, _WIDEST_REACH = 2.5, 10.0  # in band widths on each side of the reference mean
_MARGIN = 3
_TALLEST_RATIO = 10.0


class Stretch(NamedTuple):
    low: float
    middle: float
    high: float


class BandPicture(NamedTuple):
    band: Stretch
    halves: list[Stretch]
    off_scale: list[int]
    """For each half: -1 or 1 where its mean lies past that edge of the picture, else 0."""


def common_reach(rows: Iterable[CounterVerdict]) -> tuple[float, float]:
    """One scale for all counters, so that their bands line up and equal distances mean equal ratios."""
    distances = [
        (edge - (row.reference_mean or 0)) / row.h for row in rows if row.h for half in row.halves for edge in half
    ]
    return max(min([-_NARROWEST_REACH, *distances]), -_WIDEST_REACH), min(
        max([_NARROWEST_REACH, *distances]), _WIDEST_REACH
    )


def band_picture(row: CounterVerdict, reach: tuple[float, float]) -> BandPicture | None:
    middle, h = row.reference_mean, row.h
    if middle is None or h is None:
        return None
    greatest = 1 if COUNTERS[row.counter].kind == "share" else math.inf

    def position(value: float) -> float:
        """From 0 to 1 inside the picture."""
        return ((max(0, min(value, greatest)) - middle) / h - reach[0]) / (reach[1] - reach[0])

    def stretch(*values: float) -> Stretch:
        return Stretch(*(round(_MARGIN + (100 - 2 * _MARGIN) * max(0, min(position(value), 1)), 2) for value in values))

    return BandPicture(
        stretch(middle - h, middle, middle + h),
        [stretch(half.low, half.mean, half.high) for half in row.halves],
        [(position(half.mean) > 1) - (position(half.mean) < 0) for half in row.halves],
    )


def ratio_height(ratio: float, ratios: Iterable[float | None]) -> float:
    """A column of the trend. The band's edge, at 1, is always well inside the picture."""
    top = min(max([2.0, *filter(None, ratios)]), _TALLEST_RATIO)
    return round(100 * min(ratio, top) / top, 2)
