"""Read by the Celery workers, which find it on PYTHONPATH."""

import os

broker_url = result_backend = os.environ["REDIS_URL"]
broker_connection_retry_on_startup = True
worker_concurrency = 1
worker_prefetch_multiplier = 1
# A fresh process for each run sees the current days and settings, and Delta is never used before a fork.
worker_max_tasks_per_child = 1
