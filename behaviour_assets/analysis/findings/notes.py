"""What else differs between two samples: their tools, instrumentation, models and traffic."""

from collections.abc import Iterator

import numpy as np

from behaviour_assets.analysis.arrays import Flags
from behaviour_assets.analysis.findings.contrast import Contrast
from behaviour_assets.analysis.findings.phrases import percent
from behaviour_assets.analysis.findings.results import Note
from behaviour_assets.analysis.findings.screen import Screen
from behaviour_assets.analysis.findings.search import Limits
from behaviour_assets.analysis.findings.stories import tell_stories
from behaviour_assets.analysis.findings.traffic import Reading, Traffic
from behaviour_assets.analysis.samples import missing_in
from behaviour_assets.model.counters import COUNTERS, EXITS, Behaviour
from behaviour_assets.model.findings import NoteKind
from behaviour_assets.model.wording import counted

_CHANCE = 0.02
_MOST_OF_A_KIND = 10
_CLEAR_Z = 4
_NOTED_COVERAGE, _SPOILT_COVERAGE = 0.2, 0.5
_NOTED_SHARE = 0.1
_FEW_HOURS = 12

_RECORDED = {
    "content": ("content capture (tool input)", Behaviour("max_call_repeats"), "runs that call a tool"),
    "cost": ("a cost", Behaviour("cost"), "runs"),
    "exit_status": ("an exit status", Behaviour("exit", next(iter(EXITS))), "runs"),
}
_RESTS_ON = {"content": {c.id for c in COUNTERS.values() if c.needs_content}, "cost": {"cost"}, "exit_status": {"exit"}}


def few_hours_notes(traffic: Traffic, screen: Screen, limits: Limits) -> Iterator[Note]:
    """For samples with no finding: a change that only the assumed noise between hours keeps from being one."""
    if len(np.unique(traffic.cell_hour)) <= _FEW_HOURS:
        for story in tell_stories(traffic, screen, limits._replace(hourly_noise=0))[:1]:
            text = (
                f"{story.text}. So few hours cannot tell this from the noise of live traffic, so it is no finding. "
                "For test runs on fixed inputs, set `findings: {hourly_noise: 0}`"
            )
            behaviours = tuple(dict.fromkeys(finding.behaviour for finding in story.findings))
            yield Note("few_hours", text, story.segment, behaviours=behaviours, examples=story.examples)


def tool_notes(traffic: Traffic) -> Iterator[Note]:
    """Tools that one side alone calls, on too many traces for the other to have missed them by chance."""
    release, reference = traffic.release, traffic.reference
    tools = len(release.tool_traces | reference.tool_traces)
    kind: NoteKind
    for kind, has, lacks in (("new_tool", release, reference), ("vanished_tool", reference, release)):
        alone = sorted((-runs, tool) for tool, runs in has.tool_traces.items() if tool not in lacks.tool_traces)
        for _, tool in alone[:_MOST_OF_A_KIND]:
            if (len(has) / len(traffic.rows)) ** (runs := has.tool_traces[tool]) <= _CHANCE / tools:
                used = f"{runs:,} of {counted(len(has), 'run')}"
                text = (
                    f"New tool {tool}: {used} call it, and none of the reference did"
                    if has is release
                    else f"Tool {tool} vanished: {used} of the reference called it, and none does now"
                )
                yield Note(kind, text, behaviours=(Behaviour("uses_tool", tool),), details={"tool": tool, "runs": runs})


def instrumentation_notes(traffic: Traffic) -> Iterator[Note]:
    """A note lists the counters that cannot be compared, where the difference is that large."""
    for name, (words, probe, runs) in _RECORDED.items():
        if len(missing_in(values := traffic.values(probe))) in (0, len(values)):
            continue
        present = ~np.isnan(values)
        could = traffic.values(Behaviour("tool_calls")) > 0 if name == "content" else True
        reading = Reading(traffic, Behaviour("has_error"), np.where(could, present, np.nan))
        contrast = Contrast(traffic.cell_profile, traffic.cell_in_release, reading.count)
        gap = abs(contrast.difference(reading.total))
        if gap < _NOTED_COVERAGE / 4 or abs(contrast.z(reading.total, reading.total)) < _CLEAR_Z:
            continue
        now, before = (float(np.nanmean(reading.values[side])) for side in (traffic.in_release, ~traffic.in_release))
        if gap >= _NOTED_COVERAGE or not now or not before:
            spoilt = [
                each for each in traffic.behaviours if each.counter in _RESTS_ON[name] and gap >= _SPOILT_COVERAGE
            ]
            text = f"Instrumentation changed: {percent(now)} of {runs} have {words}, against {percent(before)} before"
            text += " (a model may lack its `prices`)" * (name == "cost")
            yield Note(
                "instrumentation",
                text + "; the counters that need it are not compared" * bool(spoilt),
                behaviours=tuple(spoilt),
                details={"field": name, "share": now, "reference_share": before},
            )


def share_notes(traffic: Traffic) -> Iterator[Note]:
    """Models, and kinds of traffic, whose share of the runs moved."""
    moved = []
    for segment in traffic.segments:
        if segment.term and (segment.is_traffic or segment.term.key == "model"):
            now, before = _shares(segment.traces, traffic)
            pooled = segment.traces.mean()
            error = np.sqrt(pooled * (1 - pooled) * (1 / len(traffic.release) + 1 / len(traffic.reference)))
            if abs(now - before) >= max(_CLEAR_Z * error, _NOTED_SHARE if now and before else 0):
                moved.append((segment.term, now, before))
    for term, now, before in sorted(moved, key=lambda move: -abs(move[1] - move[2]))[:_MOST_OF_A_KIND]:
        figures = f"{percent(before)} to {percent(now)} of runs"
        details = {"share": now, "reference_share": before}
        if term.key == "model":
            yield Note("model", f"Model {term.values[0]} went from {figures}", str(term), details=details)
        else:
            unmatched = "" if before else ", and has nothing to be compared with"
            yield Note("traffic", f"Traffic of {term} went from {figures}{unmatched}", str(term), details=details)


def _shares(traces: Flags, traffic: Traffic) -> tuple[float, float]:
    return float(traces[len(traffic.reference) :].mean()), float(traces[: len(traffic.reference)].mean())
