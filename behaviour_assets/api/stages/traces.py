"""`settled_traces` and `counter_table`. Both work trace by trace, so a late span costs one trace and not one day."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import among, distinct, in_order, integers, whole
from behaviour_assets.analysis.counting import count_behaviours
from behaviour_assets.analysis.spans import Spans
from behaviour_assets.analysis.traces import assemble_traces
from behaviour_assets.analysis.usage import Usage
from behaviour_assets.api.packing import packed
from behaviour_assets.api.stages.cells import of_cells, replace_cells, row_counts, rows_per_cell
from behaviour_assets.api.stages.stage import Stage
from behaviour_assets.api.trace_spans import Places, TraceGroup
from behaviour_assets.api.work import Work
from behaviour_assets.model.cells import Cell
from behaviour_assets.model.results import COUNTER_TABLE, SETTLED_TRACES
from behaviour_assets.model.settings.counting import CountingSettings
from behaviour_assets.model.tables import Table
from behaviour_assets.store.parquet import DataFile, Folder
from behaviour_assets.store.snapshot import matching
from behaviour_assets.store.tables import STORED_SPANS, TRACE_PLACES

_TRACES_PER_ROUND = 500_000
_PLACE = ["trace_key", "stream", "release", "start"]


@dataclass(frozen=True)
class _Task:
    group: TraceGroup
    folder: Folder
    settings: CountingSettings
    tables: tuple[Table, ...]
    """What to write."""
    trace_files: list[DataFile] | None = None
    """Where the traces are stored, if they are not to be assembled again."""


def assemble(work: Work, cells: set[Cell], *, and_count: bool = False) -> set[Cell]:
    """Assembles every trace that has a new span, and those of the given cells. Returns the cells that changed.

    With `and_count`, the counter table is written in the same pass, which saves reading the spans twice.
    """
    tables = (SETTLED_TRACES, COUNTER_TABLE) if and_count else (SETTLED_TRACES,)
    changed = set(cells)
    for places in chain(_places_of_cells(work, cells), _places_with_new_spans(work)):
        groups = list(places.groups(work.writer))
        days = set().union(*(group.days for group in groups))
        # A late span can move its trace, so the cell that it leaves changes too.
        for table in tables:
            old = work.writer.delete(table, pc.field("trace_key").isin(pa.array(places.key)), _PLACE, days)
            changed.update(rows_per_cell(old, "start"))
        changed |= _run(work, [_Task(group, work.writer.folder, work.settings, tables) for group in groups])
    work.writer.manifest.assembled_batch = work.writer.manifest.last_batch
    return changed


def count(work: Work, cells: set[Cell]) -> set[Cell]:
    """Counts the cells' stored traces."""
    # Counters must describe the same spans as the traces, so spans that arrived since are assembled first.
    cells = cells | assemble(work, set())
    replace_cells(work.writer, COUNTER_TABLE, cells, COUNTER_TABLE.schema.empty_table())
    for places in _places_of_cells(work, cells):
        folder, writer = work.writer.folder, work.writer
        groups = places.groups(writer)
        _run(
            work,
            [_Task(g, folder, work.settings, (COUNTER_TABLE,), writer.files(SETTLED_TRACES, g.days)) for g in groups],
        )
    return cells


def _places_with_new_spans(work: Work) -> Iterator[Places]:
    writer, done = work.writer, work.writer.manifest.assembled_batch
    files = [file for file in writer.files(TRACE_PLACES) if file.bounds["batch"][1] > done]
    files.sort(key=lambda file: file.bounds["batch"])
    for some in packed(files, lambda file: file.rows, _TRACES_PER_ROUND):
        new = matching(writer.folder.read(TRACE_PLACES, some, ["trace_key", "batch"]), pc.field("batch") > done)
        places = Places.of(writer, integers(new["trace_key"], 0))
        # A trace whose spans came in several rounds is left to the last of them.
        yield places.at(among(places.last_batch(), distinct(integers(new["batch"], 0))))


def _places_of_cells(work: Work, cells: set[Cell]) -> Iterator[Places]:
    files = sorted(
        work.writer.files(SETTLED_TRACES, {cell.day for cell in cells}), key=lambda file: file.bounds["start"]
    )
    for some in packed(files, lambda file: file.rows, _TRACES_PER_ROUND):
        rows = matching(work.writer.folder.read(SETTLED_TRACES, some, _PLACE), of_cells(cells, "start"))
        yield Places.of(work.writer, integers(rows["trace_key"], 0))


def _run(work: Work, tasks: list[_Task]) -> set[Cell]:
    cells: set[Cell] = set()
    for number, (task, (written, touched)) in enumerate(zip(tasks, work.map(_compute, tasks), strict=True), 1):
        for table, files in zip(task.tables, written, strict=True):
            work.writer.add(table, files)
        cells |= touched
        work.progress("Counting", number, len(tasks))
    return cells


def _compute(task: _Task) -> tuple[list[list[DataFile]], set[Cell]]:
    spans = Spans(task.group.load(task.folder), task.settings)
    if not len(spans):
        return [[] for _ in task.tables], set()
    usage = Usage(spans)
    if task.trace_files is None:
        traces = assemble_traces(spans, usage)
    else:
        stored = task.folder.read(SETTLED_TRACES, task.trace_files, keys=task.group.keys)
        traces = stored.take(pc.index_in(spans.trace_ids, whole(stored["trace_id"])))
    rows = [
        traces if table.name == SETTLED_TRACES.name else count_behaviours(traces, spans, usage) for table in task.tables
    ]
    written = [task.folder.write(table, in_order(part, "start")) for table, part in zip(task.tables, rows, strict=True)]
    return written, set(rows_per_cell(traces, "start"))


TRACES_STAGE = Stage(
    SETTLED_TRACES,
    (STORED_SPANS.name,),
    assemble,
    row_counts(SETTLED_TRACES),
    settings=tuple(CountingSettings.model_fields),
)
COUNTERS_STAGE = Stage(COUNTER_TABLE, (SETTLED_TRACES.name,), count, row_counts(COUNTER_TABLE))
