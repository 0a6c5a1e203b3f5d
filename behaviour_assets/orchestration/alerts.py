"""The sensor that evaluates alert rules and delivers their messages."""

import dagster as dg

from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.orchestration.partitions import Grid

_TICK_SECONDS = 30
_EVALUATION_SECONDS = 15
"""With the longest that delivery and the heartbeat can take, this leaves a slow rule room in Dagster's 60 s."""


class _AnotherSenderError(Exception):
    pass


def alert_sensors(grid: Grid) -> list[dg.SensorDefinition]:
    @dg.sensor(
        name=grid.name("alerts"),
        minimum_interval_seconds=_TICK_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Evaluates the alert rules and the controls that have channels, and delivers the outbox.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        from behaviour_assets.api.alerting.rounds import run_round

        try:
            done = run_round(
                grid.workspace, on_wait=_give_way, evaluation_seconds=_EVALUATION_SECONDS, start_at=context.cursor
            )
        except _AnotherSenderError:
            return dg.SkipReason("Another process is sending alerts.")
        for line in done.warnings:
            context.log.warning(line)
        # A tick that raises loses its cursor, and the rules that were not reached would never be.
        if done.errors and not done.resume_at:
            raise BehaviourError("; ".join(done.errors))
        context.update_cursor(done.resume_at or "-")  # Dagster does not store an empty cursor
        if not (done.readings or done.attempts or done.waiting):
            return dg.SkipReason(" ".join(["The settings have no alert rule.", *done.warnings]))
        rest = ["The remaining rules are left for the next tick."] if done.resume_at else []
        return dg.SkipReason(" ".join([done.summary, *done.warnings, *done.errors, *rest]))

    return [sensor]


def _give_way() -> None:
    raise _AnotherSenderError
