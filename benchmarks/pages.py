"""Times each page of `behaviour serve` on an existing home, which it only reads.

    pages.py HOME [--config FILE]

The server keeps no answers, so every request is uncached. The first also pays for imports and templates.
Pages that depend on the clock are asked for as of the last trace, and by default with three controls and a drift
rule, so that they have work to do.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time

import psutil
import requests
from measure import BEHAVIOUR, report

from behaviour_assets import Project
from behaviour_assets.api.links import page_path

SETTINGS = """
alerts: [{name: drift, metric: behaviour_drift}]
controls:
  - {name: errors, model: trace, aggregation: error_rate, above: 5}
  - {name: cost, model: trace, aggregation: total_cost, above: 1000}
  - {name: latency, model: span, aggregation: p90_latency, above: 5, cut: "kind:llm"}
"""


def pages(project: Project) -> dict[str, str]:
    verdict, detection = project.verdict(), project.detections().rows.iloc[-1]
    at = verdict.to_dict()["data_through"]
    agent = f'agent:"{verdict.comparison.sample.rows["agent"][0]}"'
    return {
        "Home": page_path("", at=at),
        "Releases": page_path("releases"),
        "Releases, with a cut": page_path("releases", cut=agent),
        "Release": page_path("release"),
        "Release, with a cut": page_path("release", cut=agent),
        "Release, from a chip": page_path("release", counter=detection.counter, range="24h", trace=detection.trace_id),
        "Traces": page_path("traces"),
        "Traces, the last page of a cut": page_path("traces", cut=f"{agent} status:error", page=10**9),
        "Traces, with the Behaviour tile": page_path("traces", cut=f'release:"{verdict.release}"'),
        "Trace": page_path("trace", id=detection.trace_id),
        **{name.capitalize(): page_path(name, at=at) for name in ("controls", "alerts", "threads")},
    }


def timed(server: psutil.Process, url: str) -> tuple[float, float]:
    """Seconds on the clock, and of the server's CPU."""
    began, used = time.perf_counter(), sum(server.cpu_times()[:2])
    requests.get(url, timeout=120).raise_for_status()
    return time.perf_counter() - began, sum(server.cpu_times()[:2]) - used


def time_pages(project: Project, rounds: int) -> None:
    paths, where = pages(project), ["--home", project.home, "--config", project.config]
    command = [BEHAVIOUR, *where, "serve", "--read-only", "--port", "0", "--json"]
    server = psutil.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"BEHAVIOUR_TOKEN": ""})
    try:
        base, memory = json.loads(server.stdout.readline())["url"], 0
        report("Page", "First, s", "Median, s", "Median CPU, s")
        report(*["---"] * 4)
        for name, path in paths.items():
            clock, cpu = zip(*(timed(server, base + path[2:]) for _ in range(rounds)), strict=True)
            report(name, *(f"{seconds:.2f}" for seconds in (clock[0], *map(statistics.median, (clock, cpu)))))
            memory = max(memory, server.memory_info().rss)
        print(f"The server held {memory / 1e6:,.0f} MB at most between requests.")
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home")
    parser.add_argument("--config")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.NamedTemporaryFile("w", buffering=1, suffix=".yaml") as settings:
        settings.write(SETTINGS)
        time_pages(Project(options.home, options.config or settings.name), options.rounds)
