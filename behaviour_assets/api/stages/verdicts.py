"""`reference_baselines` and `band_verdicts`, and the trend, which is each release's verdict with no day hidden."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from behaviour_assets.analysis.bands import Band, judge, release_status, set_bands
from behaviour_assets.analysis.comparison import View, compare, draw_sample
from behaviour_assets.api.intake import packed
from behaviour_assets.api.stages.cells import cell_of, of_cells, read_cells, replace_cells, row_counts
from behaviour_assets.api.stages.stage import Facts, Stage
from behaviour_assets.api.stages.verdict_facts import verdict_facts
from behaviour_assets.api.stored_history import default_view
from behaviour_assets.api.work import Work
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

_CELLS_PER_WRITE = 500


def view_of(work: Work, cell: Cell) -> View:
    return replace(default_view(work.settings, work.writer, work.now), until=cell.until)


def has_traces(work: Work, cell: Cell) -> bool:
    since = 0 if cell.day == LATEST else cell.day * DAY
    return bool(work.stored.history.days(cell.release, since, cell.until))


def in_loading_order(work: Work, cells: Iterable[Cell]) -> list[Cell]:
    """Release by release as they were first seen, so that a cell's samples are mostly loaded already."""
    place = {release: number for number, release in enumerate(work.stored.history.releases)}
    return sorted(cells, key=lambda cell: (cell.release.stream, place.get(cell.release, -1), cell))


def by_cell(rows: pa.Table) -> dict[Cell, list[Row]]:
    grouped = defaultdict(list)
    for row in rows.to_pylist():
        grouped[cell_of(row)].append(row)
    return grouped


def set_baselines(work: Work, cells: set[Cell]) -> set[Cell]:
    for some in in_rounds(work, "Setting bands", (cell for cell in cells if cell.day != LATEST)):
        rows = [row for cell in some if has_traces(work, cell) for row in _baseline_rows(work, cell)]
        replace_cells(work.writer, REFERENCE_BASELINES, some, REFERENCE_BASELINES.from_rows(rows))
    return cells


def judge_cells(work: Work, cells: set[Cell]) -> set[Cell]:
    # A cell that is judged alone, from the UI, may have no bands yet or stale ones.
    set_baselines(work, cells & work.writer.pending(REFERENCE_BASELINES.name))
    for some in in_rounds(work, "Judging", cells):
        days, latest = [cell for cell in some if cell.day != LATEST], [cell for cell in some if cell.day == LATEST]
        stored = by_cell(read_cells(work.writer, REFERENCE_BASELINES, days))
        verdicts: list[Row] = []
        trend: list[Row] = []
        for cell in filter(lambda cell: has_traces(work, cell), some):
            baselines = _baseline_rows(work, cell) if cell.day == LATEST else stored[cell]
            (trend if cell.day == LATEST else verdicts).extend(_verdict_rows(work, cell, baselines))
        replace_cells(work.writer, BAND_VERDICTS, days, BAND_VERDICTS.from_rows(verdicts))
        work.writer.delete(RELEASE_TREND, of_cells(latest, None), ["stream", "release"])
        work.writer.append(RELEASE_TREND, RELEASE_TREND.from_rows(trend))
    return cells


def in_rounds(work: Work, what: str, cells: Iterable[Cell]) -> Iterator[list[Cell]]:
    ordered, done = in_loading_order(work, cells), 0
    for some in packed(ordered, lambda _: 1, _CELLS_PER_WRITE):
        work.progress(what, done, len(ordered))
        yield some
        work.progress(what, done := done + len(some), len(ordered))


def _baseline_rows(work: Work, cell: Cell) -> list[Row]:
    history, view = work.stored.history, view_of(work, cell)
    comparison = compare(history, cell.release, view)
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


def _verdict_rows(work: Work, cell: Cell, baselines: list[Row]) -> list[Row]:
    view = view_of(work, cell)
    sample = draw_sample(work.stored.history, cell.release, view)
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
