"""Behaviour drift rules: the releases that they judge, and the evidence in their messages."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from behaviour_assets.analysis.alerts import drift_reading, moved
from behaviour_assets.analysis.alerts_traffic import is_named, is_out_of_service, releases_in_window
from behaviour_assets.analysis.bands import CounterVerdict
from behaviour_assets.analysis.comparison import View, compare
from behaviour_assets.analysis.detections import beyond_band
from behaviour_assets.analysis.incidents import ALL_TRAFFIC, Reading
from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.api.alerting.observation import Evidence, Observation
from behaviour_assets.api.links import release_url, viewer_url
from behaviour_assets.api.reader import Reader
from behaviour_assets.model.cells import NO_RELEASE, Release
from behaviour_assets.model.counters import SENSITIVITIES
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.settings.alerts import DriftRule
from behaviour_assets.model.times import MINUTE, duration_text, iso
from behaviour_assets.model.wording import figure, ratio_text
from behaviour_assets.notify.messages import Line

HANDOVER = 10 * MINUTE
"""How long a release that has a successor must be silent to be out of service. That is the expected end of one."""
OUT_OF_SERVICE = "out of service: its traffic has stopped while that of other releases goes on"

_BEHAVIOURS_SHOWN = 5
_EXAMPLES = 3


def observe_drift(rule: DriftRule, reader: Reader, followed: Collection[Release]) -> Iterator[Observation]:
    """`followed` are the releases with an open incident, which stay watched when a newer one becomes current."""
    history, view = reader.history, _view(rule, reader)
    streams = sorted({release.stream for release in history.releases})
    chosen = {stream: list(_chosen(rule, reader, stream, view)) for stream in streams}
    idle = [stream for stream in streams if not chosen[stream]]
    if len(idle) == len(streams):
        idle = [ALL_TRAFFIC.stream]
    elif view.cut:
        idle = []  # the cut is not about these streams
    scope = f" that matches {view.cut}" if view.cut else ""
    for stream in idle:
        reason = f"no release has a settled trace{scope} in the last {duration_text(rule.window)}"
        yield Observation(Reading.without_value(Release(stream, NO_RELEASE), reason))
    for stream in streams:
        for release, has_stopped in chosen[stream]:
            yield _observe(rule, reader, release, view, has_stopped)
    listed = {release for releases in chosen.values() for release, _ in releases}
    for release in followed:
        if release not in listed and release in history and is_named(release, view):
            silence = min(HANDOVER, rule.out_of_service_after) if rule.releases == "current" else None
            has_stopped = is_out_of_service(history, release, view, silence or rule.out_of_service_after)
            yield _observe(rule, reader, release, view, has_stopped)._replace(is_listed=False)


def _view(rule: DriftRule, reader: Reader) -> View:
    view = reader.default_view(Cut.parse(rule.cut))
    sensitivity = SENSITIVITIES[rule.sensitivity] if rule.sensitivity else view.sensitivity
    sensitivity = replace(sensitivity, minimum=rule.minimum_traces or sensitivity.minimum)
    return replace(view, sensitivity=sensitivity, since=max(0, reader.now - rule.window), until=reader.now)


def _chosen(rule: DriftRule, reader: Reader, stream: str, view: View) -> Iterator[tuple[Release, bool]]:
    """The releases that the rule judges in a stream, each with whether it is out of service."""
    # Whoever names a release in the cut wants it judged for as long as it has traces in the window.
    is_pinned = any(not term.negated for term in view.cut.only("release").terms)
    for release in releases_in_window(reader.history, stream, view):
        has_stopped = not is_pinned and is_out_of_service(reader.history, release, view, rule.out_of_service_after)
        if rule.releases == "current":
            yield release, has_stopped
            return
        if not has_stopped:
            yield release, False


def _observe(rule: DriftRule, reader: Reader, release: Release, view: View, has_stopped: bool) -> Observation:
    observation = _judge(rule, reader, release, view)
    if not has_stopped:
        return observation
    stopped = replace(observation.reading, state="out_of_service", text=OUT_OF_SERVICE, reason=OUT_OF_SERVICE)
    return Observation(stopped)


def _judge(rule: DriftRule, reader: Reader, release: Release, view: View) -> Observation:
    try:
        against = reader.find_reference(rule.against, release)
    except BehaviourError:
        against = None
    # A prefix will do at a prompt, but a rule that says 2.1 must not come to mean 2.10, or another stream's 2.1.
    if against is None or (isinstance(against, Release) and against != Release(release.stream, rule.against)):
        return Observation(Reading.without_value(release, f"the reference {rule.against!r} is not stored"))
    if against == release:
        return Observation(Reading.without_value(release, "the release is the rule's own reference"))
    verdict = Verdict.of(compare(reader.history, release, replace(view, against=against)))
    return Observation(drift_reading(rule, verdict), partial(_evidence, rule, reader, verdict))


def _evidence(rule: DriftRule, reader: Reader, verdict: Verdict) -> Evidence:
    settings, comparison = reader.settings, verdict.comparison
    rows = [row for row in moved(rule, verdict) if rule.is_crossed_by(row.ratio or 0)]
    behaviours = [_behaviour_facts(verdict, row) for row in rows]
    examples = list(dict.fromkeys(trace for facts in behaviours for trace in facts["examples"]))[:_EXAMPLES]
    since = iso(comparison.view.since or 0)
    url = release_url(settings, comparison.release, against=verdict.reference, cut=rule.cut or None, since=since)
    lines = [
        *map(Line, verdict.warnings),
        *(Line(_behaviour_line(row)) for row in rows[:_BEHAVIOURS_SHOWN]),
        *([Line(f"And {len(rows) - _BEHAVIOURS_SHOWN} more.")] if len(rows) > _BEHAVIOURS_SHOWN else []),
        Line(verdict.samples_line),
        *(Line(f"Example: {trace}", viewer_url(settings, trace)) for trace in examples),
        Line("Details:", url),
    ]
    facts = {name: getattr(verdict, name) for name in ("reference", "traces", "reference_traces")}
    return Evidence(lines, facts | {"behaviours": behaviours, "examples": examples, "url": url})


def _behaviour_facts(verdict: Verdict, row: CounterVerdict) -> dict[str, Any]:
    sample = verdict.comparison.sample
    newest = np.flatnonzero(beyond_band(sample, row))[::-1][:_EXAMPLES]
    figures = {name: getattr(row, name) for name in ("counter", "key", "mean", "reference_mean", "h", "ratio")}
    return figures | {"examples": sample.rows["trace_id"].take(newest).to_pylist()}


def _behaviour_line(row: CounterVerdict) -> str:
    before, after = figure(row.counter, row.reference_mean), figure(row.counter, row.mean)
    return f"{row.behaviour.title}: {before} to {after} ({ratio_text(row.ratio)} x band)"
