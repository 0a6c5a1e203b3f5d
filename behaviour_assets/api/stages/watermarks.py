"""For stages that read inputs other than spans: which of those they have not seen yet."""

from collections.abc import Iterable

from behaviour_assets.model.cells import NO_RELEASE, Cell, Release
from behaviour_assets.model.tables import Table
from behaviour_assets.store.parquet import DataFile
from behaviour_assets.store.snapshot import Snapshot
from behaviour_assets.store.writer import Writer


def whole_day(day: int) -> Cell:
    """The cell of a stage that is partitioned by day alone."""
    return Cell(Release("", NO_RELEASE), day)


def seen_batch(snapshot: Snapshot, stage: str) -> int:
    return snapshot.manifest.marks.get(f"{stage} saw batch", 0)


def unseen_files(snapshot: Snapshot, stage: str, tables: Iterable[Table]) -> list[DataFile]:
    if (seen := seen_batch(snapshot, stage)) == snapshot.manifest.last_batch:
        return []
    return [file for table in tables for file in snapshot.files(table) if file.bounds["batch"][1] > seen]


def mark_seen(writer: Writer, stage: str) -> None:
    writer.manifest.marks[f"{stage} saw batch"] = writer.manifest.last_batch
