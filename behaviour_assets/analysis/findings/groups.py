"""Sums by group, for one counter or for many at once."""

from typing import Any

import numpy as np
import numpy.typing as npt

from behaviour_assets.analysis.arrays import Integers, Numbers

Array = npt.NDArray[Any]


def dense(keys: Array) -> Integers:
    """Numbers the distinct keys from 0, in their order. No key may be negative."""
    if keys.max(initial=0) > 8 * len(keys) + 1000:
        return np.unique(keys, return_inverse=True)[1]
    return (np.cumsum(np.bincount(keys) > 0) - 1)[keys]


def crossed(first: Integers, second: Array) -> Integers:
    """A code for each distinct pair of codes."""
    return dense(first * (int(second.max(initial=0)) + 1) + second)


def members(codes: Integers) -> Integers:
    """One row of each group."""
    rows = np.zeros(codes.max(initial=-1) + 1, np.int64)
    rows[codes] = np.arange(len(codes))
    return rows


def sum_by(codes: Integers, values: Array) -> Numbers:
    """Sums along the last axis."""
    if values.ndim == 1:
        return np.asarray(np.bincount(codes, values), float)
    groups = codes.max(initial=-1) + 1
    places = codes + groups * np.arange(len(values))[:, None]
    return np.asarray(np.bincount(places.ravel(), values.ravel()), float).reshape(len(values), groups)


def dot(first: Array, second: Array) -> Any:
    """Along the last axis. Not BLAS, whose last bits depend on the number of threads."""
    return np.einsum("...i,...i->...", first, second)


def share(part: Any, whole: Any) -> Any:
    """0 where the whole is 0."""
    return part / np.where(whole > 0, whole, np.inf)
