#!/usr/bin/env python3
"""Times the audit of 1 million stored threads, each with an expected turn and most with a score and a receipt.

threads.py [--threads N]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import BEHAVIOUR, in_turn, measure, report, timed

from behaviour_assets import Project, Settings

AT = pd.Timestamp("2026-09-08T12:00:00Z")


def write_tables(folder: Path, count: int) -> None:
    rng = np.random.default_rng(1)
    ids = {name: [rng.bytes(16).hex() for _ in range(count)] for name in ("thread_id", "trace_id")}
    start = AT - pd.to_timedelta(np.sort(rng.uniform(10, 7 * 86_400, count))[::-1], unit="s")
    turns = pd.DataFrame(ids | {"project": np.where(np.arange(count) % 4, "shop", "bank"), "time": start})
    threads = turns.drop(columns="trace_id")

    def some(rows: pd.DataFrame, share: float) -> pd.DataFrame:
        return rows.sample(frac=share, random_state=rng)

    spans = turns.drop(columns="time").assign(span_id="1", start=start, end=start + pd.Timedelta(seconds=5))
    spans["thread_id"] = spans["thread_id"].where(rng.random(count) > 0.01)
    scored_at = start + pd.to_timedelta(np.where(rng.random(count) < 0.05, 1, 960), unit="s")
    tables = {
        "spans": some(spans, 0.99).sort_values("start"),
        "turns": turns,
        "scores": some(threads.assign(name="coherence", value=rng.beta(8, 2, count), time=scored_at), 0.9),
        "decisions": some(threads.drop(columns="time").assign(selected=rng.random(count) < 0.9), 0.5),
        "receipts": some(threads.assign(ok=rng.random(count) < 0.95, time=start + pd.Timedelta(seconds=9)), 0.9),
    }
    for name, rows in tables.items():
        rows.sort_index().to_parquet(folder / f"{name}.parquet", index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1_000_000)
    count = parser.parse_args().threads
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_tables(folder, count)
        Project(folder / "home", Settings()).run(*folder.glob("*.parquet"))
        (config := folder / "threads.yaml").write_text("threads: {score: coherence}")
        project = Project(folder / "home", config)
        command = [BEHAVIOUR, "--home", project.home, "--config", config]
        jobs = {
            "Project.threads()": lambda: timed(lambda: project.threads(AT)),
            "behaviour threads": lambda: measure(*command, "threads", "--at", AT.isoformat()),
        }
        print(f"{count:,} threads; medians of 3; the target for the audit is 5 s")
        for name, cost in in_turn(3, jobs).items():
            report(name, cost)
        report("One run that hashes and keeps each record", measure(*command, "run", *folder.glob("*.parquet")))


if __name__ == "__main__":
    main()
