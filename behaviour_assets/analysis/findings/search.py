"""Decides which counters moved, with false alarms controlled over all counters and segments together."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from behaviour_assets.analysis.arrays import Flags, Integers, Numbers
from behaviour_assets.analysis.findings.evidence import EARLIER, LATER, Evidence
from behaviour_assets.analysis.findings.groups import dot, share, sum_by
from behaviour_assets.analysis.findings.mix import split_change
from behaviour_assets.analysis.findings.results import Finding
from behaviour_assets.analysis.findings.screen import Screen
from behaviour_assets.analysis.findings.traffic import Reading, Traffic
from behaviour_assets.analysis.samples import missing_in
from behaviour_assets.model.counters import Behaviour, Sensitivity
from behaviour_assets.model.settings.findings import FindingOptions

NEARLY = 0.7
"""A segment with this share of a counter's strongest deviate explains the counter about as well."""

_FALSE_ALARMS = {"low": 0.001, "normal": 0.004, "high": 0.02}
_EARLY_LOOKS = 4
"""A young release is judged again and again while its sample still changes fast, so each look must be surer."""
_SHARE_OF_BAND = 0.4
_SUPPORTING_Z = 2.33
_SUPPORTING_CORRELATION = 0.5
_EXAMPLES = 3


class Limits(NamedTuple):
    false_alarms: float
    """The chance of any finding where nothing changed."""
    least_effect: float
    minimum: int
    hourly_noise: float

    @classmethod
    def of(cls, sensitivity: Sensitivity, options: FindingOptions) -> "Limits":
        least = _SHARE_OF_BAND * sensitivity.share if options.least_effect is None else options.least_effect / 100
        return cls(_FALSE_ALARMS[sensitivity.name], least, sensitivity.minimum, options.hourly_noise / 100)

    def threshold(self, tests: float) -> float:
        """The deviate that one of so many tests must reach (Bonferroni)."""
        return -NormalDist().inv_cdf(self.false_alarms / (2 * max(tests, 1)))


class Move(NamedTuple):
    segment: int
    evidence: Evidence
    supporting: bool = False

    @property
    def behaviour(self) -> Behaviour:
        return self.evidence.reading.behaviour

    @property
    def way(self) -> tuple[Behaviour, int]:
        """What moved and in which direction. The two counters of a tool are one thing."""
        counter, key = self.behaviour
        return Behaviour("calls_of_tool" if counter == "uses_tool" else counter, key), self.evidence.direction


def against_reference(reading: Reading, segment: int, limits: Limits) -> Evidence:
    traffic = reading.traffic
    cells = traffic.segment_cells[segment]
    roles = np.where(traffic.cell_in_release[cells], LATER, EARLIER)
    return Evidence(reading, cells, traffic.cell_stratum[cells], roles, limits.hourly_noise)


def tests_in(z: Numbers) -> int:
    return int(np.count_nonzero(~np.isnan(z)))


def find_moves(traffic: Traffic, screen: Screen, limits: Limits) -> list[Move]:
    threshold = limits.threshold(tests_in(screen.z) * (_EARLY_LOOKS if _is_young(traffic) else 1))
    moves: list[Move] = []
    everywhere = set()
    for segment, column in np.argwhere(np.abs(screen.z) >= threshold).tolist():
        # Tags and models overlap, and a change in all traffic would be repeated for each.
        is_echo = column in everywhere and 0 < screen.z[segment, column] / screen.z[0, column] < NEARLY
        if is_echo and not traffic.segments[segment].is_traffic:
            continue
        evidence = against_reference(traffic.reading(screen.behaviours[column], segment), segment, limits)
        if evidence.shows(limits.least_effect, threshold):
            moves.append(Move(segment, evidence))
            everywhere |= {column} if segment == 0 else set()
    return moves


def _is_young(traffic: Traffic) -> bool:
    hours = [len(np.unique(traffic.cell_hour[traffic.cell_in_release == side])) for side in (True, False)]
    return 2 * hours[0] < hours[1]


def find_supporting(lead: Move, screen: Screen, limits: Limits, known: set[Behaviour]) -> list[Move]:
    """Other counters of the lead's segment that go with it from trace to trace, and moved as that predicts.

    These need less evidence. They cannot raise a false alarm, since there is none without a lead.
    """
    traffic = lead.evidence.reading.traffic
    # On the side where the lead is higher, since on the other it may not vary at all.
    traces = traffic.segments[lead.segment].traces & (traffic.in_release == (lead.evidence.direction > 0))
    moves = []
    for column in np.flatnonzero(np.abs(screen.z[lead.segment]) >= _SUPPORTING_Z):
        if (behaviour := screen.behaviours[column]) not in known:
            evidence = against_reference(traffic.reading(behaviour, lead.segment), lead.segment, limits)
            together = evidence.direction * lead.evidence.direction
            if (
                evidence.is_at_least(limits.least_effect)
                and together * _correlation(lead.evidence.reading, evidence.reading, traces) >= _SUPPORTING_CORRELATION
                and evidence.z >= _SUPPORTING_Z
            ):
                moves.append(Move(lead.segment, evidence, supporting=True))
    return moves


def _correlation(first: Reading, second: Reading, traces: Flags) -> float:
    """Of logarithms, inside profiles."""
    traces = traces.copy()
    traces[first.missing] = traces[second.missing] = False
    profile = first.traffic.profile[traces]
    logs = np.log1p(np.array([first.compact[traces], second.compact[traces]], float))
    logs -= share(sum_by(profile, logs), np.bincount(profile))[:, profile]
    return float(share(dot(logs[0], logs[1]), np.sqrt(dot(logs, logs).prod())))


def to_finding(move: Move) -> Finding:
    traffic = move.evidence.reading.traffic
    segment, reading = traffic.segments[move.segment], move.evidence.reading
    # The means are those of the bands under the segment's cut, whichever traces the test could use.
    plain = reading
    if len(reading.missing):
        plain = Reading(traffic, move.behaviour, traffic.values(move.behaviour)).within(move.segment)
    change = split_change(plain, move.evidence.cells)
    return Finding(
        *move.behaviour,
        segment=segment.cut,
        p_value=max(math.erfc(move.evidence.z / math.sqrt(2)), 1e-300),
        examples=examples(reading, np.flatnonzero(segment.traces & traffic.in_release), move.evidence.direction),
        supporting=move.supporting,
        **change._asdict(),
    )


def examples(reading: Reading, traces: Integers, direction: int) -> tuple[str, ...]:
    """The ids of those traces that lie furthest in a direction, the newest first among equals."""
    traces = traces[::-1]
    values = direction * reading.compact[traces].astype(float)
    least = np.nanmean(values) if len(reading.missing) else values.mean()
    values[missing_in(values)] = -np.inf
    ids: list[str] = []
    while len(ids) < _EXAMPLES and values[best := values.argmax()] >= least - 1e-9:
        ids.append(reading.traffic.rows["trace_id"][int(traces[best])].as_py())
        values[best] = -np.inf
    return tuple(ids)
