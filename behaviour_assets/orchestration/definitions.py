"""The code location that `behaviour ui` and `dagster dev` load. It reads BEHAVIOUR_HOME and BEHAVIOUR_CONFIG."""

import dagster as dg

from behaviour_assets.orchestration.build import build_definitions

# A process for each step would cost more than the steps do. Work is spread by runs instead.
defs = dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))
