"""One asset for each stage, which can run alone on any partitions, and one for each table that is taken in."""

from collections.abc import Iterator

import dagster as dg

from behaviour_assets.api.pipeline import run_stage
from behaviour_assets.api.stages.stage import Stage
from behaviour_assets.model.tables import SchemaViolationError, Table
from behaviour_assets.orchestration.metadata import SCHEMA_CHECK, check_outcome, column_schema, partition_metadata
from behaviour_assets.orchestration.partitions import Grid

GROUP = "behaviour"


def asset_spec(grid: Grid, table: Table, upstream: tuple[str, ...] = ()) -> dg.AssetSpec:
    return dg.AssetSpec(
        grid.asset_key(table.name),
        deps=[grid.asset_key(name) for name in upstream],
        description=table.description,
        group_name=GROUP,
        kinds={"deltalake"},
        metadata={
            "dagster/column_schema": column_schema(table),
            "dagster/uri": grid.workspace.store.folder.table_url(table),
        },
    )


def schema_check(grid: Grid, table: Table) -> dg.AssetCheckSpec:
    description = "Rows are checked against the table's pandera schema, and are written only if they pass."
    return dg.AssetCheckSpec(SCHEMA_CHECK, asset=grid.asset_key(table.name), description=description, blocking=True)


def stage_asset(grid: Grid, stage: Stage) -> dg.AssetsDefinition:
    partitions, key = grid.partitions_of(stage), grid.asset_key(stage.name)
    further_checks = [
        dg.AssetCheckSpec(name, asset=key, description=description)
        for name, description in stage.check_names(grid.workspace.settings).items()
    ]

    @dg.multi_asset(
        name=grid.name(stage.name),
        specs=[asset_spec(grid, stage.table, stage.upstream).replace_attributes(partitions_def=partitions)],
        check_specs=[schema_check(grid, stage.table), *further_checks],
        backfill_policy=dg.BackfillPolicy.single_run() if partitions else None,
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        keys = context.partition_keys if partitions else []
        cells = grid.cells(stage, keys)
        try:
            run_stage(grid.workspace, stage, set(cells.values()))
        except SchemaViolationError as violation:
            yield dg.AssetCheckResult(passed=False, check_name=SCHEMA_CHECK, description=str(violation))
            raise
        snapshot = grid.workspace.store.snapshot()
        facts = stage.describe(snapshot, grid.workspace.settings, set(cells.values()))
        for partition in keys:
            known = facts.get(cells[partition]) if partition in cells else None
            context.add_asset_metadata(partition_metadata(known), asset_key=key, partition_key=partition)
        passed = dg.AssetCheckResult(passed=True, check_name=SCHEMA_CHECK)
        further = [
            dg.AssetCheckResult(check_name=name, **check_outcome(check))
            for name, check in stage.checks(snapshot, grid.workspace.settings, set(cells.values())).items()
        ]
        yield dg.MaterializeResult(asset_key=key, check_results=[passed, *further])

    return materialize
