nux:
  enabled: false
telemetry:
  enabled: false
retention:
  sensor:
    purge_after_days: 7
  schedule:
    purge_after_days: 90
