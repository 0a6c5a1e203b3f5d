# The Dagster instance of a deployment: its history in PostgreSQL, and its runs on Celery workers.
storage:
  postgres:
    postgres_url:
      env: DATABASE_URL
run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker:
      env: REDIS_URL
    backend:
      env: REDIS_URL
    default_queue: dagster
concurrency:
  runs:
    # One per worker. Further runs wait in Dagster's queue, where they can be seen and cancelled.
    max_concurrent_runs: 2
nux:
  enabled: false
telemetry:
  enabled: false
retention:
  sensor:
    purge_after_days: 7
  schedule:
    purge_after_days: 90
