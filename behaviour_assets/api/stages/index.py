"""`release_index`: sums up each changed cell, and works out which verdicts the change reaches."""

from collections.abc import Collection, Mapping
from functools import partial

import pandas as pd
import pyarrow.compute as pc

from behaviour_assets.analysis.history import History
from behaviour_assets.analysis.index import INDEX_INPUTS, Row, combine, summarise
from behaviour_assets.analysis.staleness import COMPARISON_COLUMNS, affected_verdicts
from behaviour_assets.api.side_by_side import side_by_side
from behaviour_assets.api.stages.cells import cell_of, replace_cells
from behaviour_assets.api.stages.stage import Facts, Stage
from behaviour_assets.api.stored_history import StoredHistory
from behaviour_assets.api.work import Work
from behaviour_assets.model.cells import LATEST, Cell
from behaviour_assets.model.results import COUNTER_TABLE, REFERENCE_BASELINES, RELEASE_INDEX, RELEASE_TREND
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.times import DAY
from behaviour_assets.store.parquet import DataFile
from behaviour_assets.store.snapshot import Snapshot


def index_cells(work: Work, cells: set[Cell]) -> set[Cell]:
    writer = work.writer

    def summary(file: DataFile) -> list[Row]:
        return summarise(writer.folder.read(COUNTER_TABLE, [file], INDEX_INPUTS), work.now)

    files = writer.files(COUNTER_TABLE, {cell.day for cell in cells})
    summaries = side_by_side((file.rows, partial(summary, file)) for file in files)
    rows = combine(row for some in summaries for row in some if cell_of(row) in cells)
    replace_cells(writer, RELEASE_INDEX, cells, RELEASE_INDEX.from_rows(rows))
    # Traces that are too fresh get judged once they settle, with no new file needed.
    for row in rows:
        if row["next_settles_at"] is not None:
            writer.mark_pending(RELEASE_INDEX.name, [cell_of(row)], due=row["next_settles_at"])
    work.stored = StoredHistory(writer)
    # A mark outlives a change of `streams`: it passes to the releases that now bear its name.
    releases = set(work.stored.history.releases)
    orphans = {release.name for release in writer.manifest.rejected - releases}
    heirs = {release for release in releases if release.name in orphans}
    writer.manifest.rejected = heirs | (writer.manifest.rejected & releases)
    return verdicts_reached(writer, work.stored.history, cells)


def verdicts_reached(snapshot: Snapshot, history: History, changed: set[Cell]) -> set[Cell]:
    """The changed cells, and every stored verdict and trend entry that may have read them."""
    if not changed:
        return set()
    one_per_cell = pc.field("counter").is_null() | (pc.field("counter") == "steps")
    columns, later_days = [*COMPARISON_COLUMNS, "counter"], range(min(cell.day for cell in changed), LATEST)
    stored = pd.concat(
        [
            snapshot.frame(REFERENCE_BASELINES, columns, later_days, one_per_cell),
            snapshot.frame(RELEASE_TREND, columns, where=one_per_cell).assign(day_start=LATEST * DAY),
        ]
    )
    return changed | {Cell(cell.release, LATEST) for cell in changed} | affected_verdicts(stored, history, changed)


def _describe(snapshot: Snapshot, _settings: Settings, cells: Collection[Cell]) -> Mapping[Cell, Facts]:
    facts = {"rows": sum(file.rows for file in snapshot.files(RELEASE_INDEX))}
    return dict.fromkeys(cells, facts)


INDEX_STAGE = Stage(RELEASE_INDEX, (COUNTER_TABLE.name,), index_cells, _describe, grain="whole")
