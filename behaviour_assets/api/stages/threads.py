"""`thread_audit`."""

from behaviour_assets.api.stages.stage import Stage

THREAD_STAGES: tuple[Stage, ...] = ()
