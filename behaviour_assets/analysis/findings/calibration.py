"""What the bands and findings can and cannot see in one release's own traces."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from behaviour_assets.analysis.arrays import NONE, Flags, Integers, Numbers, encode, integers
from behaviour_assets.analysis.bands import band_ratio, band_width, half_intervals
from behaviour_assets.analysis.comparison import Comparison
from behaviour_assets.analysis.findings.explanation import explain
from behaviour_assets.analysis.findings.groups import dense
from behaviour_assets.analysis.findings.search import Limits, against_reference
from behaviour_assets.analysis.findings.traffic import Reading, Traffic
from behaviour_assets.analysis.samples import Sample
from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.model.counters import COUNTERS, Behaviour, Sensitivity
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.settings.findings import FindingOptions
from behaviour_assets.model.times import HOUR

_LEAST_HOURS = 24
_DRAWS = 9
_CAUGHT = 0.8
_RISES = np.geomspace(0.002, 20, 128)
"""What `_Planting` tries, from next to nothing to more than any real change."""

Runner = Callable[[Iterable[tuple[int, Callable[[], Any]]]], list[Any]]
"""Gives the results of jobs, each with its number of traces. It draws them in order, and may run them side by side."""


class _Split(NamedTuple):
    band_alarm: bool
    finding_alarm: bool
    tests: int


class Sight(NamedTuple):
    """The smallest rise of a counter's mean that shows 4 times in 5, or None where none of those tried does."""

    counter: str
    key: str | None
    mean: float
    bands: float | None
    findings: float | None


@dataclass(frozen=True)
class Calibration:
    comparison: Comparison
    """Its sample is the one that was split."""
    split_by: str
    splits: int
    """Those in which both halves reached the minimum."""
    band_alarms: int
    finding_alarms: int
    sights: list[Sight]

    def to_dict(self) -> dict[str, Any]:
        release = self.comparison.release
        return {
            "release": release.name,
            "stream": release.stream or None,
            "sensitivity": self.comparison.view.sensitivity.name,
            "traces": len(self.comparison.sample),
            "split_by": self.split_by,
            "splits": self.splits,
            "false_alarm_rate": {
                "bands": self.band_alarms / self.splits,
                "findings": self.finding_alarms / self.splits,
            },
            "smallest_changes": [sight._asdict() for sight in self.sights],
        }


