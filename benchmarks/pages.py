"""Times each page of `behaviour serve` on an existing home, which it only reads.

    pages.py HOME [--config FILE]

The server keeps no answers, so every request is uncached. The first also pays for imports and templates.
"""

import argparse
import json
import os
import statistics
import subprocess
import time

import psutil
import requests
from measure import BEHAVIOUR, report

from behaviour_assets import Project
from behaviour_assets.api.links import page_path


def pages(project: Project) -> dict[str, str]:
    verdict, detection = project.verdict(), project.detections().rows.iloc[-1]
    agent = f'agent:"{verdict.comparison.sample.rows["agent"][0]}"'
    return {
        "Home": page_path(""),
        "Releases": page_path("releases"),
        "Releases, with a cut": page_path("releases", cut=agent),
        "Release": page_path("release"),
        "Release, with a cut": page_path("release", cut=agent),
        "Release, from a chip": page_path("release", counter=detection.counter, range="24h", trace=detection.trace_id),
        "Traces": page_path("traces"),
        "Traces, the last page of a cut": page_path("traces", cut=f"{agent} status:error", page=10**9),
        "Traces, with the Behaviour tile": page_path("traces", cut=f'release:"{verdict.release}"'),
        "Trace": page_path("trace", id=detection.trace_id),
        **{name.capitalize(): page_path(name) for name in ("controls", "alerts", "threads")},
    }


def timed(server: psutil.Process, url: str) -> tuple[float, float]:
    """Seconds on the clock, and of the server's CPU."""
    began, used = time.perf_counter(), sum(server.cpu_times()[:2])
    requests.get(url, timeout=120).raise_for_status()
    return time.perf_counter() - began, sum(server.cpu_times()[:2]) - used


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home")
    parser.add_argument("--config")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    project = Project(options.home, options.config)
    paths, config = pages(project), ["--config", project.config] if project.config else []
    command = [BEHAVIOUR, "--home", project.home, *config, "serve", "--read-only", "--port", "0", "--json"]
    server = psutil.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"BEHAVIOUR_TOKEN": ""})
    try:
        base, memory = json.loads(server.stdout.readline())["url"], 0
        report("Page", "First, s", "Median, s", "Median CPU, s")
        report(*["---"] * 4)
        for name, path in paths.items():
            clock, cpu = zip(*(timed(server, base + path[2:]) for _ in range(options.rounds)), strict=True)
            report(name, *(f"{seconds:.2f}" for seconds in (clock[0], *map(statistics.median, (clock, cpu)))))
            memory = max(memory, server.memory_info().rss)
        print(f"The server held {memory / 1e6:,.0f} MB at most between requests.")
    finally:
        server.terminate()
        server.wait()
