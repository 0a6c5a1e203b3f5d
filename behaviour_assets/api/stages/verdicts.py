"""`reference_baselines` and `band_verdicts`, and the trend, which is each release's verdict with no day hidden."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import Any, TypeVar

import pyarrow as pa

from behaviour_assets.analysis.bands import Band, judge, release_status, set_bands
from behaviour_assets.analysis.comparison import Comparison, View, compare, draw_sample
from behaviour_assets.analysis.samples import Sample
from behaviour_assets.api.packing import packed
from behaviour_assets.api.side_by_side import side_by_side
from behaviour_assets.api.stages.cells import cell_of, of_cells, read_cells, replace_cells, row_counts
from behaviour_assets.api.stages.stage import Facts, Stage
from behaviour_assets.api.stages.verdict_facts import verdict_facts
from behaviour_assets.api.stored_history import default_view
from behaviour_assets.api.work import Basis, Work
from behaviour_assets.model.cells import LATEST, Cell
from behaviour_assets.model.results import (
    BAND_VERDICTS,
    COUNTER_TABLE,
    REFERENCE_BASELINES,
    RELEASE_INDEX,
    RELEASE_TREND,
)
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.times import DAY
from behaviour_assets.store.snapshot import Snapshot

Row = dict[str, Any]
Result = TypeVar("Result")

_CELLS_PER_ROUND = 200
_TRACES_PER_WORKER = 200_000


def view_of(basis: Basis, cell: Cell) -> View:
    return replace(default_view(basis.settings, basis.stored.snapshot, basis.now), until=cell.until)


def has_traces(basis: Basis, cell: Cell) -> bool:
    since = 0 if cell.day == LATEST else cell.day * DAY
    return bool(basis.stored.history.days(cell.release, since, cell.until))


def _in_loading_order(work: Work, cells: Iterable[Cell]) -> list[Cell]:
    """Release by release as they were first seen, so that a cell's samples are mostly loaded already."""
    place = {release: number for number, release in enumerate(work.stored.history.releases)}
    return sorted(cells, key=lambda cell: (cell.release.stream, place.get(cell.release, -1), cell))


def by_cell(rows: pa.Table) -> dict[Cell, list[Row]]:
    grouped = defaultdict(list)
    for row in rows.to_pylist():
        grouped[cell_of(row)].append(row)
    return grouped


def in_rounds(
    work: Work,
    what: str,
    cells: Iterable[Cell],
    compute: Callable[[Basis, list[Cell]], Result],
    whole_releases: int | None = None,
) -> Iterator[tuple[list[Cell], Result]]:
    """Computes a bounded number of cells at a time, or the cells of so many `whole_releases`."""
    ordered, done = _in_loading_order(work, cells), 0
    groups = (list(group) for _, group in groupby(ordered, lambda cell: cell.release if whole_releases else cell))
    rounds = [list(chain(*some)) for some in packed(groups, lambda _: 1, whole_releases or _CELLS_PER_ROUND)]
    sizes = (sum(map(work.stored.history.traces_at_most, {cell.release for cell in some})) for some in rounds)
    # Each worker would hold its own samples. Large ones stay here, where threads and later stages share them.
    spread = work.map if max(sizes, default=0) <= _TRACES_PER_WORKER else map
    for some, result in zip(rounds, spread(partial(compute, work), rounds), strict=True):
        yield some, result
        work.progress(what, done := done + len(some), len(ordered))


def set_baselines(work: Work, cells: set[Cell]) -> set[Cell]:
    for some, rows in in_rounds(work, "Setting bands", (cell for cell in cells if cell.day != LATEST), _baselines):
        replace_cells(work.writer, REFERENCE_BASELINES, some, rows)
    return cells


def judge_cells(work: Work, cells: set[Cell]) -> set[Cell]:
    # A cell that is judged alone, from the UI, may have no bands yet or stale ones.
    set_baselines(work, cells & work.writer.pending(REFERENCE_BASELINES.name))
    for some, (verdicts, trend) in in_rounds(work, "Judging", cells, _verdicts_and_trend):
        replace_cells(work.writer, BAND_VERDICTS, [cell for cell in some if cell.day != LATEST], verdicts)
        latest = of_cells((cell for cell in some if cell.day == LATEST), None)
        work.writer.delete(RELEASE_TREND, latest, ["stream", "release"])
        work.writer.append(RELEASE_TREND, trend)
    return cells


