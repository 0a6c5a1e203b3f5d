#!/usr/bin/env python3
"""Times 100 controls of all five data models, over about 1 million spans that all lie in the window.

controls.py [--traces N]
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from measure import BEHAVIOUR, in_turn, measure, report, timed

from behaviour_assets import Project
from behaviour_assets.model.controls import AGGREGATIONS

AT = pd.Timestamp("2026-09-02T12:00:00Z")
SPANS_PER_TRACE = 10
CUTS = ["", "environment:prod -tag:canary", "metadata.plan:pro release:2", "agent:bot-1 duration:>0.5", "status:error"]


def write_tables(folder: Path, traces: int) -> None:
    rng, count = np.random.default_rng(1), traces * SPANS_PER_TRACE
    trace, step = np.divmod(np.arange(count), SPANS_PER_TRACE)
    ids = np.array([rng.bytes(16).hex() for _ in range(traces)], object)
    began = AT - pd.to_timedelta(np.sort(rng.uniform(600, 86_000, traces))[::-1], unit="s")
    start = began[trace] + pd.to_timedelta(step, unit="s")
    span_ids = pd.Series(rng.integers(2**60, 2**63, count)).map("{:x}".format)
    is_root, is_model = step == 0, step % 2 == 1

    def where(mask: np.ndarray, values: object) -> pd.Series:
        return pd.Series(values, index=range(count)).where(mask)

    def named(prefix: str, numbers: np.ndarray) -> pd.Series:
        return prefix + pd.Series(numbers).astype(str)

    spans = {
        "trace_id": ids[trace],
        "span_id": span_ids,
        "parent_id": where(~is_root, span_ids.to_numpy()[trace * SPANS_PER_TRACE]),
        "start": start,
        "end": start + pd.to_timedelta(rng.lognormal(-1, 0.7, count), unit="s"),
        "kind": np.where(is_root, "agent", np.where(is_model, "llm", "tool")),
        "release": named("", 1 + 2 * trace // traces),
        "environment": np.where(trace % 5, "prod", "staging"),
        "agent": where(is_root, named("bot-", trace % 3)),
        "thread_id": where(is_root, named("thread-", trace // 3)),
        "user_id": where(is_root, named("user-", trace // 7)),
        "tags": where(is_root & (trace % 20 == 0), "canary"),
        "metadata.plan": where(is_root, np.where(trace % 4, "free", "pro")),
        "tool": where(~is_root & ~is_model, named("tool-", rng.integers(0, 9, count))),
        "error": where(rng.random(count) < 0.02, "TimeoutError"),
        "model": where(is_model, "gpt-4o"),
        "input_tokens": where(is_model, rng.integers(100, 4000, count)).astype("Int64"),
        "output_tokens": where(is_model, rng.integers(10, 400, count)).astype("Int64"),
    }
    pd.DataFrame(spans).to_parquet(folder / "spans.parquet")
    which = rng.integers(0, 4, traces)
    scores = {
        "name": "quality",
        "value": rng.random(traces),
        "passed": rng.random(traces) < 0.9,
        "time": began + pd.Timedelta(minutes=5),
        "kind": np.where(which == 0, "annotation", "metric"),
        "trace_id": pd.Series(ids).where(which != 1),
        "thread_id": named("thread-", np.arange(traces) // 3).where(which == 1),
    }
    pd.DataFrame(scores).to_parquet(folder / "scores.parquet")


def hundred_controls() -> list[dict[str, object]]:
    pairs = [(model, name) for model, names in AGGREGATIONS.items() for name in names if not name.startswith("state_")]
    controls = []
    for number, (model, name) in zip(range(100), itertools.cycle(pairs), strict=False):
        control = {"name": f"c{number}", "model": model, "aggregation": name, "above": 5, "cut": CUTS[number % 5]}
        control |= {"key": "plan"} if name == "unique_metadata_values" else {}
        controls.append(control | ({"source": ["trace", "thread"][number % 2]} if model == "metric" else {}))
    return controls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100_000)
    traces = parser.parse_args().traces
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_tables(folder, traces)
        stored = Project(folder / "home").run(*folder.glob("*.parquet"))
        (config := folder / "controls.yaml").write_text(yaml.safe_dump({"controls": hundred_controls()}))
        command = [BEHAVIOUR, "--home", folder / "home", "--config", config, "controls", "--at", AT.isoformat()]

        def through_python() -> None:
            results = Project(folder / "home", config).controls(AT)
            assert results["value"].notna().all(), results[["name", "reason"]].dropna()

        print(f"100 controls over {stored.spans:,} spans; medians of 3; the target is 3 s")
        jobs = {"Project.controls()": lambda: timed(through_python), "behaviour controls": lambda: measure(*command)}
        for name, cost in in_turn(3, jobs).items():
            report(name, cost)


if __name__ == "__main__":
    main()
