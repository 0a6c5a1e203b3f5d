"""The sensor that evaluates alert rules and delivers their messages."""

import dagster as dg

from behaviour_assets.orchestration.partitions import Grid


def alert_sensors(grid: Grid) -> list[dg.SensorDefinition]:
    return []
