"""The verdict on a release, as users receive it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from behaviour_assets.analysis.bands import CounterVerdict, judge, release_status, set_bands
from behaviour_assets.analysis.comparison import Comparison
from behaviour_assets.model.times import iso, to_datetime
from behaviour_assets.model.wording import counted

_FIGURES = ("mean", "reference_mean", "h", "ratio")
_COUNTER_FIELDS = ("counter", "key", "guard", "status", *_FIGURES)


@dataclass(frozen=True)
class Verdict:
    comparison: Comparison
    rows: tuple[CounterVerdict, ...]
    """Empty where there is no baseline."""

    @classmethod
    def of(cls, comparison: Comparison) -> "Verdict":
        if comparison.reference is None:
            return cls(comparison, ())
        sensitivity = comparison.view.sensitivity
        bands = set_bands(comparison.reference_sample, comparison.sample, sensitivity)
        return cls(comparison, tuple(judge(comparison.sample, bands, sensitivity)))

    @property
    def release(self) -> str:
        return self.comparison.release.name

    @property
    def reference(self) -> str | None:
        return self.comparison.reference.name if self.comparison.reference else None

    @property
    def status(self) -> str:
        return release_status(self.rows)

    @property
    def traces(self) -> int:
        return len(self.comparison.sample)

    @property
    def reference_traces(self) -> int | None:
        return len(self.comparison.reference_sample) if self.comparison.reference else None

    @property
    def capped(self) -> bool:
        return self.comparison.sample.capped or self.comparison.reference_sample.capped

    @property
    def rules(self) -> dict[str, int]:
        return self.comparison.sample.rule_counts()

    @property
    def judged(self) -> list[CounterVerdict]:
        """The behaviours that have a band. Guards are not behaviours."""
        return [row for row in self.rows if not row.guard and row.ratio is not None]

    @property
    def outside(self) -> list[CounterVerdict]:
        """The behaviours outside their bands, the largest ratio first."""
        return [row for row in self.judged if row.status == "outside"]

    @property
    def counters(self) -> pd.DataFrame:
        return pd.DataFrame(self._counter_records(), columns=_COUNTER_FIELDS).astype(dict.fromkeys(_FIGURES, float))

    @property
    def headline(self) -> str:
        release, minimum = f"Release {self.comparison.release}", self.comparison.view.sensitivity.minimum
        if self.status == "no_baseline":
            return f"{release}: No baseline yet. That takes an earlier release with {minimum} settled traces."
        if self.status == "below_minimum":
            return f"{release}: Below the minimum. It and {self.reference} each need {minimum} settled traces."
        if self.status == "inside":
            return (
                f"{release} is inside its bands against {self.reference}, on all {len(self.judged)} judged behaviours."
            )
        share = f"{len(self.outside)} of {len(self.judged)}"
        return f"{release} is outside its bands against {self.reference}, on {share} behaviours."

    @property
    def samples_line(self) -> str:
        view, last_start = self.comparison.view, self.comparison.sample.last_start
        parts = [
            counted(self.traces, "trace") + (f" against {self.reference_traces:,}" if self.reference else ""),
            *([f"data through {to_datetime(last_start):%Y-%m-%d %H:%M} UTC"] if last_start else []),
            *([f"cut {view.cut}"] if view.cut else []),
            f"sensitivity {view.sensitivity.name}",
        ]
        return "; ".join(parts) + "."

    @property
    def warnings(self) -> list[str]:
        """What a reader must know before the figures."""
        comparison = self.comparison
        sides = {self.release: comparison.sample, self.reference: comparison.reference_sample}
        agents = [set(pc.unique(sample.rows["agent"]).drop_null().to_pylist()) for sample in sides.values()]
        warnings = []
        if comparison.view.cut and not self.traces:
            warnings.append(f"No settled trace of {self.release} matches the cut {comparison.view.cut}.")
        if len(agents) == 2 and all(agents) and not agents[0] & agents[1]:
            warnings.append(
                f"{self.release} and {self.reference} share no agent, so this compares different agents. "
                "Set `streams: [agent]` to give each agent its own line of releases."
            )
        warnings += [
            f"The sample of {name} hit its cap, and holds the newest {len(sample):,} traces (`sample_cap`)."
            for name, sample in sides.items()
            if sample.capped
        ]
        return warnings

    def to_dict(self) -> dict[str, Any]:
        last_start = self.comparison.sample.last_start
        return {
            "release": self.release,
            "stream": self.comparison.release.stream or None,
            "reference": self.reference,
            "status": self.status,
            "sensitivity": self.comparison.view.sensitivity.name,
            "traces": self.traces,
            "reference_traces": self.reference_traces,
            "capped": self.capped,
            "data_through": None if last_start is None else iso(last_start),
            "warnings": self.warnings,
            "rules": self.rules,
            "counters": self._counter_records(),
        }

    def _counter_records(self) -> list[dict[str, Any]]:
        return [{name: getattr(row, name) for name in _COUNTER_FIELDS} for row in self.rows]
