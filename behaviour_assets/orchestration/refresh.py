"""The job that brings everything up to date in one step, and records just the partitions that have data.

A Dagster range is a rectangle of releases and days, most of whose cells are empty. So this step calls the same stage
functions as the assets, and reports each real cell itself.
"""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import partial

import dagster as dg

from behaviour_assets.api.pipeline import STAGES, mark_reported, stored_cells
from behaviour_assets.api.stages.stage import Stage
from behaviour_assets.api.watching import refresh_sources
from behaviour_assets.model.cells import Cell
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.tables import SchemaViolationError
from behaviour_assets.model.times import to_datetime
from behaviour_assets.orchestration.inputs import input_events
from behaviour_assets.orchestration.metadata import SCHEMA_CHECK, check_outcome, partition_metadata
from behaviour_assets.orchestration.partitions import Grid, release_key
from behaviour_assets.store.snapshot import Snapshot

Event = dg.AssetMaterialization | dg.AssetCheckEvaluation

SWEEP_TAG = "behaviour/sweep"
"""On a run that lists every prefix of the sources, and not only the recent ones."""

_RUNS_KEPT_FOR = timedelta(days=7)
_RUNS_DELETED_AT_ONCE = 50
_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def refresh_job(grid: Grid, stages: Iterable[Stage] | None = None) -> dg.JobDefinition:
    """`stages` is work that the caller has begun; without it, the job reads the `sources` of the settings."""

    @dg.op(name=grid.name("refresh_step"), out={})
    def step(context: dg.OpExecutionContext) -> Iterator[Event]:
        sweep = context.run.tags.get(SWEEP_TAG) != "false"
        _delete_old_runs(context.instance, grid)
        reporter = _Reporter(grid, context.instance)
        try:
            for stage in refresh_sources(grid.workspace, sweep=sweep) if stages is None else stages:
                yield from reporter.events_through(stage)
        except SchemaViolationError as violation:
            key = grid.asset_key(violation.table)
            yield dg.AssetCheckEvaluation(key, SCHEMA_CHECK, passed=False, description=str(violation))
            raise
        except BehaviourError as error:
            raise dg.Failure(str(error)) from error
        yield from reporter.events_through(STAGES[-1])
        mark_reported(grid.workspace, reporter.reported)

    @dg.job(name=grid.name("refresh"), description=__doc__, executor_def=dg.in_process_executor)
    def job() -> None:
        step()

    return job


class _Reporter:
    def __init__(self, grid: Grid, instance: dg.DagsterInstance) -> None:
        self.grid, self.instance = grid, instance
        self.reported: dict[str, set[Cell]] = {}
        self._stored: set[Cell] = set()
        self._in_grid: set[str] = set()

    def events_through(self, last: Stage) -> Iterator[Event]:
        snapshot = self.grid.workspace.store.snapshot()
        if not self.reported:
            self._stored = stored_cells(snapshot)
            self._in_grid = self.grid.register(self.instance, self._stored)
            yield from input_events(self.grid, snapshot)
        for stage in STAGES[: STAGES.index(last) + 1]:
            if stage.name not in self.reported:
                self.reported[stage.name] = snapshot.manifest.unreported.get(stage.name, set())
                yield from self._stage_events(snapshot, stage)

    def _stage_events(self, snapshot: Snapshot, stage: Stage) -> Iterator[Event]:
        key, partition = self.grid.asset_key(stage.name), partial(self.grid.partition_key, stage)
        # Dagster forgets a partition when its run is deleted, or when it is given a new instance.
        known: set[str | None] = {*self.instance.get_materialized_partitions(key)}
        if stage.grain == "whole" and self.instance.get_latest_materialization_event(key):
            known.add(None)
        done = self._stored - snapshot.pending(stage.name) if stage.is_used(self.grid.workspace.settings) else ()
        forgotten = {cell for cell in done if partition(cell) not in known}
        cells = {
            partition(cell): cell
            for cell in sorted(self.reported[stage.name] | forgotten, key=lambda cell: (cell.day, cell))
            if stage.grain != "release and day" or release_key(cell.release) in self._in_grid
        }
        facts = stage.describe(snapshot, self.grid.workspace.settings, list(cells.values())) if cells else {}
        for name, cell in cells.items():
            yield dg.AssetMaterialization(key, partition=name, metadata=partition_metadata(facts.get(cell)))
        if cells:
            yield dg.AssetCheckEvaluation(key, SCHEMA_CHECK, passed=True, metadata={"partitions": len(cells)})
        # Also with no partition to report: silence changes a check too.
        for name, check in stage.checks(snapshot, self.grid.workspace.settings, list(cells.values())).items():
            yield dg.AssetCheckEvaluation(key, name, **check_outcome(check))


def _delete_old_runs(instance: dg.DagsterInstance, grid: Grid) -> None:
    """Only this job's. Every run deletes more than it adds, so no run has much to do."""
    before = to_datetime(grid.workspace.clock()) - _RUNS_KEPT_FOR
    old = dg.RunsFilter(job_name=grid.name("refresh"), statuses=_FINISHED, updated_before=before)
    for run_id in instance.get_run_ids(old, limit=_RUNS_DELETED_AT_ONCE):
        instance.delete_run(run_id)
