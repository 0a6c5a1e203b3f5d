"""Findings, and their calibration."""

from collections.abc import Sequence
from typing import Unpack

from behaviour_assets.analysis.bands import CounterVerdict
from behaviour_assets.analysis.comparison import Comparison
from behaviour_assets.analysis.findings.calibration import Calibration, calibrate
from behaviour_assets.analysis.findings.explanation import Explanation, explain
from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.api.reader import Reader, Terms
from behaviour_assets.api.side_by_side import side_by_side
from behaviour_assets.api.work import Progress, no_progress
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.errors import BehaviourError


class Explanations(Workspace):
    def explain(self, release: str | None = None, **terms: Unpack[Terms]) -> Explanation:
        """Where and why a release behaves differently from its reference."""
        return self.explained_verdict(release, **terms)[1]

    def explained_verdict(self, release: str | None = None, **terms: Unpack[Terms]) -> tuple[Verdict, Explanation]:
        """`verdict` and `explain`, from one reading of the store."""
        return explained_verdict(Reader(self), release, **terms)

    def calibrate(
        self,
        release: str | None = None,
        *,
        splits: int | None = None,
        progress: Progress = no_progress,
        **terms: Unpack[Terms],
    ) -> Calibration:
        """False alarms and the smallest visible changes, on the release's reference, or on itself if it has none."""
        if splits is not None and splits < 1:
            raise BehaviourError(f"splits must be at least 1, not {splits}")
        comparison = Reader(self).comparison(release, **terms)
        return calibrate(comparison, self.settings.findings, splits, progress, side_by_side)


def explained_verdict(
    reader: Reader, release: str | None = None, **terms: Unpack[Terms]
) -> tuple[Verdict, Explanation]:
    verdict = Verdict.of(reader.comparison(release, **terms))
    return verdict, explanation_of(reader, verdict.comparison, verdict.rows)


def explanation_of(
    reader: Reader, comparison: Comparison, bands: Sequence[CounterVerdict] | None = None
) -> Explanation:
    """`bands` are the rows of the comparison's verdict, which saves judging it again."""
    return explain(comparison, reader.settings.findings, bands)
