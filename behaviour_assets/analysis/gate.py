"""The gate's decision: a failure outranks "cannot judge", and only what was judged can pass."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from behaviour_assets.analysis.alerts import breach_text
from behaviour_assets.analysis.findings.explanation import Explanation
from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.model.cells import Release
from behaviour_assets.model.controls import ControlResult

Outcome = Literal["pass", "fail", "cannot_judge"]
EXIT_STATUSES: dict[Outcome, int] = {"fail": 1, "cannot_judge": 3, "pass": 0}
"""In order of precedence."""


class Check(NamedTuple):
    name: str
    """`bands`, `findings` or `control:NAME`."""
    status: Outcome
    text: str
    details: tuple[str, ...] = ()
    may_change: bool = False
    """True if more of the release's traces may give another status."""
    stream: str | None = None


class Judgement(NamedTuple):
    """The checks of one release. It has no verdict if it or its reference is not stored."""

    release: Release | None
    checks: Sequence[Check]
    verdict: Verdict | None = None
    explanation: Explanation | None = None

    @classmethod
    def of_nothing(cls, release: Release | None, cause: str) -> "Judgement":
        return cls(release, [Check("bands", "cannot_judge", cause, may_change=True)])

    @property
    def status(self) -> Outcome:
        return _worst(check.status for check in self.checks)


@dataclass(frozen=True)
class GateResult:
    judgements: Sequence[Judgement]
    """One for each stream that was judged."""
    controls: Sequence[Check]
    warnings: Sequence[str] = ()

    @property
    def checks(self) -> list[Check]:
        of_releases = (
            check._replace(stream=each.release.stream or None if each.release else None)
            for each in self.judgements
            for check in each.checks
        )
        return [*of_releases, *self.controls]

    @property
    def verdict(self) -> Verdict | None:
        """Of the release that did worst."""
        return self._leading.verdict

    @property
    def explanation(self) -> Explanation | None:
        return self._leading.explanation

    @property
    def status(self) -> Outcome:
        return _worst(check.status for check in self.checks)

    @property
    def exit_status(self) -> int:
        return EXIT_STATUSES[self.status]

    @property
    def is_worth_waiting_for(self) -> bool:
        """A release's own control may fail on its first few traces, so it is heard once the bands can be judged."""
        failed = [check for check in self.checks if check.status == "fail"]
        undecided = [check for check in self.checks if check.status == "cannot_judge" and check.may_change]
        if failed:
            return all(check.may_change for check in failed) and any(check.name == "bands" for check in undecided)
        return bool(undecided)

    @property
    def headline(self) -> str:
        deciding = [each for each in self.judgements if each.status == self.status] or self.judgements
        names = [str(each.release) for each in deciding if each.release]
        subject = f"release{'s' * (len(names) > 1)} {', '.join(names)}" if names else "the release"
        verb = {"pass": "passes", "fail": "fails", "cannot_judge": "cannot judge"}[self.status]
        return f"The gate {verb} {subject}."

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "exit_status": self.exit_status,
            "release": self.verdict and self.verdict.release,
            "reference": self.verdict and self.verdict.reference,
            "releases": [
                {"release": each.release.name, "stream": each.release.stream or None, "status": each.status}
                for each in self.judgements
                if each.release
            ],
            "checks": [
                {name: getattr(check, name) for name in ("name", "stream", "status", "text")}
                | {"details": list(check.details)}
                for check in self.checks
            ],
            "warnings": list(self.warnings),
            "verdict": self.verdict and self.verdict.to_dict(),
            "explanation": self.explanation and self.explanation.to_dict(),
        }

    @property
    def _leading(self) -> Judgement:
        worst = _worst(each.status for each in self.judgements)
        return next(each for each in self.judgements if each.status == worst)


def _worst(outcomes: Iterable[Outcome]) -> Outcome:
    return min(outcomes, key=list(EXIT_STATUSES).index)


def bands_check(verdict: Verdict, explanation: Explanation, settling: str | None) -> Check:
    """`settling` says when the release's fresh traces settle, if it has any."""
    if verdict.comparison.view.against == verdict.comparison.release:
        text = f"Release {verdict.comparison.release} would be compared with itself."
        return Check("bands", "cannot_judge", text, may_change=True)
    if verdict.status in ("inside", "outside"):
        breaches = (breach_text(row, explanation) for row in verdict.outside)
        status: Outcome = "pass" if verdict.status == "inside" else "fail"
        return Check("bands", status, verdict.headline, (*breaches, verdict.samples_line))
    lacks_only_a_baseline = verdict.reference is None and verdict.traces >= verdict.comparison.view.sensitivity.minimum
    details = (verdict.samples_line, *filter(None, [settling]))
    return Check("bands", "cannot_judge", verdict.headline, details, may_change=not lacks_only_a_baseline)


def findings_check(explanation: Explanation) -> Check:
    stories = (
        story.text + (f" (example: {story.examples[0]})" if story.examples else "") for story in explanation.stories
    )
    details = (*stories, *(note.text for note in explanation.notes))
    return Check("findings", "fail" if explanation.findings else "pass", explanation.headline, details)


def control_check(result: ControlResult) -> Check:
    outcomes: dict[str, Outcome] = {"pass": "pass", "fail": "fail"}
    status = outcomes.get(result.status, "cannot_judge")
    return Check(f"control:{result.name}", status, result.text, may_change=status != "fail" or bool(result.release))
