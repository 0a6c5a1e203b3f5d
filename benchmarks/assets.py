"""Times each asset as Dagster runs it alone, on the newest partition, and a tick of each sensor."""

from argparse import Namespace
from functools import partial

import dagster as dg
from measure import BEHAVIOUR, arguments, fresh, in_turn, measure, report, timed, workload

from behaviour_assets import build_definitions

STORES = {
    "small": ("30,000 spans", {"traces": 3000, "files": 8}),
    "large": ("10 million spans", {"traces": 1_060_000, "files": 80}),
}
QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
SETTINGS = """
sources: ["{traces}"]
alerts: [{{name: drift, metric: behaviour_drift, above: 1, window: 3650d}}]
"""
NEWEST = "2026-09-20|2.11.0"
BY_PARTITION = ("settled_traces", "counter_table", "reference_baselines", "band_verdicts", "detections", "findings")


def time_store(options: Namespace, title: str, shape: dict[str, int]) -> None:
    home, config = fresh(options.scratch / "home"), options.scratch / "behaviour.yaml"
    config.write_text(SETTINGS.format(traces=workload(options.data, **shape)))
    measure(BEHAVIOUR, "--home", home, "--config", config, "run")
    definitions = build_definitions(home, config)
    with dg.DagsterInstance.from_config(str(home / "dagster")) as instance:
        run = partial(dg.materialize, definitions.assets, QUIET, instance)
        jobs = {name: partial(run, selection=[name]) for name in ("spans", "release_index")}
        jobs |= {name: partial(run, selection=[name], partition_key=NEWEST) for name in BY_PARTITION}
        for sensor in definitions.sensors:
            jobs[f"a tick of {sensor.name}"] = partial(sensor, dg.build_sensor_context(instance=instance))
        for name, cost in in_turn(options.rounds, {name: partial(timed, job) for name, job in jobs.items()}).items():
            report(f"{title}: {name}", cost)


if __name__ == "__main__":
    with arguments(__doc__, list(STORES)) as given:
        for size in given.only:
            time_store(given, *STORES[size])
