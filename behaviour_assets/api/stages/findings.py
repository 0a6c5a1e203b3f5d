"""`findings`."""

from behaviour_assets.api.stages.stage import Stage

FINDING_STAGES: tuple[Stage, ...] = ()
