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
                labels = trace | _LABELS | {"release": release, "thread_id": turn.thread_id or case.name}
                tables["turns"] += [labels | span for span in _spans(start)]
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
            writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
            writer.writeheader()
            writer.writerows(rows)


def _spans(start: int) -> list[dict[str, object]]:
    """An ordinary run, so that these turns do not stand out in the release's findings."""

    def span(number: int, first: int, last: int, **fields: object) -> dict[str, object]:
        times = {"start": iso(start + first * SECOND), "end": iso(start + last * SECOND)}
        return {"span_id": f"{number:016x}", "parent_id": None if number == 1 else f"{1:016x}", **times, **fields}

    chat = {"name": "chat", "kind": "llm", "model": "gpt-4o", "input_tokens": 2000, "output_tokens": 100}
    call = {"name": "execute_tool", "kind": "tool", "input": "order 1042"}
    return [
        span(1, 0, 4, name="invoke_agent", kind="agent", exit_status="completed"),
        span(2, 0, 1, **chat),
        span(3, 1, 2, **call, tool="get_order"),
        span(4, 2, 3, **chat),
        span(5, 3, 4, **call, tool="send_email"),
    ]
