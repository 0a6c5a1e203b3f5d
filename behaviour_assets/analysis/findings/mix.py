"""Splits a change of mean into the part that different traffic gives, and the part that different behaviour gives."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from behaviour_assets.analysis.arrays import Integers
from behaviour_assets.analysis.findings.groups import dot, share, sum_by
from behaviour_assets.analysis.findings.traffic import Reading, Traffic
from behaviour_assets.model.counters import Behaviour

_REPLACED_SHARE = 0.1


class Change(NamedTuple):
    mean: float
    reference_mean: float
    mix_part: float
    behaviour_part: float
    traces: int
    reference_traces: int


def split_change(reading: Reading, cells: Integers) -> Change:
    """Behaviour is the change inside each profile, weighted by the release's traffic (Kitagawa). Mix is the rest."""
    traffic = reading.traffic
    profile, in_release = traffic.cell_profile[cells], traffic.cell_in_release[cells]
    sides = np.array([in_release, ~in_release])
    count, total = (sum_by(profile, sides * each[cells]) for each in (reading.count, reading.total))
    mean, reference_mean = share(total.sum(axis=1), count.sum(axis=1)).tolist()
    means, weight = share(total, count), count[0] * (count[1] > 0)
    behaviour = float(share(dot(means[0] - means[1], weight), weight.sum())) if weight.any() else mean - reference_mean
    return Change(mean, reference_mean, mean - reference_mean - behaviour, behaviour, *map(int, count.sum(axis=1)))


def only_mix(traffic: Traffic, breaches: Mapping[Behaviour, float]) -> dict[Behaviour, Change]:
    """The breaches, each given with its `h`, that are mostly mix and whose behaviour part would lie inside the band."""
    # Where some traffic vanished and other traffic came, it may be the same under a new name, and changed.
    sizes = sum_by(traffic.cell_profile, traffic.cell_size * [traffic.cell_in_release, ~traffic.cell_in_release])
    if (share(dot(sizes, sizes[::-1] == 0), sizes.sum(axis=1)) >= _REPLACED_SHARE).all():
        return {}
    found = {}
    for behaviour, h in breaches.items():
        change = split_change(Reading(traffic, behaviour, traffic.values(behaviour)), traffic.segment_cells[0])
        if abs(change.behaviour_part) < min(h, abs(change.mix_part)):
            found[behaviour] = change
    return found
