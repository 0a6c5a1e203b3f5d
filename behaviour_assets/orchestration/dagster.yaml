nux:
  enabled: false
telemetry:
  enabled: false
retention:
  sensor:
    purge_after_days: 7
  schedule:
    purge_after_days: 90
# The steps print nothing, and capturing their output would take the terminal from `behaviour run`.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
