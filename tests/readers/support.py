"""Reads files as `run` does, and checks every row against its schema."""

import json
from collections import defaultdict
from dataclasses import dataclass

from behaviour_assets.model.inputs import INPUTS
from behaviour_assets.model.settings.reading import ReadingSettings
from behaviour_assets.readers.contract import SourceFile
from behaviour_assets.readers.files import plan, read
from benchmarks.workload import FIRST_START, attributes

TRACE = "0af7651916cd43dd8448eb211c80319c"
START = FIRST_START
ISO_START = "2026-09-01T00:00:00Z"


@dataclass
class Found:
    tables: dict
    rejects: list
    notes: dict
    unfinished: dict

    @property
    def spans(self):
        return [row for row in self.tables["spans"] if row["span_id"]]

    @property
    def trace_records(self):
        return [row for row in self.tables["spans"] if not row["span_id"]]

    @property
    def scores(self):
        return self.tables["scores"]

    @property
    def causes(self):
        return [(reject.line, reject.cause) for reject in self.rejects]


def source(path):
    return SourceFile(str(path), path.stat().st_size, 0)


def read_files(*paths, offset=0, **settings):
    found = Found(defaultdict(list), [], {}, {})
    for batch in read([piece for path in paths for piece in plan(source(path), offset)], ReadingSettings(**settings)):
        for name, rows in batch.tables.items():
            INPUTS[name].validate(rows)
            found.tables[name] += rows.to_pylist()
        found.rejects += batch.rejects
        found.notes |= batch.notes
        found.unfinished |= batch.unfinished
    return found


def span(number=1, values=None, **fields):
    times = {"startTimeUnixNano": str(START + number), "endTimeUnixNano": str(START + number + 10)}
    ids = {"traceId": TRACE, "spanId": f"{number:016x}"}
    return {**ids, "name": "step", **times, "attributes": attributes(values or {}), **fields}


def request(*spans, resource=None):
    group = {"resource": {"attributes": attributes(resource or {})}, "scopeSpans": [{"spans": list(spans)}]}
    return {"resourceSpans": [group]}


def line(number):
    return json.dumps(request(span(number))) + "\n"


def picked(row, expected):
    """The fields of a row that `expected` names."""
    return {name: row[name] for name in expected}


def assert_is_the_run(found):
    """An agent calls a model, then the same search twice, and the second times out."""
    assert found.rejects == []
    merged = {}
    for row in found.spans:
        merged.setdefault(row["span_id"], {}).update({key: value for key, value in row.items() if value is not None})
    agent, model, first, second = sorted(merged.values(), key=lambda row: row["start"])
    assert {row.get("parent_id") for row in (model, first, second)} == {agent["span_id"]}
    assert {row["trace_id"] for row in merged.values()} == {agent["trace_id"]}
    whole = found.trace_records[0] if found.trace_records else agent
    assert (whole["release"], whole["thread_id"]) == ("2.10", "th")
    assert [model[key] for key in ("kind", "model", "input_tokens", "cache_read_tokens")] == ["llm", "m", 100, 80]
    assert (first["tool"], first["input_digest"], first.get("error")) == ("search", second["input_digest"], None)
    assert (second["error"], second["error_class"]) == (True, "timeout")
    assert "SECRET" not in str(found.tables)


ODD_VALUES = [
    None,
    True,
    -1,
    1e308,
    10**25,
    "",
    "SECRET x",
    "{",
    "[{}]",
    [],
    [1],
    [[]],
    [{}],
    {},
    {"a": []},
    {"low": 1},
]


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data))
        data[at : at + rng.choice([0, 1, 1, 20])] = rng.choice([rng.randbytes(1), b"", b'"', b"\n", b",", b"{", b"]"])
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.2 else data)


def mistyped(value, rng, share=0.02):
    if rng.random() < share:
        return rng.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: mistyped(item, rng, share) for key, item in value.items()}
    return [mistyped(item, rng, share) for item in value] if isinstance(value, list) else value
