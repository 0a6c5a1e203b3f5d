"""`detections`: adds the traces that stored verdicts and the fixed rules point to, and rewrites no row."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import NONE, Integers, among, distinct, flags, integers, whole
from behaviour_assets.analysis.bands import CounterVerdict
from behaviour_assets.analysis.comparison import WINDOW, draw_sample, settled_in_view
from behaviour_assets.analysis.detections import SPAN_TO_FIND, STORED_ROWS, Detections
from behaviour_assets.analysis.rows import Rows
from behaviour_assets.analysis.samples import Sample, span_columns
from behaviour_assets.api.stages.cells import of_cells, read_cells, row_counts
from behaviour_assets.api.stages.stage import Stage
from behaviour_assets.api.stages.verdicts import Row, by_cell, in_rounds, view_of
from behaviour_assets.api.work import Basis, Work
from behaviour_assets.model.cells import LATEST, NO_RELEASE, Cell, Release
from behaviour_assets.model.results import BAND_VERDICTS, COUNTER_TABLE, DETECTION_MATCHES, DETECTIONS, RELEASE_TREND
from behaviour_assets.model.times import DAY
from behaviour_assets.store.snapshot import Snapshot, matching

_RELEASES_PER_WRITE = 50
_RELEASE_COLUMNS = ["stream", "release"]
_OUTSIDE = pc.field("status") == "outside"


class _Found(NamedTuple):
    """For some releases, what replaces their rows on some days."""

    rows: pa.Table
    row_days: set[int]
    matches: pa.Table
    match_days: set[int]
    thinned: list[Release]
    """Those that lost rows while at the cap."""


def detect(work: Work, cells: set[Cell]) -> set[Cell]:
    if thinned := _detect(work, (cell for cell in cells if cell.release.name != NO_RELEASE)):
        # Rows that the cap had pushed out may fit again.
        days = work.stored.history.days
        _detect(work, (Cell(release, day) for release in thinned for day in (*days(release), LATEST)))
    return cells


def _detect(work: Work, cells: Iterable[Cell]) -> list[Release]:
    writer, thinned = work.writer, []
    for some, found in in_rounds(work, "Detecting", cells, _find, _RELEASES_PER_WRITE):
        theirs = of_cells(some, None)
        writer.delete(DETECTIONS, theirs, _RELEASE_COLUMNS, found.row_days)
        writer.append(DETECTIONS, found.rows)
        writer.delete(DETECTION_MATCHES, theirs, _RELEASE_COLUMNS, found.match_days)
        writer.append(DETECTION_MATCHES, found.matches)
        thinned += found.thinned
    return thinned


def _find(basis: Basis, cells: list[Cell]) -> _Found:
    snapshot, theirs = basis.stored.snapshot, of_cells(cells, None)
    # A verdict that is still out of date must make no claim. Its own stage hands it on again.
    judged = set(cells) - snapshot.pending(BAND_VERDICTS.name)
    outside = by_cell(matching(read_cells(snapshot, BAND_VERDICTS, judged), _OUTSIDE))
    for cell, rows in by_cell(snapshot.read(RELEASE_TREND, where=theirs & _OUTSIDE)).items():
        outside[Cell(cell.release, LATEST)] = rows

    row_days = basis.stored.days_spanned(cell.release for cell in cells) | {cell.day for cell in cells}
    windows = [row["window_end"] // DAY for rows in outside.values() for row in rows[:1]]
    match_days = {cell.day for cell in cells} | {day - back for day in windows for back in range(WINDOW // DAY + 1)}
    rows = snapshot.read(DETECTIONS, days=row_days, where=theirs)
    matches = snapshot.read(DETECTION_MATCHES, days=match_days, where=theirs)

    found, thinned, all_rows, all_matches = [], [], Rows(rows), Rows(matches)
    for release, listed in groupby(cells, lambda cell: cell.release):
        group = list(listed)
        kept = _still_in_release(basis, group, before := all_rows.of(release))
        if len(kept) < len(before) >= STORED_ROWS:
            thinned.append(release)
        detections = Detections(release, kept, all_matches.of(release), basis.now)
        for cell in group:
            _add_cell(basis, detections, cell, outside.get(cell, []) if cell in judged else [])
        found.append(detections)

    new_rows = pa.concat_tables([rows.slice(0, 0), *_with_spans(snapshot, found)]).combine_chunks()
    changed_days = _days_that_differ(rows, new_rows)
    new_matches = DETECTION_MATCHES.from_rows(row for detections in found for row in detections.matches())
    changed_rows = new_rows.filter(np.isin(_days(new_rows), list(changed_days)))
    return _Found(changed_rows, changed_days, new_matches, match_days, thinned)


def _with_spans(snapshot: Snapshot, found: list[Detections]) -> Iterator[pa.Table]:
    by_behaviour = defaultdict(list)
    for behaviour, rows in (pair for detections in found for pair in detections.rows.items()):
        by_behaviour[behaviour].append(rows)
    for behaviour, parts in by_behaviour.items():
        rows = pa.concat_tables(parts)
        lacks_span = flags(pc.equal(rows["span_id"], SPAN_TO_FIND))
        yield rows.filter(~lacks_span)
        if len(rows := rows.filter(lacks_span)):
            starts, keys = (distinct(integers(rows[name], 0)) for name in ("start", "trace_key"))
            files = [file for file in snapshot.files(COUNTER_TABLE) if file.may_hold("start", starts)]
            traces = snapshot.folder.read(COUNTER_TABLE, files, ["trace_key", *span_columns(behaviour)], keys)
            places = integers(pc.index_in(rows["trace_key"], whole(traces["trace_key"])), NONE)
            spans = Sample(traces).spans(behaviour, places)
            yield rows.set_column(rows.schema.get_field_index("span_id"), "span_id", spans)


def _add_cell(basis: Basis, detections: Detections, cell: Cell, outside: list[Row]) -> None:
    history, view = basis.stored.history, view_of(basis, cell)
    if cell.day != LATEST:
        present = [np.zeros(0, np.int64)]
        for stretch in history.load(cell):
            present.append(integers(stretch["trace_key"], 0))
            detections.add_rules(Sample(settled_in_view(stretch, view)))
        detections.keep_matches(cell.day, np.concatenate(present))
    if outside and (sample := draw_sample(history, cell.release, view)).last_start == outside[0]["window_end"]:
        counters = [CounterVerdict(*(row[name] for name in CounterVerdict._fields[:-1])) for row in outside]
        detections.add_verdict(sample, outside[0]["reference"], counters)


def _still_in_release(basis: Basis, cells: list[Cell], rows: pa.Table) -> pa.Table:
    """Without the rows whose trace late spans have moved to another release, or into an experiment."""
    release, days, keys = cells[0].release, _days(rows), integers(rows["trace_key"], 0)
    # A late span can only make a trace start earlier, so a row's day is never before its trace's.
    missing = days >= min(cell.day for cell in cells)
    their_days = set(days[missing].tolist())
    for day in sorted(basis.stored.history.days(release), key=lambda day: (day not in their_days, -day)):
        for stretch in basis.stored.history.load(Cell(release, day)) if missing.any() else ():
            missing &= ~among(keys, integers(stretch["trace_key"], 0))
    # Only a new reading can make a trace start later, and then its old row is dropped, to be claimed afresh.
    return rows.filter(~missing & np.isin(days, list(basis.stored.days_spanned([release]))))


def _days(rows: pa.Table) -> Integers:
    return integers(rows["start"], 0) // DAY


def _days_that_differ(before: pa.Table, after: pa.Table) -> set[int]:
    identity = [*DETECTIONS.unique, "start"]
    both = pa.concat_tables([before.select(identity), after.select(identity)])
    counts = both.group_by(identity, use_threads=False).aggregate([([], "count_all")])
    return set(_days(matching(counts, pc.field("count_all") == 1)).tolist())


DETECTIONS_STAGE = Stage(
    DETECTIONS, (BAND_VERDICTS.name,), detect, row_counts(DETECTIONS), also_writes=(DETECTION_MATCHES,)
)
