"""The entry point. It imports little by itself, since each worker process imports it again."""

import atexit
import gc
import os


def main() -> None:
    os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and no matrix here is large
    # Most objects are made by imports and live to the end. Searching them for cycles costs up to a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from behaviour_assets.cli.app import run_app

    run_app()
