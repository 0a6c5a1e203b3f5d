"""Writing: changes to any number of tables, which readers see together or not at all."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.model.cells import Cell
from behaviour_assets.model.tables import Table
from behaviour_assets.store import delta
from behaviour_assets.store.disk import Syncing
from behaviour_assets.store.manifest import Manifest, write_manifest
from behaviour_assets.store.parquet import DataFile, Folder
from behaviour_assets.store.snapshot import Snapshot, mask_of
from behaviour_assets.store.tables import TRACE_PLACES

_FILES_PER_TIER = 8


class Writer(Snapshot):
    """Sees its own changes. Only the holder of the store's lock may have one."""

    def __init__(
        self, folder: Folder, manifest: Manifest, confirm_lock: Callable[[], None], disk: Syncing | None
    ) -> None:
        """`disk` is None for a bucket."""
        super().__init__(folder, manifest)
        self._disk = disk
        self._published = msgspec.json.encode(manifest)
        self._confirm_lock = confirm_lock
        self._changed: dict[str, tuple[Table, list[DataFile]]] = {}
        """Each with its published files."""

    def append(self, table: Table, rows: pa.Table) -> None:
        self.add(table, self.folder.write(table, rows))

    def add(self, table: Table, files: Iterable[DataFile]) -> None:
        self.swap(table, [], files)

    def swap(self, table: Table, old: Iterable[DataFile], new: Iterable[DataFile]) -> None:
        gone, added = {file.path for file in old}, list(new)
        if gone or added:
            self._changed.setdefault(table.name, (table, self.files(table)))
            self._files[table.name] = [file for file in self.files(table) if file.path not in gone] + added
            if self._disk:
                self._disk.begin(Path(self.folder.table_url(table), file.path) for file in added)

    def delete(
        self, table: Table, where: pc.Expression, columns: Sequence[str], days: Container[int | None] | None = None
    ) -> pa.Table:
        """Rewrites the files that hold such rows. `where` names only `columns`, which are returned for those rows."""
        deleted = [self.folder.read(table, [], columns)]
        for file in self.files(table, days):
            rows = self.folder.read(table, [file], columns)
            mask = mask_of(rows, where)
            if pc.any(mask).as_py():
                deleted.append(rows.filter(mask))
                kept = [] if pc.all(mask).as_py() else [self.folder.read(table, [file]).filter(pc.invert(mask))]
                self.swap(table, [file], [self.folder.write_file(table, rest, file.day) for rest in kept])
        return pa.concat_tables(deleted)

    def mark_pending(self, stage: str, cells: Iterable[Cell], due: int = 0) -> None:
        pending = dict(self.manifest.pending.get(stage, ()))
        pending |= {cell: min(due, pending.get(cell, due)) for cell in cells}
        self.manifest.pending[stage] = list(pending.items())

    def clear_pending(self, stage: str, cells: Container[Cell]) -> None:
        self.manifest.pending[stage] = [
            entry for entry in self.manifest.pending.get(stage, ()) if entry[0] not in cells
        ]

    def publish(self) -> None:
        """Until the manifest is replaced, nothing has happened."""
        self._confirm_lock()
        for table, before in list(self._changed.values()):
            self._compact(table)
            self._commit(table, before)
        self._changed.clear()
        if (text := msgspec.json.encode(self.manifest)) != self._published:
            if self._disk:
                self._disk.finish()
            self._confirm_lock()
            write_manifest(self.folder.url, self.manifest)
            self._published = text

    def merge_days(self, table: Table, days: Container[int | None]) -> None:
        """Merges all the small files of days that are unlikely to get more."""
        by_day = defaultdict(list)
        for file in self.files(table, days):
            if file.rows < _large_rows(table):
                by_day[file.day].append(file)
        for files in by_day.values():
            self._merge(table, files, least=2)

    def vacuum(self, table: Table) -> None:
        """Deletes the files that left the table over an hour ago, and those that killed writers never added."""
        if table.name in self.manifest.versions:
            self._confirm_lock()
            self._drop_torn_entries(table)
            delta.vacuum(self.folder, table, self.manifest.versions[table.name])

    def _commit(self, table: Table, before: list[DataFile]) -> None:
        published = self.manifest.versions.get(table.name, -1)
        self._drop_torn_entries(table)
        self.manifest.versions[table.name] = delta.commit(self.folder, table, self.files(table), {published: before})
        if self._disk:
            self._disk.begin(delta.entries_after(Path(self.folder.table_url(table)), published))

    def _drop_torn_entries(self, table: Table) -> None:
        if self._disk:
            delta.drop_torn_entries(Path(self.folder.table_url(table)), self.manifest.versions.get(table.name, -1))

    def _compact(self, table: Table) -> None:
        """Merges a day's small files once several are of a like size, so that a row is rewritten only a few times."""
        tiers = defaultdict(list)
        for file in self.files(table):
            if file.rows < _large_rows(table):
                tiers[file.day, max(2, int(math.log(file.rows, 16)))].append(file)
        for files in tiers.values():
            self._merge(table, files, least=_FILES_PER_TIER)

    def _merge(self, table: Table, files: list[DataFile], least: int) -> None:
        # Neighbouring batches stay together, which keeps the bounds of the merged files narrow.
        files = sorted(files, key=lambda file: file.bounds.get("batch", (0, 0)))
        at_once = max(_FILES_PER_TIER, _large_rows(table) // max(file.rows for file in files))
        for first in range(0, len(files), at_once):
            if len(group := files[first : first + at_once]) >= least:
                rows = self.folder.read(table, group)
                merged = rows.sort_by("trace_key") if table is TRACE_PLACES else rows.combine_chunks()
                self.swap(table, group, [self.folder.write_file(table, merged, group[0].day)])


def _large_rows(table: Table) -> int:
    """Files of this size are never merged. Every look-up opens all of `trace_places`, whose rows are narrow."""
    return 2**17 if table is TRACE_PLACES else 2**15
