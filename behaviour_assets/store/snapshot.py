"""Reading: every table as of one manifest, whatever a writer does meanwhile."""

from collections.abc import Container, Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.model.cells import Cell
from behaviour_assets.model.tables import Table
from behaviour_assets.model.times import END_OF_TIME
from behaviour_assets.store import delta
from behaviour_assets.store.manifest import Manifest
from behaviour_assets.store.parquet import DataFile, Folder

_ROWS_AT_ONCE = 2**14


class Snapshot:
    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest
        self._files: dict[str, list[DataFile]] = {}

    def copy(self) -> "Snapshot":
        """Of a writer too, with its changes so far."""
        copy = Snapshot(self.folder, self.manifest)
        copy._files = dict(self._files)
        return copy

    def files(self, table: Table, days: Container[int | None] | None = None) -> list[DataFile]:
        if table.name not in self._files:
            version = self.manifest.versions.get(table.name)
            self._files[table.name] = [] if version is None else delta.files_at(self.folder, table, version)
        return [file for file in self._files[table.name] if days is None or file.day is None or file.day in days]

    def read(
        self,
        table: Table,
        columns: Sequence[str] | None = None,
        days: Container[int | None] | None = None,
        where: pc.Expression | None = None,
    ) -> pa.Table:
        """`where` may only name columns that are read. It is applied a few files at a time, which bounds the memory."""
        files = self.files(table, days)
        if where is None or not files:
            return self.folder.read(table, files, columns)
        step = max(1, _ROWS_AT_ONCE // max(file.rows for file in files))
        parts = (self.folder.read(table, files[first : first + step], columns) for first in range(0, len(files), step))
        return pa.concat_tables(matching(part.combine_chunks() if step > 1 else part, where) for part in parts)

    def frame(
        self,
        table: Table,
        columns: Sequence[str] | None = None,
        days: Container[int | None] | None = None,
        where: pc.Expression | None = None,
    ) -> pd.DataFrame:
        return table.frame(self.read(table, columns, days, where))

    def pending(self, stage: str, now: int = END_OF_TIME) -> set[Cell]:
        """The cells of a stage that are out of date at a time."""
        return {cell for cell, due in self.manifest.pending.get(stage, ()) if due <= now}


def mask_of(rows: pa.Table, where: pc.Expression) -> pa.ChunkedArray:
    """True where the condition holds, and false where it is unknown."""
    from pyarrow import acero

    source = acero.Declaration("table_source", acero.TableSourceNodeOptions(rows))
    project = acero.Declaration("project", acero.ProjectNodeOptions([where]), inputs=[source])
    return pc.fill_null(project.to_table(use_threads=False).column(0), False)


def matching(rows: pa.Table, where: pc.Expression) -> pa.Table:
    mask = mask_of(rows, where)
    return rows if pc.all(mask).as_py() else rows.filter(mask)
