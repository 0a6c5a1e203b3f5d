"""`settled_traces` and `counter_table`. Both work trace by trace, so a late span costs one trace and not one day."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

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
from behaviour_assets.api.trace_spans import TRACES_PER_ROUND, Places, TraceGroup
from behaviour_assets.api.work import Work
from behaviour_assets.model.cells import Cell
from behaviour_assets.model.results import COUNTER_TABLE, SETTLED_TRACES
from behaviour_assets.model.settings.counting import CountingSettings
from behaviour_assets.model.tables import Table
from behaviour_assets.store.parquet import DataFile, Folder
from behaviour_assets.store.snapshot import Snapshot, matching
from behaviour_assets.store.tables import STORED_SPANS, TRACE_PLACES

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
    writer, changed = work.writer, set(cells)

    def tasks(rounds: Iterator[Places]) -> Iterator[_Task]:
        for places in rounds:
            groups = list(places.groups(writer))
            days = set().union(*(group.days for group in groups))
            # A late span can move its trace, so the cell that it leaves changes too.
            for table in tables:
                old = writer.delete(table, pc.field("trace_key").isin(pa.array(places.key)), _PLACE, days)
                changed.update(rows_per_cell(old, "start"))
            yield from (_Task(group, writer.folder, work.settings, tables) for group in groups)

    # One after the other, since a trace may be in both. Within each, no trace is in two rounds.
    files = _files_of_cells(writer, cells)
    changed.update(_run(work, tasks(_places_of_cells(writer, files, cells)), files))
    files = [file for file in writer.files(TRACE_PLACES) if file.bounds["batch"][1] > writer.manifest.assembled_batch]
    changed.update(_run(work, tasks(_places_with_new_spans(writer, files)), files))
    writer.manifest.assembled_batch = writer.manifest.last_batch
    return changed


def count(work: Work, cells: set[Cell]) -> set[Cell]:
    """Counts the cells' stored traces."""
    # Counters must describe the same spans as the traces, so spans that arrived since are assembled first.
    cells = cells | assemble(work, set())
    writer = work.writer
    replace_cells(writer, COUNTER_TABLE, cells, COUNTER_TABLE.schema.empty_table())
    files = _files_of_cells(writer, cells)
    tasks = (
        _Task(group, writer.folder, work.settings, (COUNTER_TABLE,), writer.files(SETTLED_TRACES, group.days))
        for places in _places_of_cells(writer, files, cells)
        for group in places.groups(writer)
    )
    _run(work, tasks, files)
    return cells


def _places_with_new_spans(snapshot: Snapshot, files: list[DataFile]) -> Iterator[Places]:
    is_new = pc.field("batch") > snapshot.manifest.assembled_batch
    for some in packed(sorted(files, key=lambda file: file.bounds["batch"]), lambda file: file.rows, TRACES_PER_ROUND):
        new = matching(snapshot.folder.read(TRACE_PLACES, some, ["trace_key", "batch"]), is_new)
        places = Places.of(snapshot, integers(new["trace_key"], 0))
        # A trace whose spans came in several rounds is left to the last of them.
        yield places.at(among(places.last_batch(), distinct(integers(new["batch"], 0))))


def _files_of_cells(snapshot: Snapshot, cells: set[Cell]) -> list[DataFile]:
    return sorted(snapshot.files(SETTLED_TRACES, {cell.day for cell in cells}), key=lambda file: file.bounds["start"])


def _places_of_cells(snapshot: Snapshot, files: list[DataFile], cells: set[Cell]) -> Iterator[Places]:
    for some in packed(files, lambda file: file.rows, TRACES_PER_ROUND):
        rows = matching(snapshot.folder.read(SETTLED_TRACES, some, _PLACE), of_cells(cells, "start"))
        yield Places.of(snapshot, integers(rows["trace_key"], 0))


def _run(work: Work, tasks: Iterable[_Task], sources: list[DataFile]) -> set[Cell]:
    """The rows of `sources` tell about how many traces the tasks hold."""
    cells: Counter[Cell] = Counter()
    for written, touched in work.map(_compute, tasks):
        for table in (SETTLED_TRACES, COUNTER_TABLE):
            work.writer.add(table, written.get(table.name, ()))
        cells += touched
        work.progress("Counting", cells.total(), sum(file.rows for file in sources))
    return set(cells)


def _compute(task: _Task) -> tuple[dict[str, list[DataFile]], Counter[Cell]]:
    spans = Spans(task.group.load(task.folder), task.settings)
    if not len(spans):
        return {}, Counter()
    usage = Usage(spans)
    if task.trace_files is None:
        traces = assemble_traces(spans, usage)
    else:
        stored = task.folder.read(SETTLED_TRACES, task.trace_files, keys=task.group.keys)
        traces = stored.take(pc.index_in(spans.trace_ids, whole(stored["trace_id"])))
    written = {}
    for table in task.tables:
        rows = traces if table.name == SETTLED_TRACES.name else count_behaviours(traces, spans, usage)
        written[table.name] = task.folder.write(table, in_order(rows, "start"))
    return written, rows_per_cell(traces, "start")


TRACES_STAGE = Stage(
    SETTLED_TRACES,
    (STORED_SPANS.name,),
    assemble,
    row_counts(SETTLED_TRACES),
    settings=tuple(CountingSettings.model_fields),
)
COUNTERS_STAGE = Stage(COUNTER_TABLE, (SETTLED_TRACES.name,), count, row_counts(COUNTER_TABLE))
