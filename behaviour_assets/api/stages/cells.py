"""Storing and describing tables cell by cell."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.api.stages.stage import Facts
from behaviour_assets.model.cells import Cell, Release
from behaviour_assets.model.results import COUNTER_TABLE, RELEASE_INDEX, SETTLED_TRACES
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.tables import Table
from behaviour_assets.model.times import DAY
from behaviour_assets.store.snapshot import Snapshot
from behaviour_assets.store.writer import Writer

_RELEASE = pc.coalesce(pc.field("release"), pc.scalar(""))


def of_cells(cells: Iterable[Cell], time_column: str | None) -> pc.Expression:
    """Rows of these cells. With no time column, rows of their releases."""
    fields = [pc.field("stream"), _RELEASE]
    if time_column:
        fields.append((pc.field(time_column) / DAY).cast(pa.string()))
    labels = {"\0".join([*cell.release, str(cell.day)][: len(fields)]) for cell in cells}
    return pc.binary_join_element_wise(*fields, pc.scalar("\0")).isin(pa.array(labels, pa.string()))


def rows_per_cell(rows: pa.Table, time_column: str) -> Counter[Cell]:
    keys = [rows["stream"], pc.fill_null(rows["release"], ""), pc.divide(rows[time_column], DAY)]
    names = ["stream", "release", "day"]
    counts = pa.table(keys, names).group_by(names, use_threads=False).aggregate([([], "count_all")])
    return Counter(
        {Cell(Release(row["stream"], row["release"]), row["day"]): row["count_all"] for row in counts.to_pylist()}
    )


def cell_of(row: Mapping[str, object]) -> Cell:
    """For a row of a table with `day_start`."""
    return Cell(Release(str(row["stream"]), str(row["release"] or "")), int(str(row["day_start"])) // DAY)


def read_cells(snapshot: Snapshot, table: Table, cells: Collection[Cell], columns: list[str] | None = None) -> pa.Table:
    return snapshot.read(table, columns, {cell.day for cell in cells}, of_cells(cells, table.day_of or "day_start"))


def replace_cells(writer: Writer, table: Table, cells: Collection[Cell], rows: pa.Table) -> None:
    time_column = table.day_of or "day_start"
    writer.delete(table, of_cells(cells, time_column), ["stream", "release", time_column], {cell.day for cell in cells})
    writer.append(table, rows)


def row_counts(table: Table) -> Callable[[Snapshot, Settings, Collection[Cell]], Mapping[Cell, Facts]]:
    """The plainest `Stage.describe`."""
    time_column = table.day_of or "day_start"

    def describe(snapshot: Snapshot, _settings: Settings, cells: Collection[Cell]) -> Mapping[Cell, Facts]:
        known = _indexed_traces(snapshot) if table in (SETTLED_TRACES, COUNTER_TABLE) else {}
        counts = Counter[Cell]()
        for file in snapshot.files(table, {cell.day for cell in cells if cell not in known}):
            counts.update(
                rows_per_cell(snapshot.folder.read(table, [file], ["stream", "release", time_column]), time_column)
            )
        known = {**counts, **known}
        return {cell: {"rows": known[cell]} for cell in cells if cell in known}

    return describe


def _indexed_traces(snapshot: Snapshot) -> dict[Cell, int]:
    """The index has counted the traces of each cell that has not changed since."""
    changed = snapshot.pending(COUNTER_TABLE.name) | snapshot.pending(RELEASE_INDEX.name)
    rows = snapshot.read(RELEASE_INDEX, ["stream", "release", "day_start", "stored"]).to_pylist()
    return {cell: row["stored"] for row in rows if (cell := cell_of(row)) not in changed}
