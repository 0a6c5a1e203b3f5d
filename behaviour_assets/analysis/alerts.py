"""The value of a Behaviour drift rule: the largest band ratio among the counters that it watches."""

from collections.abc import Callable
from dataclasses import replace

from behaviour_assets.analysis.bands import CounterVerdict, set_bands
from behaviour_assets.analysis.findings.explanation import Explanation
from behaviour_assets.analysis.findings.results import Note, Story
from behaviour_assets.analysis.incidents import Reading
from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.model.counters import Behaviour
from behaviour_assets.model.settings.alerts import DriftRule
from behaviour_assets.model.wording import counted, figure, ratio_text


def drift_reading(rule: DriftRule, verdict: Verdict) -> Reading:
    release = verdict.comparison.release
    if reason := _why_no_value(rule, verdict):
        return Reading.without_value(release, reason)
    value = max((row.ratio or 0.0 for row in moved(rule, verdict)), default=0.0)
    text = f"{ratio_text(value)} x band against {verdict.reference}"
    return Reading(release, "firing" if rule.is_crossed_by(value) else "quiet", text, value, rule.threshold)


def with_findings(reading: Reading, rule: DriftRule, explanation: Explanation) -> Reading:
    """Findings and steps fire where the rule asks for them. The value stays the bands'."""
    found = {
        "change": len(watched_stories(rule, explanation)) if rule.findings else 0,
        "step": len(watched_steps(rule, explanation)) if rule.steps else 0,
    }
    if causes := " and ".join(counted(number, noun) for noun, number in found.items() if number):
        return replace(reading, state="firing", text=f"found {causes}; {reading.text}")
    comparison = explanation.comparison
    # Steps need no reference, and without this the incident of a first release could never resolve.
    if rule.steps and comparison.reference is None and len(comparison.sample) >= comparison.view.sensitivity.minimum:
        return replace(reading, state="quiet", text=f"found no step; {reading.text}")
    return reading


def watched_stories(rule: DriftRule, explanation: Explanation) -> list[Story]:
    return [
        story
        for story in explanation.stories
        if any(
            not finding.supporting and rule.watches(finding.behaviour) and rule.minds(finding.behaviour_part)
            for finding in story.findings
        )
    ]


def watched_steps(rule: DriftRule, explanation: Explanation) -> list[Note]:
    return [
        note
        for note in explanation.steps
        if any(map(rule.watches, note.behaviours)) and rule.minds(note.details["mean"] - note.details["earlier_mean"])
    ]


def moved(rule: DriftRule, verdict: Verdict) -> list[CounterVerdict]:
    """The watched counters that moved in a watched direction, the largest ratio first."""
    rows = [
        row
        for row in verdict.rows
        if row.ratio and rule.watches(row.behaviour) and rule.minds((row.mean or 0) - (row.reference_mean or 0))
    ]
    return sorted(rows, key=lambda row: -(row.ratio or 0))


def firing_behaviours(rule: DriftRule, verdict: Verdict, explain: Callable[[], Explanation]) -> set[Behaviour]:
    found = {row.behaviour for row in moved(rule, verdict) if rule.is_crossed_by(row.ratio or 0)}
    if rule.findings:
        found.update(finding.behaviour for story in watched_stories(rule, explain()) for finding in story.findings)
    if rule.steps:
        found.update(behaviour for note in watched_steps(rule, explain()) for behaviour in note.behaviours)
    return found


def unmeasured(rule: DriftRule, verdict: Verdict) -> list[Behaviour]:
    """The watched behaviours that have a band, and too few values in the release to be held against it."""
    comparison = verdict.comparison
    bands = set_bands(comparison.reference_sample, comparison.sample, comparison.view.sensitivity)
    banded = {Behaviour(band.counter, band.key) for band in bands if band.status is None}
    return [
        row.behaviour
        for row in verdict.rows
        if row.ratio is None and rule.watches(row.behaviour) and row.behaviour in banded
    ]


def breach_text(row: CounterVerdict, explanation: Explanation) -> str:
    before, after = figure(row.counter, row.reference_mean), figure(row.counter, row.mean)
    mix = ", only mix" if row.behaviour in explanation.mix_only else ""
    return f"{row.behaviour.title}: {before} to {after} ({ratio_text(row.ratio)} x band{mix})"


def _why_no_value(rule: DriftRule, verdict: Verdict) -> str | None:
    minimum = verdict.comparison.view.sensitivity.minimum
    if verdict.reference is None:
        return f"no baseline yet: that takes an earlier release with {minimum} settled traces"
    watched = [row for row in verdict.rows if rule.watches(row.behaviour)]
    if any(row.ratio is not None for row in watched):
        return None
    statuses = {row.status for row in watched}
    if "below_minimum" in statuses or not verdict.traces or not verdict.reference_traces:
        sizes = f"{counted(verdict.traces, 'trace')} against {verdict.reference_traces:,} of {verdict.reference}"
        return f"too few traces for a band: {sizes}, and each side needs {minimum} with a value"
    if "needs_content" in statuses:
        return "the watched behaviours need content capture"
    if statuses:
        return "the watched behaviours have no value on most runs"
    return "none of the watched behaviours is measured: a tool must be in 5 % of runs, and an exit needs exit statuses"
