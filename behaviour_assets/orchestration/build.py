"""Builds the Dagster definitions."""

import os
from collections.abc import Sequence

import dagster as dg

from behaviour_assets.api.pipeline import STAGES
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.settings import Settings
from behaviour_assets.orchestration.alerts import alert_sensors
from behaviour_assets.orchestration.assets import stage_asset
from behaviour_assets.orchestration.inputs import input_assets
from behaviour_assets.orchestration.partitions import Grid
from behaviour_assets.orchestration.refresh import refresh_job
from behaviour_assets.orchestration.sensors import day_closing_schedule, refresh_sensor


def build_definitions(
    home: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | Settings | None = None,
    *,
    key_prefix: str | Sequence[str] = (),
) -> dg.Definitions:
    """The assets, checks, job, sensors and schedules, for `Definitions.merge` with a team's own.

    `key_prefix` goes before every asset key, and before the names of everything else.
    """
    grid = Grid(Workspace(home, config), (key_prefix,) if isinstance(key_prefix, str) else tuple(key_prefix))
    job = refresh_job(grid)
    return dg.Definitions(
        assets=[input_assets(grid), *(stage_asset(grid, stage) for stage in STAGES)],
        jobs=[job],
        sensors=[refresh_sensor(grid, job), *alert_sensors(grid)],
        schedules=[day_closing_schedule(grid, job)],
    )