def calibrate(
    comparison: Comparison,
    options: FindingOptions,
    splits: int | None,
    progress: Callable[[str, int, int], None],
    run: Runner,
) -> Calibration:
    """Uses the comparison's reference, or the release itself where it has none."""
    if comparison.reference is not None:
        comparison = replace(comparison, release=comparison.reference, sample=comparison.reference_sample)
    comparison, sample = replace(comparison, reference=comparison.release), comparison.sample
    minimum = comparison.view.sensitivity.minimum
    too_few = BehaviourError(
        f"release {comparison.release} has {len(sample):,} settled traces here, which do not split into halves of "
        f"{minimum} each with threads kept whole"
    )
    if len(sample) < 2 * minimum:
        raise too_few
    rng = np.random.default_rng(0)
    split_by, unit = _units(sample)
    wanted = splits or int(np.clip(4_000_000 // len(sample), 40, 100))

    def splitting() -> Iterator[tuple[int, Callable[[], _Split | None]]]:
        for done in range(wanted):
            progress("Splitting", done, wanted)
            yield len(sample), partial(_split, comparison, options, rng.permutation(unit.max() + 1)[unit] % 2 == 0)

    if not (compared := list(filter(None, run(splitting())))):
        raise too_few
    band_alarms, finding_alarms, tests = zip(*compared, strict=True)
    sights = _sights(comparison, options, unit, split_by == "hour", max(tests), rng, progress, run)
    return Calibration(comparison, split_by, len(tests), sum(band_alarms), sum(finding_alarms), sights)


def _split(comparison: Comparison, options: FindingOptions, chosen: Flags) -> _Split | None:
    """None where a half is below the minimum."""
    rows = comparison.sample.rows
    halves = replace(comparison, sample=Sample(rows.filter(chosen)), reference_sample=Sample(rows.filter(~chosen)))
    if not (explanation := explain(halves, options, ())).compared:
        return None
    return _Split(Verdict.of(halves).status == "outside", bool(explanation.findings), explanation.tests)


def _units(sample: Sample) -> tuple[str, Integers]:
    """What stays together: whole hours where there are enough, so that their noise counts, and always threads."""
    codes, names = encode(sample.rows["thread_id"])
    if len(names) == 1:  # a constant, not a conversation
        codes = np.full(len(codes), NONE)
    thread = dense(np.where(codes == NONE, len(names) + np.arange(len(codes)), codes))
    first = np.unique(thread, return_index=True)[1]
    hour = dense(integers(sample.rows["start"], 0)[first] // HOUR)[thread]
    if hour.max() + 1 >= _LEAST_HOURS:
        return "hour", hour
    return "thread" if len(first) < len(thread) else "trace", thread


def _sights(
    comparison: Comparison,
    options: FindingOptions,
    unit: Integers,
    by_hour: bool,
    tests: int,
    rng: np.random.Generator,
    progress: Callable[[str, int, int], None],
    run: Runner,
) -> list[Sight]:
    """Plants ever larger rises in resamples of the full size."""
    sample, sensitivity = comparison.sample, comparison.view.sensitivity
    limits = Limits.of(sensitivity, options)
    judged = Verdict.of(replace(comparison, reference_sample=sample)).judged

    def planted(earlier: Sample, later: Sample, luck: Numbers) -> list[tuple[float, float]]:
        traffic = Traffic(earlier, later, options)
        trials = (_Planting(traffic, row.behaviour, luck) for row in judged)
        return [(trial.least_for_bands(sensitivity), trial.least_for_findings(limits, tests)) for trial in trials]

    def drawing() -> Iterator[tuple[int, Callable[[], list[tuple[float, float]]]]]:
        for draw in range(_DRAWS):
            progress("Planting changes", draw, _DRAWS)
            earlier, later = _resampled_pair(sample, unit, by_hour, rng)
            yield len(sample), partial(planted, earlier, later, rng.random(len(later)))

    least = np.array(run(drawing())).reshape(_DRAWS, len(judged), 2)
    rises = np.quantile(least, _CAUGHT, axis=0, method="nearest").tolist()
    return [
        Sight(row.counter, row.key, row.mean or 0.0, *(rise if rise < np.inf else None for rise in pair))
        for row, pair in zip(judged, rises, strict=True)
    ]


def _resampled_pair(sample: Sample, unit: Integers, by_hour: bool, rng: np.random.Generator) -> Iterator[Sample]:
    """Two bootstrap samples, the second after the first. A unit that is drawn twice counts as two."""
    start, thread = integers(sample.rows["start"], 0), encode(sample.rows["thread_id"])[0]
    sizes, order = np.bincount(unit), np.argsort(unit, kind="stable")
    units, span = len(sizes), int(np.ptp(start // HOUR)) + 1
    for side in range(2):
        drawn = rng.integers(units, size=units)
        slot = np.repeat(np.arange(units), sizes[drawn])
        rows = order[np.arange(len(slot)) + (np.cumsum(sizes)[drawn] - np.cumsum(sizes[drawn]))[slot]]
        slot += side * units
        times = slot * HOUR + start[rows] % HOUR if by_hour else start[rows] + side * span * HOUR
        by_time = np.argsort(times, kind="stable")
        rows, slot = rows[by_time], slot[by_time]
        threads = pa.array(slot * len(sample) + thread[rows], mask=thread[rows] == NONE).cast(pa.string())
        table = sample.rows.take(rows)
        for name, column in {"start": pa.array(times[by_time]), "thread_id": threads}.items():
            table = table.set_column(table.schema.get_field_index(name), name, column)
        yield Sample(table)


class _Planting:
    """One counter of a release, raised by a chosen amount."""

    def __init__(self, traffic: Traffic, behaviour: Behaviour, luck: Numbers) -> None:
        self._traffic, self._behaviour, self._luck = traffic, behaviour, luck
        self._before, self._after = traffic.reference.values(behaviour), traffic.release.values(behaviour)

    def least_for_bands(self, sensitivity: Sensitivity) -> float:
        counter, before = self._behaviour.counter, self._before[~np.isnan(self._before)]
        if len(before) < sensitivity.minimum:
            return np.inf
        h = band_width(before, counter, sensitivity)
        return self._least(
            lambda after: (
                band_ratio(half_intervals(after[~np.isnan(after)], counter, sensitivity), before.mean(), h) > 1
            )
        )

    def least_for_findings(self, limits: Limits, tests: int) -> float:
        threshold = limits.threshold(tests)

        def shows(after: Numbers) -> bool:
            reading = Reading(self._traffic, self._behaviour, np.concatenate([self._before, after]))
            return against_reference(reading, 0, limits).shows(limits.least_effect, threshold)

        return self._least(shows)

    def _least(self, shows: Callable[[Numbers], bool]) -> float:
        if np.count_nonzero(~np.isnan(self._after)) < 4:
            return np.inf
        step = bisect_left(_RISES, True, key=lambda rise: shows(self._raised(rise)))
        return float(np.nanmean(self._raised(_RISES[step]) - self._after)) if step < len(_RISES) else np.inf

    def _raised(self, rise: float) -> Numbers:
        """Counts grow in proportion, and are rounded by lot. Where nearly all are 0, any run may gain."""
        after = self._after
        if COUNTERS[self._behaviour.counter].kind == "share":
            return np.asarray(np.maximum(after, self._luck < rise / _RISES[-1]))
        return np.asarray(np.floor(after + rise * (after if np.nanmean(after) >= 1 else 0.5) + self._luck))
