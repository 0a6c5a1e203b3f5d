"""Groups findings into stories, each told of the segment that explains it best."""

from behaviour_assets.analysis.findings.groups import share
from behaviour_assets.analysis.findings.phrases import Shift, clauses, subject
from behaviour_assets.analysis.findings.results import Story
from behaviour_assets.analysis.findings.screen import Screen
from behaviour_assets.analysis.findings.search import NEARLY, Limits, Move, find_moves, find_supporting, to_finding
from behaviour_assets.analysis.findings.traffic import Traffic

_AS_STRONG = 0.9


def tell_stories(traffic: Traffic, screen: Screen, limits: Limits) -> list[Story]:
    """The weightiest first, by evidence and by size. Every finding is in one story."""
    moves = find_moves(traffic, screen, limits)
    stories = []
    for own, echoes in group_moves(moves):
        known = {move.behaviour for move in _overlapping(moves, own[0])}
        supporting = find_supporting(own[0], screen, limits, known)
        moves += supporting
        findings = [to_finding(move) for move in own + _strongest_first(supporting)]
        # Where the mix moved too, the plain means would tell of more than the behaviour, or of its opposite.
        mixed = any(abs(finding.mix_part) > abs(finding.behaviour_part) / 2 for finding in findings)
        shifts = [
            Shift(each.behaviour, max(0.0, each.reference_mean + mixed * each.mix_part), each.mean, each.traces)
            for each in findings
        ]
        text = f"{subject(traffic.segments[own[0].segment].term)}{', like with like' * mixed}: {clauses(shifts)}"
        story = Story(text, findings[0].segment, findings[0].examples, (*findings, *map(to_finding, echoes)))
        stories.append((own[0].evidence.sampling_z * _size(shifts[0]), story))
    return [story for _, story in sorted(stories, key=lambda pair: -pair[0])]


def _size(shift: Shift) -> float:
    """From 0 for no change to 1 for a counter that appears or vanishes."""
    return float(share(abs(shift.after - shift.before), shift.after + shift.before))


def group_moves(moves: list[Move]) -> list[tuple[list[Move], list[Move]]]:
    """Each group has the moves of one segment, and the echoes of those counters in segments that overlap it.

    A change confined to a segment is stronger there than in the whole, which dilutes it, and a change everywhere
    is strongest in the whole. So the strongest move names the segment, unless it all comes from a part of it.
    """
    rest, groups = _strongest_first(moves), []
    while rest:
        lead = _narrowed(rest[0], rest)
        near = _overlapping(rest, lead)
        best = {move.behaviour: move.evidence.sampling_z for move in reversed(near)}
        own = [lead] + [
            move
            for move in near
            if move is not lead
            and move.segment == lead.segment
            and move.evidence.sampling_z >= NEARLY * best[move.behaviour]
        ]
        told = {move.way for move in own}
        echoes = [move for move in near if move.segment != lead.segment and move.way in told]
        groups.append((own, echoes))
        rest = [move for move in rest if move not in own and move not in echoes]
    return groups


def _narrowed(lead: Move, moves: list[Move]) -> Move:
    """A counter that other traffic never has is as strong in the whole as where it moved."""
    segments = lead.evidence.reading.traffic.segments
    for move in moves:
        part = segments[move.segment]
        if (
            move.way == lead.way
            and move.evidence.sampling_z >= _AS_STRONG * lead.evidence.sampling_z
            and part.is_traffic
            and part.traces.sum() < segments[lead.segment].traces.sum()
            and not lead.evidence.also_outside(part.traces)
        ):
            lead = move
    return lead


def _overlapping(moves: list[Move], lead: Move) -> list[Move]:
    segments = lead.evidence.reading.traffic.segments
    numbers = {move.segment for move in moves}
    near = {number for number in numbers if (segments[number].traces & segments[lead.segment].traces).any()}
    return [move for move in moves if move.segment in near]


def _strongest_first(moves: list[Move]) -> list[Move]:
    return sorted(moves, key=lambda move: -move.evidence.sampling_z)
