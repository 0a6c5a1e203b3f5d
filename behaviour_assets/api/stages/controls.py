"""`runtime_control_results` and `project_control_results`. Every evaluation also joins `control_history`."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import product
from typing import Any
from weakref import WeakKeyDictionary

import xxhash

from behaviour_assets.analysis.controls.evaluation import definition_of, worst_of
from behaviour_assets.analysis.controls.releases import controlled_releases, in_streams_of
from behaviour_assets.api.control_reach import days_reached
from behaviour_assets.api.control_records import control_rows, result_in
from behaviour_assets.api.control_rows import ControlRows
from behaviour_assets.api.scores import STORED_SCORES
from behaviour_assets.api.stages.cells import cell_of, read_cells
from behaviour_assets.api.stages.stage import Check, Facts, Stage
from behaviour_assets.api.stages.watermarks import mark_seen, unseen_files, whole_day
from behaviour_assets.api.stored_history import StoredHistory
from behaviour_assets.api.thread_evidence import THREAD_INPUTS
from behaviour_assets.api.upkeep import first_kept_day
from behaviour_assets.api.work import Work
from behaviour_assets.model.cells import Cell, Release
from behaviour_assets.model.controls import (
    CONTROL_HISTORY,
    CONTROL_STATUSES,
    PROJECT_CONTROL_RESULTS,
    RUNTIME_CONTROL_RESULTS,
    ControlResult,
    limit_text,
    value_in_unit,
)
from behaviour_assets.model.results import COUNTER_TABLE
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.settings.controls import Control
from behaviour_assets.model.tables import Table
from behaviour_assets.model.times import DAY, HOUR, iso
from behaviour_assets.model.wording import markdown_table
from behaviour_assets.store.snapshot import Snapshot

Row = dict[str, Any]

_QUIET_DAYS = 14
"""How many days with no traffic are evaluated before today and before each day with some."""
_SETTINGS = ("controls", "score_thresholds", "threads")
_FOR_ALL_TRAFFIC: WeakKeyDictionary[Work, dict[int, list[ControlResult]]] = WeakKeyDictionary()
"""By day: what the stage by release worked out while it had the rows loaded, for the stage that follows it."""


def evaluate_releases(work: Work, cells: set[Cell]) -> set[Cell]:
    table, controls = RUNTIME_CONTROL_RESULTS, work.settings.controls
    days = _days_due(work, table, cells)
    evaluated, results = set(), {}
    for done, day in enumerate(days if controls else ()):
        index = work.stored.index
        work.progress("Evaluating controls", done, len(days))
        pairs = index.loc[index["day_start"] == day * DAY, ["stream", "release"]].itertuples(index=False)
        releases = [Release(*pair) for pair in pairs]
        wanted = list(product(releases, controls))
        if day == work.now // DAY:  # the checks judge the newest releases also when their traffic has stopped
            silent = (each for each in controlled_releases(work.stored.history, work.now) if each not in releases)
            wanted += product(silent, (control for control in controls if control.per_release))
        if wanted:
            rows = _rows_of(work, day)
            results[day] = [rows.evaluate(control, release) for release, control in wanted]
            _FOR_ALL_TRAFFIC.setdefault(work, {})[day] = list(map(rows.evaluate, controls))
            evaluated |= {Cell(release, day) for release in releases}
    _store(work, table, days, results)
    return evaluated


def evaluate_days(work: Work, cells: set[Cell]) -> set[Cell]:
    table, controls = PROJECT_CONTROL_RESULTS, work.settings.controls
    days, ready = _days_due(work, table, cells), _FOR_ALL_TRAFFIC.pop(work, {})
    days = sorted({*days, *ready, *_quiet_days(work)}) if controls else days
    results = {day: ready.get(day) or list(map(_rows_of(work, day).evaluate, controls)) for day in days if controls}
    _store(work, table, days, results)
    return set(map(whole_day, results))


def _rows_of(work: Work, day: int) -> ControlRows:
    return ControlRows(work.workspace, work.stored, work.settings.controls, min((day + 1) * DAY, work.now))


def _days_due(work: Work, table: Table, cells: set[Cell]) -> list[int]:
    """With the day after each, whose spans and scores may be of its traces. With no controls, all stored days."""
    writer, today = work.writer, work.now // DAY
    if not work.settings.controls:
        return sorted(_stored_days(writer, table))
    days = {cell.day for cell in cells | _new_inputs(table)(writer, work.settings, work.now)}
    due = {today, *days, *(day + 1 for day in days)}
    due |= days_reached(work, table.name, {cell.day for cell in cells}, _stored_days(writer, table) - due)
    mark_seen(writer, table.name)
    # Today's window moves on each hour, and at midnight comes to rest at the end of its day.
    writer.mark_pending(table.name, [whole_day(today)], due=(work.now // HOUR + 1) * HOUR)
    for ahead in (day for day in days if day > today):
        writer.mark_pending(table.name, [whole_day(ahead)], due=ahead * DAY)
    kept = range(first_kept_day(work.settings, work.now), today + 1)
    return sorted(day for day in due if day in kept)


def _quiet_days(work: Work) -> set[int]:
    """Days with no traffic that have no results yet, or have them for other definitions."""
    busy, today = set((work.stored.index["day_start"] // DAY).tolist()), work.now // DAY
    first = max(min(busy, default=today), first_kept_day(work.settings, work.now))
    quiet = {day for last in {*busy, today} for day in range(max(first, last - _QUIET_DAYS), min(last, today))}
    quiet = (quiet | _stored_days(work.writer, PROJECT_CONTROL_RESULTS)) - busy
    definitions = defaultdict(set)
    for row in work.writer.read(PROJECT_CONTROL_RESULTS, ["day_start", "definition"], quiet).to_pylist():
        definitions[row["day_start"] // DAY].add(row["definition"])
    current = {definition_of(control, work.settings) for control in work.settings.controls}
    return {day for day in quiet if definitions[day] != current}


def _stored_days(snapshot: Snapshot, table: Table) -> set[int]:
    return {file.day or 0 for file in snapshot.files(table)}


def _store(work: Work, table: Table, days: Collection[int], results: Mapping[int, list[ControlResult]]) -> None:
    rows = [row | {"day_start": day * DAY} for day in results for row in control_rows(results[day], work.now)]
    work.writer.swap(table, work.writer.files(table, set(days)), [])
    work.writer.append(table, table.from_rows(rows))
    work.writer.append(CONTROL_HISTORY, CONTROL_HISTORY.from_rows(rows))


def _new_inputs(table: Table) -> Callable[[Snapshot, Settings, int], set[Cell]]:
    def due(snapshot: Snapshot, settings: Settings, now: int) -> set[Cell]:
        tables: Sequence[Table] = ()
        if any(control.state for control in settings.controls):
            tables = THREAD_INPUTS
        elif any(
            control.model in ("metric", "annotation") or control.column == "passed" for control in settings.controls
        ):
            tables = (STORED_SCORES,)
        days = (now // DAY if file.day is None else file.day for file in unseen_files(snapshot, table.name, tables))
        return set(map(whole_day, days))

    return due


def _facts(rows: Sequence[Row]) -> Facts:
    statuses = Counter(row["status"] for row in rows)
    lines = (
        [
            row["name"],
            row["status"],
            value_in_unit(row["value"], row["unit"], row["threshold"]),
            limit_text(row["direction"], row["threshold"], row["unit"]),
            row["reason"] or "",
        ]
        for row in rows
    )
    return {
        "rows": len(rows),
        "window_end": iso(rows[0]["window_end"]),
        **{status: statuses[status] for status in CONTROL_STATUSES},
        "controls_md": markdown_table(["Control", "Status", "Value", "Must be", "Note"], lines),
    }


def _describe_releases(snapshot: Snapshot, _settings: Settings, cells: Collection[Cell]) -> Mapping[Cell, Facts]:
    grouped = defaultdict(list)
    for row in read_cells(snapshot, RUNTIME_CONTROL_RESULTS, cells).to_pylist():
        grouped[cell_of(row)].append(row)
    return {cell: _facts(rows) for cell, rows in grouped.items()}


def _describe_days(snapshot: Snapshot, _settings: Settings, cells: Collection[Cell]) -> Mapping[Cell, Facts]:
    rows = {cell: snapshot.read(PROJECT_CONTROL_RESULTS, days={cell.day}).to_pylist() for cell in cells}
    return {cell: _facts(rows[cell]) for cell in cells if rows[cell]}


def check_name(control: Control) -> str:
    """Dagster allows few characters in a name, so a digest keeps apart those that differ only in others."""
    plain = re.sub(r"[^A-Za-z0-9_]", "_", control.name)
    return f"control_{plain}" + ("" if plain == control.name else f"_{xxhash.xxh32_hexdigest(control.name.encode())}")


def _stage(table: Table, *, per_release: bool, **parts: Any) -> Stage:
    """A control's check is on the asset whose result decides it, and shows the newest result there."""

    def controls_of(settings: Settings) -> dict[str, Control]:
        return {check_name(control): control for control in settings.controls if control.per_release == per_release}

    def check_names(settings: Settings) -> Mapping[str, str]:
        return {
            name: f"{c.aggregation} of {c.model}s must be {limit_text(c.direction, c.threshold, c.measure.unit)}."
            for name, c in controls_of(settings).items()
        }

    def checks(snapshot: Snapshot, settings: Settings, _cells: Collection[Cell]) -> Mapping[str, Check]:
        controls = controls_of(settings)
        newest = _newest_results(snapshot, table) if controls else []
        return {name: _check(_deciding(control, newest, settings)) for name, control in controls.items()}

    return Stage(
        table,
        (COUNTER_TABLE.name, STORED_SCORES.name),
        settings=_SETTINGS,
        is_used=lambda settings: bool(settings.controls),
        also_due=_new_inputs(table),
        check_names=check_names,
        checks=checks,
        **parts,
    )


