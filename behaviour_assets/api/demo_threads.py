"""The demo's conversations, one in each state of the audit."""

import csv
from collections import defaultdict
from pathlib import Path

import xxhash

from behaviour_assets.api.settings_file import load_yaml
from behaviour_assets.api.thread_replay import SHIPPED_CASES, Cases
from behaviour_assets.model.times import SECOND, iso

_SLOWER = 12
"""The demo's policy waits this many times longer than the cases', so that all ten states last while it is tried."""
_LABELS = {"service": "shop", "agent": "support-bot", "environment": "prod"}


def write_demo_threads(folder: Path, release: str, now: int) -> None:
    """The shipped replay cases as plain tables, moved to just before now."""
    given = load_yaml(SHIPPED_CASES, Cases)

    def moved(time: int) -> int:
        return now // SECOND * SECOND - (given.at - time) * _SLOWER

    tables: dict[str, list[dict[str, object]]] = defaultdict(list)
    for case in given.cases:
        thread = {"thread_id": case.name}
        for number, turn in enumerate(case.turns):
            trace = {"trace_id": xxhash.xxh3_128_hexdigest(f"{case.name} {number}".encode())}
            start = moved(turn.start)
            tables["expected-turns"].append(thread | trace | {"time": iso(start)})
            if turn.arrived:
                span = {"span_id": trace["trace_id"][:16], "name": "invoke_agent", "kind": "agent", "release": release}
                times = {"start": iso(start), "end": iso(start + 4 * SECOND)}
                tables["turns"].append(trace | span | times | _LABELS | {"thread_id": turn.thread_id or case.name})
        if case.selected is not None:
            tables["sampling"].append(thread | {"selected": case.selected})
        if score := case.score:
            tables["scores"].append(
                thread | {"name": "coherence", "value": score.value, "time": iso(moved(score.time))}
            )
        if receipt := case.receipt:
            tables["receipts"].append(thread | {"time": iso(moved(receipt.time)), "ok": receipt.ok})
    for name, rows in tables.items():
        with (folder / f"thread-{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
