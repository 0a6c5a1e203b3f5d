"""What starts the refresh job: a sensor on the sources and the clock, and a schedule that closes each day."""

import dagster as dg

from behaviour_assets.api.pipeline import out_of_date, stored_cells
from behaviour_assets.api.watching import look_at_sources, sweep_is_due
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.times import MINUTE, SECOND, iso
from behaviour_assets.model.wording import counted
from behaviour_assets.orchestration.partitions import Grid
from behaviour_assets.orchestration.refresh import SWEEP_TAG

_TICK_SECONDS = 30
_LONGEST_BACKOFF = 15 * MINUTE
_SILENCE_OF_A_DEAD_RUN = 5 * MINUTE
_RUNS_LOOKED_AT = 8


def refresh_sensor(grid: Grid, job: dg.JobDefinition) -> dg.SensorDefinition:
    @dg.sensor(
        name=grid.name("watch_sources"),
        job=job,
        minimum_interval_seconds=_TICK_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Asks for one run when files are new or changed, traces have settled, or the settings changed.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        workspace = grid.workspace
        if reason := _reason_to_wait(grid, context.instance):
            return dg.SkipReason(reason)
        snapshot, now = workspace.store.snapshot(), workspace.clock()
        swept_at, _, swept = (context.cursor or "0").partition(" ")
        sweep = sweep_is_due(workspace, snapshot, int(swept_at) if swept == str(workspace.sources) else 0)
        look = look_at_sources(workspace, snapshot, sweep=sweep)
        is_unknown = not context.instance.get_dynamic_partitions(grid.name("releases")) and stored_cells(snapshot)
        unreported = any(snapshot.manifest.unreported.values())
        if look.unread or is_unknown or unreported or out_of_date(snapshot, workspace.settings, now):
            # No run key: work that a failed run leaves undone is still there at the next tick, and asked for again.
            return dg.RunRequest(tags={SWEEP_TAG: str(sweep).lower()})
        if look.failures:
            raise BehaviourError("; ".join(look.failures))
        if sweep:
            context.update_cursor(f"{now} {workspace.sources}")
        if not workspace.sources:
            return dg.SkipReason("Nothing is out of date, and the settings name no `sources` to watch.")
        where = "the sources" if sweep else "the sources' recent prefixes"
        return dg.SkipReason(
            f"Nothing is out of date, and nothing is new among {counted(look.files, 'file')} in {where}."
        )

    return sensor


def day_closing_schedule(grid: Grid, job: dg.JobDefinition) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name=grid.name("close_day"),
        job=job,
        cron_schedule="20 0 * * *",
        execution_timezone="UTC",
        tags={SWEEP_TAG: "true"},
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Once yesterday's last traces have settled: sweeps every prefix, judges, expires and compacts.",
    )


def _reason_to_wait(grid: Grid, instance: dg.DagsterInstance) -> str | None:
    now = grid.workspace.clock()
    records = instance.get_run_records(dg.RunsFilter(job_name=grid.name("refresh")), limit=_RUNS_LOOKED_AT)
    for record in records:
        run = record.dagster_run
        if run.is_finished:
            continue
        # A killed run stays "started" for ever. A live one holds the store's lock, or is recording events.
        if (
            run.status != dg.DagsterRunStatus.QUEUED
            and _is_silent(instance, record, now)
            and not grid.workspace.store.is_locked()
        ):
            instance.report_run_failed(run, "The run's process is gone. Its work is taken up by the next run.")
        else:
            return f"Run {run.run_id[:8]} is still {run.status.value.lower()}."
    failures = next((n for n, record in enumerate(records) if not record.dagster_run.is_failure), len(records))
    if failures:
        failed_at = int((records[0].end_time or 0) * SECOND)
        retry_at = failed_at + min(_LONGEST_BACKOFF, 15 * SECOND * 2 ** (failures - 1))
        if now < retry_at:
            return f"The last {counted(failures, 'run')} failed; the next try is at {iso(retry_at // SECOND * SECOND)}."
    return None


def _is_silent(instance: dg.DagsterInstance, record: dg.RunRecord, now: int) -> bool:
    newest = instance.get_records_for_run(record.dagster_run.run_id, limit=1, ascending=False).records
    last_sign = newest[0].timestamp if newest else record.create_timestamp.timestamp()
    return now - last_sign * SECOND > _SILENCE_OF_A_DEAD_RUN
