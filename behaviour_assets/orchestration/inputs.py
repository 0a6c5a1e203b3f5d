"""The assets that files become, and the check that lists what could not be read."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from behaviour_assets.api.pipeline import take_in_alone
from behaviour_assets.api.sources import all_rejects, list_files
from behaviour_assets.model.wording import markdown_text
from behaviour_assets.orchestration.assets import asset_spec, schema_check
from behaviour_assets.orchestration.metadata import SCHEMA_CHECK
from behaviour_assets.orchestration.partitions import Grid
from behaviour_assets.store.snapshot import Snapshot
from behaviour_assets.store.tables import STORED_INPUTS, STORED_SPANS

REJECTS_CHECK = "nothing_rejected"
_REJECTS_SHOWN = 50


def input_assets(grid: Grid) -> dg.AssetsDefinition:
    tables, spans = list(STORED_INPUTS.values()), grid.asset_key(STORED_SPANS.name)
    rejects = dg.AssetCheckSpec(REJECTS_CHECK, asset=spans, description="Every file and line could be read.")

    @dg.multi_asset(
        name=grid.name("take_in"),
        specs=[asset_spec(grid, table) for table in tables],
        check_specs=[rejects, *(schema_check(grid, table) for table in tables)],
        can_subset=True,
    )
    def take_in(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        take_in_alone(grid.workspace, list_files(grid.workspace, grid.workspace.sources))
        snapshot = grid.workspace.store.snapshot()
        for table in tables:
            if (key := grid.asset_key(table.name)) in context.selected_asset_keys:
                yield dg.MaterializeResult(asset_key=key, metadata=input_metadata(snapshot, table.name))
        for check in context.selected_asset_check_keys:
            outcome = rejects_outcome(snapshot) if check.name == REJECTS_CHECK else {"passed": True}
            yield dg.AssetCheckResult(asset_key=check.asset_key, check_name=check.name, **outcome)

    return take_in


def input_events(grid: Grid, snapshot: Snapshot) -> Iterator[dg.AssetMaterialization | dg.AssetCheckEvaluation]:
    """What `input_assets` reports, for a run that took the files in by itself."""
    for name in STORED_INPUTS:
        if name in snapshot.manifest.versions:
            yield dg.AssetMaterialization(grid.asset_key(name), metadata=input_metadata(snapshot, name))
            yield dg.AssetCheckEvaluation(grid.asset_key(name), SCHEMA_CHECK, passed=True)
    yield dg.AssetCheckEvaluation(grid.asset_key(STORED_SPANS.name), REJECTS_CHECK, **rejects_outcome(snapshot))


def input_metadata(snapshot: Snapshot, name: str) -> dict[str, int]:
    return {"dagster/row_count": sum(file.rows for file in snapshot.files(STORED_INPUTS[name]))}


def rejects_outcome(snapshot: Snapshot) -> dict[str, Any]:
    rejects = all_rejects(snapshot)
    listed = "\n".join(f"- {markdown_text(reject)}" for reject in rejects[:_REJECTS_SHOWN])
    metadata = {"rejects": len(rejects), **({"causes": dg.MetadataValue.md(listed)} if rejects else {})}
    return {"passed": not rejects, "metadata": metadata}
