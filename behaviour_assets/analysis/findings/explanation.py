"""Everything that is said beside the bands."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from behaviour_assets.analysis.bands import CounterVerdict
from behaviour_assets.analysis.comparison import Comparison
from behaviour_assets.analysis.findings.mix import Change, only_mix
from behaviour_assets.analysis.findings.notes import few_hours_notes, instrumentation_notes, share_notes, tool_notes
from behaviour_assets.analysis.findings.results import Finding, Note, Story
from behaviour_assets.analysis.findings.screen import screen
from behaviour_assets.analysis.findings.search import Limits, tests_in
from behaviour_assets.analysis.findings.steps import find_steps
from behaviour_assets.analysis.findings.stories import tell_stories
from behaviour_assets.analysis.findings.traffic import Traffic
from behaviour_assets.analysis.samples import EMPTY_SAMPLE, Sample
from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.model.counters import Behaviour
from behaviour_assets.model.settings.findings import FindingOptions
from behaviour_assets.model.wording import counted


@dataclass(frozen=True)
class Explanation:
    comparison: Comparison
    compared: bool = False
    """False without a reference or below the minimum. Then having no findings says nothing."""
    tests: int = 0
    """The pairs of counter and segment that were tested."""
    stories: Sequence[Story] = ()
    notes: Sequence[Note] = ()
    mix_changes: dict[Behaviour, Change] = field(default_factory=dict)
    """The figures behind `mix_only`."""

    @property
    def findings(self) -> list[Finding]:
        """Story by story, the strongest first."""
        return [finding for story in self.stories for finding in story.findings]

    @property
    def mix_only(self) -> list[Behaviour]:
        """The counters that are outside their bands only because the traffic differs."""
        return list(self.mix_changes)

    @property
    def mix_text(self) -> str | None:
        titles = "; ".join(behaviour.title for behaviour in self.mix_changes)
        return f"Outside only because the traffic differs, not the behaviour: {titles}." if titles else None

    @property
    def steps(self) -> list[Note]:
        return [note for note in self.notes if note.kind == "step"]

    @property
    def status(self) -> str:
        if self.compared:
            return "changed" if self.stories else "unchanged"
        return "below_minimum" if self.comparison.reference else "no_baseline"

    @property
    def headline(self) -> str:
        if not self.compared:
            return f"Findings need a reference, and {self.comparison.view.sensitivity.minimum} settled traces a side."
        if not self.stories:
            return f"No finding against {self.comparison.reference}, in {counted(self.tests, 'test')}."
        changes = counted(len(self.stories), "change")
        return f"Found {changes} against {self.comparison.reference} ({counted(len(self.findings), 'finding')}):"

    def to_dict(self) -> dict[str, Any]:
        comparison = self.comparison
        return {
            "release": comparison.release.name,
            "stream": comparison.release.stream or None,
            "reference": comparison.reference.name if comparison.reference else None,
            "status": self.status,
            "tests": self.tests,
            "findings": [asdict(finding) | {"examples": list(finding.examples)} for finding in self.findings],
            "mix_only": [behaviour._asdict() for behaviour in self.mix_only],
            "notes": [note.to_dict() for note in self.notes],
            "stories": [story.to_dict() for story in self.stories],
        }


def explain(
    comparison: Comparison, options: FindingOptions, bands: Sequence[CounterVerdict] | None = None
) -> Explanation:
    """`bands` are the verdict's rows, or just those outside, for a caller that has them already."""
    limits = Limits.of(comparison.view.sensitivity, options)
    if len(comparison.sample) < limits.minimum:
        return Explanation(comparison)
    rows = Verdict.of(comparison).rows if bands is None else bands
    breaches = tuple((row.behaviour, row.h or 0) for row in rows if row.status == "outside")
    # The verdict that `run` prints is mostly of the same two samples as its last day's findings.
    found = comparison.sample.once(_search, weakref.ref(comparison.reference_sample), limits, options, breaches)
    return found(comparison)


def _search(
    release: Sample,
    held: "weakref.ref[Sample]",
    limits: Limits,
    options: FindingOptions,
    breaches: Sequence[tuple[Behaviour, float]],
) -> Callable[[Comparison], Explanation]:
    """The reference is held weakly, or each release's sample would keep all the earlier ones alive."""
    reference = held() or EMPTY_SAMPLE
    compared = len(reference) >= limits.minimum
    traffic = Traffic(reference if compared else EMPTY_SAMPLE, release, options)
    recording = list(instrumentation_notes(traffic)) if compared else []
    spoilt = {behaviour for note in recording for behaviour in note.behaviours}
    screened = screen(traffic, [each for each in traffic.behaviours if each not in spoilt], limits.minimum)
    steps = find_steps(traffic, screened, limits)
    if not compared:
        return partial(Explanation, notes=steps)

    stories = tell_stories(traffic, screened, limits)
    mix_changes = {}
    if traffic.profile.any():
        changed = spoilt | {finding.behaviour for story in stories for finding in story.findings}
        changed |= {behaviour for step in steps for behaviour in step.behaviours}
        mix_changes = only_mix(traffic, {behaviour: h for behaviour, h in breaches if behaviour not in changed})
    doubts = () if stories else few_hours_notes(traffic, screened, limits)
    notes = [*steps, *doubts, *tool_notes(traffic), *recording, *share_notes(traffic)]
    tests = tests_in(screened.z)
    return partial(Explanation, compared=True, tests=tests, stories=stories, notes=notes, mix_changes=mix_changes)
