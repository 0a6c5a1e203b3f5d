"""Rules of every kind behind one face, and the changes that their readings make to incidents."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from behaviour_assets.analysis.incidents import Change, Incident, Reading, RuleId, next_change
from behaviour_assets.api.alerting.controls import Measures
from behaviour_assets.api.alerting.drift import observe_drift
from behaviour_assets.api.alerting.observation import Observation
from behaviour_assets.api.alerting.silence import observe_silence
from behaviour_assets.api.reader import Reader
from behaviour_assets.model.cells import Release
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.settings.alerts import AlertRule, DriftRule, SilenceRule, ThreadRule

Observer = Callable[[Reader, Mapping[Release, Incident]], Iterator[Observation]]
"""Takes the open incidents, by subject."""


class Watch(NamedTuple):
    id: RuleId
    cooldown: int
    channels: tuple[str, ...]
    observe: Observer

    @classmethod
    def removed(cls, rule: RuleId) -> "Watch":
        """For a rule that left the settings with an incident open."""
        return cls(rule, 0, (), lambda reader, followed: iter(()))

    def changes(
        self, reader: Reader, incidents: Mapping[Release, Incident]
    ) -> Iterator[tuple[Observation, Change | None]]:
        unseen = dict(incidents)
        for observation in self.observe(reader, incidents):
            yield observation, self._change(unseen.pop(observation.reading.subject, None), observation, reader.now)
        for subject, incident in unseen.items():
            withdrawn = Observation(Reading(subject, "withdrawn", "no rule watches this any more"), is_listed=False)
            yield withdrawn, self._change(incident, withdrawn, reader.now)

    def facts(self, reading: Reading) -> dict[str, Any]:
        return {
            "name": self.id.name,
            "metric": self.id.metric,
            "stream": reading.subject.stream or None,
            "release": reading.subject.name or None,
            "value": reading.value,
            "threshold": reading.threshold,
            "firing": reading.state == "firing",
            "state": reading.state,
            "reason": reading.reason,
            "summary": reading.text,
        }

    def _change(self, incident: Incident | None, observation: Observation, now: int) -> Change | None:
        return next_change(incident, observation.reading, now, self.cooldown, self.channels)


def watches_of(settings: Settings, cut: str | Cut | None = None) -> list[Watch]:
    """The rules, then the controls that have channels. `cut` is added to the cut of each."""
    terms = Cut.parse(cut)

    def narrowed(own: str) -> dict[str, str]:
        return {"cut": f"{own} {terms}".strip()}

    rules = [rule.model_copy(update=narrowed(rule.cut)) for rule in settings.alerts]
    controls = [control.model_copy(update=narrowed(control.cut)) for control in settings.controls if control.channels]
    measures = Measures([*controls, *(rule.control for rule in rules if isinstance(rule, ThreadRule))])

    def observer(rule: AlertRule) -> Observer:
        if isinstance(rule, DriftRule):
            return partial(observe_drift, rule)
        if isinstance(rule, SilenceRule):
            return partial(observe_silence, rule)
        return partial(measures.observe_threads, rule)

    return [
        Watch(RuleId(rule.metric, rule.name), rule.cooldown, settings.channels_of(rule), observer(rule))
        for rule in rules
    ] + [
        Watch(RuleId("control", each.name), each.cooldown, each.channels, partial(measures.observe_control, each))
        for each in controls
    ]
