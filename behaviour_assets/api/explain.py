"""Findings, and their calibration."""

from collections.abc import Sequence
from typing import Unpack

from behaviour_assets.analysis.bands import CounterVerdict
from behaviour_assets.analysis.comparison import Comparison
from behaviour_assets.analysis.findings.explanation import Explanation, explain
from behaviour_assets.api.reader import Reader, Terms
from behaviour_assets.api.workspace import Workspace


class Explanations(Workspace):
    def explain(self, release: str | None = None, **terms: Unpack[Terms]) -> Explanation:
        """Where and why a release behaves differently from its reference."""
        reader = Reader(self)
        return explanation_of(reader, reader.comparison(release, **terms))


def explanation_of(
    reader: Reader, comparison: Comparison, bands: Sequence[CounterVerdict] | None = None
) -> Explanation:
    """`bands` are the rows of the comparison's verdict, which saves judging it again."""
    return explain(comparison, reader.settings.findings, bands)