def _newest_results(snapshot: Snapshot, table: Table) -> list[ControlResult]:
    """Of the last day; by release, of those that were judged at the time."""
    last = max(_stored_days(snapshot, table), default=0)
    results = list(map(result_in, snapshot.read(table, days={last}).to_pylist()))
    if table is PROJECT_CONTROL_RESULTS or not results:
        return results
    judged = controlled_releases(StoredHistory(snapshot).history, results[0].window_end)
    return [result for release in judged for result in results if result.release == release]


def _deciding(control: Control, newest: Sequence[ControlResult], settings: Settings) -> ControlResult | None:
    results = [result for result in newest if result.name == control.name]
    meant = in_streams_of(control.terms, [result.release for result in results if result.release], settings)
    return worst_of(result for result in results if not meant or result.release in meant)


def _check(result: ControlResult | None) -> Check:
    if result is None:
        return Check(False, {"status": "no_data"})
    facts = {"status": result.status, "value": result.value, "threshold": result.threshold, "matched": result.rows}
    return Check(result.status == "pass", facts | {"window_end": iso(result.window_end), "result": result.text})


CONTROL_STAGES = (
    _stage(RUNTIME_CONTROL_RESULTS, per_release=True, run=evaluate_releases, describe=_describe_releases),
    _stage(
        PROJECT_CONTROL_RESULTS,
        per_release=False,
        run=evaluate_days,
        describe=_describe_days,
        grain="day",
        also_writes=(CONTROL_HISTORY,),
    ),
)
