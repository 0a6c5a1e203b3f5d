"""Runs stages, alone or all in turn, and keeps track of what each leaves for the next."""

from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from typing import Any

from behaviour_assets.api.intake import take_in
from behaviour_assets.api.stages.cells import rows_per_cell
from behaviour_assets.api.stages.controls import CONTROL_STAGES
from behaviour_assets.api.stages.detections import DETECTIONS_STAGE
from behaviour_assets.api.stages.findings import FINDINGS_STAGE
from behaviour_assets.api.stages.index import INDEX_STAGE
from behaviour_assets.api.stages.stage import Stage
from behaviour_assets.api.stages.threads import THREAD_STAGES
from behaviour_assets.api.stages.traces import COUNTERS_STAGE, TRACES_STAGE, assemble
from behaviour_assets.api.stages.verdicts import BASELINES_STAGE, VERDICTS_STAGE
from behaviour_assets.api.stored_history import StoredHistory
from behaviour_assets.api.upkeep import expire, expiry_is_due, tidy
from behaviour_assets.api.work import Progress, Work, no_progress, working
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.cells import LATEST, Cell
from behaviour_assets.model.results import RELEASE_INDEX
from behaviour_assets.model.settings import Settings
from behaviour_assets.readers.contract import SourceFile
from behaviour_assets.store.snapshot import Snapshot
from behaviour_assets.store.tables import SOURCE_FILES, STORED_INPUTS, TRACE_PLACES

STAGES = (
    TRACES_STAGE,
    COUNTERS_STAGE,
    INDEX_STAGE,
    BASELINES_STAGE,
    VERDICTS_STAGE,
    DETECTIONS_STAGE,
    FINDINGS_STAGE,
    *THREAD_STAGES,
    *CONTROL_STAGES,
)
"""Each comes after its upstream stages."""

TABLES = (
    *STORED_INPUTS.values(),
    TRACE_PLACES,
    SOURCE_FILES,
    *(table for stage in STAGES for table in (stage.table, *stage.also_writes)),
)


def refresh(
    workspace: Workspace,
    files: Sequence[SourceFile] = (),
    *,
    label: str | None = None,
    reread: bool = False,
    marks: Mapping[str, int] | None = None,
    progress: Progress = no_progress,
) -> Generator[Stage, None, StoredHistory]:
    """Takes files in and materializes whatever is out of date. Yields each stage in use once it is published.

    `marks` go into the manifest once the files are in. Returns the store as it was left, with all that was loaded.
    """
    with working(workspace, progress) as work:
        take_in(work, files, label=label, reread=reread)
        work.writer.manifest.marks |= marks or {}
        _apply_settings(work)
        if work.settings.retention_days:
            work.writer.mark_pending(INDEX_STAGE.name, expire(work, TABLES))
        _count_new_spans(work)
        for stage in STAGES:
            _run(work, stage, _due(work.writer, stage, work.settings, work.now))
            # Counters are published together with their index, since readers trust the two to match.
            if stage not in (TRACES_STAGE, COUNTERS_STAGE) and stage.is_used(work.settings):
                work.writer.publish()
                yield stage
        work.writer.publish()
        tidy(work, TABLES)
    return work.stored


def take_in_alone(workspace: Workspace, files: Sequence[SourceFile]) -> None:
    with working(workspace) as work:
        take_in(work, files)


def run_stage(workspace: Workspace, stage: Stage, cells: Collection[Cell]) -> None:
    """Recomputes cells of one stage, out of date or not."""
    with working(workspace) as work:
        writer, wanted = work.writer, set(cells)
        recount = changed_settings(writer, TRACES_STAGE, work.settings)
        _apply_settings(work)
        if recount:
            _count_new_spans(work)
        pending = writer.pending(stage.name, work.now)
        if stage is COUNTERS_STAGE or stage.grain == "whole":
            wanted |= pending  # else a trace that moved could be counted in both of its cells
        else:
            releases = {cell.release for cell in wanted}  # the trend has no partition, so it follows its release
            wanted |= {cell for cell in pending if cell.day == LATEST and cell.release in releases}
        _run(work, stage, wanted, even_if_none=True)
        if recount or stage is COUNTERS_STAGE:
            _run(work, INDEX_STAGE, writer.pending(INDEX_STAGE.name, work.now))
        writer.manifest.unreported.get(stage.name, set()).difference_update(cells)
        writer.publish()


