"""Behaviour drift rules: the releases that they judge, and against what."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial

from behaviour_assets.analysis.alerts import drift_reading, firing_behaviours, unmeasured, with_findings
from behaviour_assets.analysis.alerts_traffic import is_named, is_out_of_service, releases_in_window
from behaviour_assets.analysis.comparison import View, compare, draw_sample
from behaviour_assets.analysis.incidents import ALL_TRAFFIC, Incident, Reading
from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.api.alerting.drift_evidence import drift_evidence
from behaviour_assets.api.alerting.observation import Observation
from behaviour_assets.api.explain import explanation_of
from behaviour_assets.api.reader import Reader
from behaviour_assets.model.cells import NO_RELEASE, Release
from behaviour_assets.model.counters import SENSITIVITIES, Behaviour
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.settings.alerts import DriftRule
from behaviour_assets.model.times import duration_text


def observe_drift(rule: DriftRule, reader: Reader, followed: Mapping[Release, Incident]) -> Iterator[Observation]:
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
            yield _observe(rule, reader, release, view, has_stopped, followed.get(release))
    listed = {release for releases in chosen.values() for release, _ in releases}
    for release in followed:
        if release not in listed and release in history and is_named(release, view):
            has_stopped = is_out_of_service(
                history, release, view, rule.out_of_service_after, has_successor=rule.releases == "current"
            )
            yield _observe(rule, reader, release, view, has_stopped, followed[release])._replace(is_listed=False)


def _view(rule: DriftRule, reader: Reader) -> View:
    view = reader.default_view(Cut.parse(rule.cut))
    sensitivity = SENSITIVITIES[rule.sensitivity] if rule.sensitivity else view.sensitivity
    sensitivity = replace(sensitivity, minimum=rule.minimum_traces or sensitivity.minimum)
    return replace(view, sensitivity=sensitivity, since=max(0, reader.now - rule.window), until=reader.now)


def _chosen(rule: DriftRule, reader: Reader, stream: str, view: View) -> Iterator[tuple[Release, bool]]:
    """The releases that the rule judges in a stream, each with whether it is out of service."""
    # Whoever names a release in the cut wants it judged for as long as it has traces in the window.
    is_pinned = any(not term.negated for term in view.cut.only("release").terms)
    minimum = view.sensitivity.minimum
    for number, release in enumerate(releases_in_window(reader.history, stream, view)):
        has_stopped = not is_pinned and is_out_of_service(
            reader.history, release, view, rule.out_of_service_after, has_successor=False
        )
        if rule.releases == "current":
            # A few traces from a laptop must not end the watch on the release that serves.
            is_stray = has_stopped and len(draw_sample(reader.history, release, replace(view, cap=minimum))) < minimum
            if not (is_stray and number):
                yield release, has_stopped
            if not is_stray:
                return
        elif not has_stopped:
            yield release, False


def _observe(
    rule: DriftRule, reader: Reader, release: Release, view: View, has_stopped: bool, incident: Incident | None
) -> Observation:
    observation = _judge(rule, reader, release, view, None if has_stopped else incident)
    return Observation(observation.reading.out_of_service()) if has_stopped else observation


def _judge(rule: DriftRule, reader: Reader, release: Release, view: View, incident: Incident | None) -> Observation:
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
    reading = drift_reading(rule, verdict)
    explanation = cache(partial(explanation_of, reader, verdict.comparison, verdict.rows))
    if rule.findings or rule.steps:
        reading = with_findings(reading, rule, explanation())
    if incident and reading.state == "quiet" and (lost := _fired_and_lost(rule, reader, verdict, incident)):
        names = ", ".join(behaviour.title for behaviour in lost)
        return Observation(Reading.without_value(release, f"what fired can no longer be measured: {names}"))
    return Observation(reading, partial(drift_evidence, rule, reader.settings, verdict, explanation))


def _fired_and_lost(rule: DriftRule, reader: Reader, verdict: Verdict, incident: Incident) -> list[Behaviour]:
    """A loop does not end because content capture was turned off, though the other counters are quiet."""
    if not (lost := unmeasured(rule, verdict)):
        return []
    told = incident.notified_at
    view = replace(verdict.comparison.view, now=told, since=max(0, told - rule.window), until=told)
    then = Verdict.of(compare(reader.history, verdict.comparison.release, view))
    fired = firing_behaviours(rule, then, cache(partial(explanation_of, reader, then.comparison, then.rows)))
    # Where late traces have since hidden what fired, it may have been any of them.
    return [behaviour for behaviour in lost if behaviour in fired or not fired]
