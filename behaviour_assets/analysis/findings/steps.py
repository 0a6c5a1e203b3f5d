"""A change that begins inside one release, as when a provider swaps a model."""

import numpy as np

from behaviour_assets.analysis.arrays import Flags, Integers
from behaviour_assets.analysis.findings.evidence import CONTEXT, EARLIER, LATER, Evidence
from behaviour_assets.analysis.findings.groups import share, sum_by
from behaviour_assets.analysis.findings.phrases import Shift, clauses, subject
from behaviour_assets.analysis.findings.results import Note
from behaviour_assets.analysis.findings.screen import Screen
from behaviour_assets.analysis.findings.search import Limits, Move, examples, tests_in
from behaviour_assets.analysis.findings.stories import group_moves
from behaviour_assets.analysis.findings.traffic import Traffic
from behaviour_assets.model.times import HOUR, to_datetime

_LOOKS = 10
"""Alerts look again every few minutes, and each look has new last hours that could be a step."""
_EFFECT_FACTOR = 2.5
"""A step must be as large as a band's least width, since the hours of one release differ anyway."""
_MOST_CANDIDATES = 24
_SAME_STEP_HOURS = 3


def find_steps(traffic: Traffic, screen: Screen, limits: Limits) -> list[Note]:
    hours = len(np.unique(traffic.cell_hour[traffic.cell_in_release]))
    threshold = limits.threshold(tests_in(screen.step_z) * (hours - 1) * _LOOKS)
    candidates = sorted(np.argwhere(screen.step_z >= threshold).tolist(), key=lambda at: -screen.step_z[*at])
    moves = []
    for segment, column in candidates[:_MOST_CANDIDATES]:
        cells = traffic.segment_cells[segment]
        roles = np.where(traffic.cell_hour[cells] >= screen.step_hour[segment, column], LATER, EARLIER)
        roles[~traffic.cell_in_release[cells]] = CONTEXT
        reading = traffic.reading(screen.behaviours[column], segment)
        evidence = Evidence(reading, cells, traffic.cell_profile[cells], roles, limits.hourly_noise)
        if evidence.shows(_EFFECT_FACTOR * limits.least_effect, threshold):
            moves.append(Move(segment, evidence))
    notes = []
    while moves:
        first = _first_hour(max(moves, key=lambda move: move.evidence.sampling_z))
        same = [move for move in moves if abs(_first_hour(move) - first) <= _SAME_STEP_HOURS]
        groups = group_moves(same)
        notes += [_note(traffic, own) for own, _ in groups]
        # A weaker view of the same counter finds a less exact hour, which is no second step.
        told = {move.way for move in same}
        moves = [move for move in moves if move.way not in told]
    return notes


def _first_hour(move: Move) -> int:
    evidence = move.evidence
    later = evidence.cells[(evidence.roles == LATER) & (evidence.reading.count[evidence.cells] > 0)]
    return int(evidence.reading.traffic.cell_hour[later].min())


def _note(traffic: Traffic, moves: list[Move]) -> Note:
    lead = moves[0]
    segment = traffic.segments[lead.segment]
    traces = np.flatnonzero(segment.traces & traffic.in_release)
    time = _onset(lead, traces[~np.isnan(lead.evidence.reading.values[traces])])
    is_after = traffic.start[traces] >= time
    shifts = [_shift(move, traces, is_after) for move in moves]
    text = f"Step at {to_datetime(time):%Y-%m-%d %H:%M} UTC. {subject(segment.term)}: {clauses(shifts)}"
    for other in traffic.segments:
        if other.term and other.term.key == "model":
            called = other.traces[traces]
            if called[is_after].mean() - called[~is_after].mean() >= 0.5:
                text += f"; the model is now {other.term.values[0]}"
    return Note(
        "step",
        text,
        segment.cut,
        time,
        tuple(move.behaviour for move in moves),
        examples(lead.evidence.reading, traces[is_after], lead.evidence.direction),
        {"mean": shifts[0].after, "earlier_mean": shifts[0].before},
    )


def _shift(move: Move, traces: Integers, is_after: Flags) -> Shift:
    values = move.evidence.reading.values[traces]
    known = ~np.isnan(values)
    count, total = sum_by(is_after.astype(np.int64), np.array([known, np.where(known, values, 0)]))
    before, after = share(total, count).tolist()
    return Shift(move.behaviour, before, after, int(count[1]))


def _onset(move: Move, traces: Integers) -> int:
    """The start of the first trace after the step, within an hour of the boundary that the screen chose."""
    reading, boundary = move.evidence.reading, _first_hour(move) * HOUR
    start, profile, ranks = reading.traffic.start[traces], reading.traffic.profile[traces], reading.trace_ranks[traces]
    excess = np.cumsum(ranks - share(sum_by(profile, ranks), np.bincount(profile))[profile])[:-1]
    before = np.arange(1, len(traces))
    allowed = (start[1:] > start[:-1]) & (np.abs(start[1:] - boundary) <= HOUR)
    return int(start[1:][np.where(allowed, excess**2 / (before * (len(traces) - before)), -1).argmax()])