def mark_out_of_date(workspace: Workspace, cells: Iterable[Cell]) -> None:
    """The next `refresh` recomputes these cells from their spans, through every stage."""
    with working(workspace) as work:
        work.writer.mark_pending(TRACES_STAGE.name, cells)
        work.writer.publish()


def mark_reported(workspace: Workspace, reported: Mapping[str, set[Cell]]) -> None:
    with working(workspace) as work:
        for name, cells in reported.items():
            work.writer.manifest.unreported.get(name, set()).difference_update(cells)
        work.writer.publish()


def out_of_date(snapshot: Snapshot, settings: Settings, now: int) -> bool:
    """True if `refresh` has work to do without any new file."""
    return (
        _has_new_spans(snapshot)
        or expiry_is_due(snapshot, settings, now)
        or any(changed_settings(snapshot, stage, settings) or _due(snapshot, stage, settings, now) for stage in STAGES)
    )


def changed_settings(snapshot: Snapshot, stage: Stage, settings: Settings) -> list[str]:
    """The names of the settings that differ from those with which the stage's rows were computed."""
    if (before := snapshot.manifest.settings.get(stage.name)) is None:
        return []
    after = _settings_of(stage, settings)
    return [name for name in stage.settings if before.get(name) != after.get(name)]


def stored_cells(snapshot: Snapshot) -> set[Cell]:
    """Every cell that has traces, or had them when it was last indexed."""
    indexed = rows_per_cell(snapshot.read(RELEASE_INDEX, ["stream", "release", "day_start"]), "day_start")
    return set(indexed) | snapshot.pending(COUNTERS_STAGE.name) | snapshot.pending(INDEX_STAGE.name)


def _due(snapshot: Snapshot, stage: Stage, settings: Settings, now: int) -> set[Cell]:
    return snapshot.pending(stage.name, now) | stage.also_due(snapshot, settings, now)


def _has_new_spans(snapshot: Snapshot) -> bool:
    return snapshot.manifest.assembled_batch < snapshot.manifest.last_batch


def _settings_of(stage: Stage, settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=set(stage.settings), exclude_defaults=True)


def _apply_settings(work: Work) -> None:
    writer = work.writer
    for stage in STAGES:
        if changed_settings(writer, stage, work.settings):
            if stage is TRACES_STAGE:
                writer.manifest.assembled_batch = 0
            else:
                cells = stored_cells(writer)
                writer.mark_pending(stage.name, cells | {Cell(cell.release, LATEST) for cell in cells})
        writer.manifest.settings[stage.name] = _settings_of(stage, work.settings)


def _count_new_spans(work: Work) -> None:
    cells = work.writer.pending(TRACES_STAGE.name)
    if cells or _has_new_spans(work.writer):
        work.writer.clear_pending(TRACES_STAGE.name, cells)
        changed = assemble(work, cells, and_count=True)
        work.dismiss_workers()  # the samples will need their memory
        _finish(work, TRACES_STAGE, changed, set())
        _finish(work, COUNTERS_STAGE, changed, changed)


def _run(work: Work, stage: Stage, cells: set[Cell], *, even_if_none: bool = False) -> None:
    if not cells and not even_if_none:
        return
    # Cleared first, since a stage may mark a cell for a later time.
    work.writer.clear_pending(stage.name, cells)
    handed_on = stage.run(work, cells)
    _finish(work, stage, cells if stage.grain == "whole" else handed_on, handed_on)


def _finish(work: Work, stage: Stage, materialized: set[Cell], handed_on: set[Cell]) -> None:
    work.writer.manifest.unreported.setdefault(stage.name, set()).update(c for c in materialized if c.day != LATEST)
    for later in STAGES:
        if stage.name in later.upstream:
            work.writer.mark_pending(later.name, handed_on)