def rows_of_comparisons(
    basis: Basis, cells: Iterable[Cell], compute: Callable[[Cell, Comparison], list[Row]]
) -> Iterator[Row]:
    """For the cells that have traces. `compute` may run in other threads, and so must load nothing."""

    def job(cell: Cell) -> tuple[int, Callable[[], list[Row]]]:
        comparison = compare(basis.stored.history, cell.release, view_of(basis, cell))
        return len(comparison.sample) + len(comparison.reference_sample), partial(compute, cell, comparison)

    return chain.from_iterable(side_by_side(job(cell) for cell in cells if has_traces(basis, cell)))


def _baselines(basis: Basis, cells: list[Cell]) -> pa.Table:
    return REFERENCE_BASELINES.from_rows(rows_of_comparisons(basis, cells, partial(_baseline_rows, basis)))


def _verdicts_and_trend(basis: Basis, cells: list[Cell]) -> tuple[pa.Table, pa.Table]:
    stored = by_cell(read_cells(basis.stored.snapshot, REFERENCE_BASELINES, cells))

    def judged(cell: Cell) -> tuple[int, Callable[[], list[Row]]]:
        sample = draw_sample(basis.stored.history, cell.release, view := view_of(basis, cell))
        return len(sample), partial(_verdict_rows, sample, view, stored[cell])

    def in_trend(cell: Cell, comparison: Comparison) -> list[Row]:
        return _verdict_rows(comparison.sample, comparison.view, _baseline_rows(basis, cell, comparison))

    days = (cell for cell in cells if cell.day != LATEST and has_traces(basis, cell))
    verdicts = chain.from_iterable(side_by_side(map(judged, days)))
    trend = rows_of_comparisons(basis, (cell for cell in cells if cell.day == LATEST), in_trend)
    return BAND_VERDICTS.from_rows(verdicts), RELEASE_TREND.from_rows(trend)


def _baseline_rows(basis: Basis, cell: Cell, comparison: Comparison) -> list[Row]:
    history, view = basis.stored.history, comparison.view
    head = {
        "stream": cell.release.stream,
        "release": cell.release.name,
        "day_start": history.days(cell.release, 0, cell.until)[-1] * DAY,
        "sensitivity": view.sensitivity.name,
        "window_end": comparison.window_end,
        "first_seen": comparison.first_seen,
        "reference": comparison.reference.name if comparison.reference else None,
        "reference_first_seen": comparison.reference_first_seen,
        "reference_traces": len(comparison.reference_sample) if comparison.reference else None,
        "reference_capped": comparison.reference_sample.capped,
    }
    if comparison.reference is None:
        return [head]
    return [
        head | band._asdict() for band in set_bands(comparison.reference_sample, comparison.sample, view.sensitivity)
    ]


def _verdict_rows(sample: Sample, view: View, baselines: list[Row]) -> list[Row]:
    bands = [Band(*(row[name] for name in Band._fields)) for row in baselines if row["reference"]]
    counters = judge(sample, bands, view.sensitivity)
    head = baselines[0] | {
        "release_status": release_status(counters),
        "traces": len(sample),
        "capped": sample.capped or baselines[0]["reference_capped"],
    }
    return [head | row._asdict() for row in counters] or [head]


def _describe(snapshot: Snapshot, settings: Settings, cells: Collection[Cell]) -> Mapping[Cell, Facts]:
    return {
        cell: verdict_facts(rows, settings)
        for cell, rows in by_cell(read_cells(snapshot, BAND_VERDICTS, cells)).items()
    }


BASELINES_STAGE = Stage(
    REFERENCE_BASELINES,
    # Dagster finds a backfill's partitions along partitioned assets only, so the index alone would end it here.
    (COUNTER_TABLE.name, RELEASE_INDEX.name),
    set_baselines,
    row_counts(REFERENCE_BASELINES),
    settings=("sensitivity", "sample_cap"),
)
VERDICTS_STAGE = Stage(BAND_VERDICTS, (REFERENCE_BASELINES.name,), judge_cells, _describe, also_writes=(RELEASE_TREND,))
