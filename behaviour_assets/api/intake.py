"""Takes files in: reads them in worker processes, stores their rows, and records each file last."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import runs
from behaviour_assets.analysis.traces import trace_keys
from behaviour_assets.api.packing import packed
from behaviour_assets.api.sources import FileRecord, digest_before, file_records, reading_digest, resume_offset, unread
from behaviour_assets.api.work import Work
from behaviour_assets.api.workers import BYTES_PER_FILE, WORTH_A_WORKER, worker_count
from behaviour_assets.model.settings.reading import ReadingSettings
from behaviour_assets.model.tables import load_checks
from behaviour_assets.model.times import DAY
from behaviour_assets.readers.contract import REVISION, Batch, Piece, SourceFile
from behaviour_assets.store.parquet import DataFile, Folder
from behaviour_assets.store.tables import SOURCE_FILES, STORED_INPUTS, STORED_SPANS, TRACE_PLACES

_ROUND_BYTES = 8 * 2**30  # published together, so a killed run loses no more work than this
_TASK_BYTES = 160 * 2**20
_BATCHES_PER_TASK = 2**16
_TABLES = {**STORED_INPUTS, TRACE_PLACES.name: TRACE_PLACES}


@dataclass(frozen=True)
class _Task:
    pieces: list[Piece]
    settings: ReadingSettings
    folder: Folder
    label: str | None
    first_batch: int
    reading: int
    now: int


@dataclass
class _Taken:
    files: dict[str, list[DataFile]] = field(default_factory=lambda: defaultdict(list))
    remarks: Batch = field(default_factory=Batch)
    """Everything but the rows."""


def take_in(work: Work, files: Sequence[SourceFile], *, label: str | None = None, reread: bool = False) -> None:
    """`label` is the release of traces that have none. With `reread`, the new rows supersede the stored ones."""
    records = file_records(work.writer, files)
    if not reread:
        files = unread(files, records, label)
    if files:
        _choose_reading(work, label, reread=reread)
    # A file that is read afresh or newly labelled must be read from its top.
    resumable = {} if reread else {url: record for url, record in records.items() if record.label or not label}
    done, total = 0, sum(file.size for file in files)
    for some_files in packed(files, lambda file: file.size, _ROUND_BYTES):
        for size in _take_round(work, some_files, resumable, label, records):
            work.progress("Reading", done := done + size, total)
        work.writer.publish()
    if files:
        work.progress("Reading", total, total)


def _choose_reading(work: Work, label: str | None, *, reread: bool) -> None:
    """A new reading supersedes stored spans, so it begins only where they may have been read otherwise."""
    manifest, settings = work.writer.manifest, f"{REVISION}:{reading_digest(work.settings)}"
    if reread and (label or manifest.reading_settings != {settings}):
        manifest.reading, manifest.reading_settings = manifest.reading + 1, set()
    manifest.reading_settings.add(settings)


def _take_round(
    work: Work,
    files: list[SourceFile],
    resumable: dict[str, FileRecord],
    label: str | None,
    records: dict[str, FileRecord],
) -> Iterator[int]:
    """Yields the bytes that each task read."""
    from behaviour_assets.readers.files import plan

    offsets = {file.url: resume_offset(file, resumable.get(file.url)) for file in files}
    pieces = [piece for file in files for piece in plan(file, offsets[file.url])]
    tasks = _tasks(work, pieces, label)
    rejects: dict[str, list[str]] = defaultdict(list)
    notes: dict[str, str] = {}
    unfinished: dict[str, int] = {}
    failed: set[str] = set()
    for task, taken in zip(tasks, work.map(_take, tasks), strict=True):
        load_checks()  # while the workers are busy
        for name, written in taken.files.items():
            work.writer.add(_TABLES[name], written)
        for reject in taken.remarks.rejects:
            rejects[reject.url].append(str(reject))
        notes |= taken.remarks.notes
        unfinished |= taken.remarks.unfinished
        failed |= taken.remarks.failed
        yield sum(piece.stop - piece.start for piece in task.pieces)

    read_from_top = {piece.file.url for piece in pieces if piece.start == 0}
    settings = reading_digest(work.settings)

    def record(file: SourceFile) -> FileRecord:
        before = records.get(file.url)
        kept = before if offsets[file.url] and file.url not in read_from_top else None
        offset = 0 if file.url in failed else unfinished.get(file.url, file.size)
        rejected = [*(kept.rejects if kept else ()), *rejects[file.url]]
        return FileRecord(
            file.url,
            file.size,
            None if file.url in failed else file.modified,
            offset=offset,
            digest=digest_before(file.url, offset, whole=bool(rejected)),
            label=label,
            settings=kept.settings if kept else settings,
            rejects=rejected,
            note=notes.get(file.url),
        )

    if known := [file.url for file in files if file.url in records]:
        work.writer.delete(SOURCE_FILES, pc.field("url").isin(known), ["url"])
    work.writer.append(SOURCE_FILES, SOURCE_FILES.from_rows(record(file)._asdict() for file in files))


def _tasks(work: Work, pieces: list[Piece], label: str | None) -> list[_Task]:
    def weight(piece: Piece) -> int:
        return piece.stop - piece.start + BYTES_PER_FILE

    # Tasks get smaller towards the end, so that the workers finish together.
    manifest, tasks, left = work.writer.manifest, [], sum(map(weight, pieces))

    def share() -> int:
        return min(_TASK_BYTES, max(WORTH_A_WORKER, left // (2 * worker_count())))

    for some in packed(pieces, weight, share):
        first_batch = manifest.last_batch + 1
        tasks.append(_Task(some, work.settings, work.writer.folder, label, first_batch, manifest.reading, work.now))
        manifest.last_batch += _BATCHES_PER_TASK
        left -= sum(map(weight, some))
    return tasks


def _take(task: _Task) -> _Taken:
    from behaviour_assets.readers.files import read

    taken = _Taken()
    for number, batch in enumerate(read(task.pieces, task.settings)):
        arrival = {
            "batch": task.first_batch + min(number, _BATCHES_PER_TASK - 1),
            "reading": task.reading,
            "taken_at": task.now,
        }
        for name, rows in batch.tables.items():
            table = STORED_INPUTS[name]
            columns = dict(zip(rows.column_names, rows.columns, strict=True))
            columns |= {column: np.full(len(rows), value) for column, value in arrival.items()}
            if table is STORED_SPANS:
                columns["fallback_release"] = pa.repeat(task.label, len(rows))
                columns["trace_key"] = trace_keys(rows["trace_id"])
            stored = table.arrow(columns)
            taken.files[name] += task.folder.write(table, stored)
            if table is STORED_SPANS:
                taken.files[TRACE_PLACES.name] += task.folder.write(TRACE_PLACES, _places(stored))
        taken.remarks.rejects += batch.rejects
        taken.remarks.notes |= batch.notes
        taken.remarks.unfinished |= batch.unfinished
        taken.remarks.failed |= batch.failed
    return taken


def _places(spans: pa.Table) -> pa.Table:
    keys, days = np.asarray(spans["trace_key"]), np.asarray(spans["start"]) // DAY
    firsts, sizes = runs(keys, days)  # a trace's spans mostly stand together
    columns = [keys[firsts], spans["batch"].take(firsts), days[firsts], sizes]
    *place, count = TRACE_PLACES.schema.names
    places = pa.table(columns, [*place, count]).group_by(place, use_threads=False).aggregate([(count, "sum")])
    return places.rename_columns(TRACE_PLACES.schema.names).sort_by("trace_key")
