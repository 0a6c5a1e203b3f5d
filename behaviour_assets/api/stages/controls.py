"""The control results."""

from behaviour_assets.api.stages.stage import Stage

CONTROL_STAGES: tuple[Stage, ...] = ()
