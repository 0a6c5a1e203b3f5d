"""From spans to one row per trace: whose it is, when it ran, when it settles and what it cost."""

import json
from collections.abc import Callable
from functools import cache
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from behaviour_assets.analysis.arrays import (
    NONE,
    Flags,
    Integers,
    distinct_lists,
    encode,
    encode_runs,
    flags,
    integers,
    pick,
    run_starts,
)
from behaviour_assets.analysis.spans import Spans
from behaviour_assets.analysis.usage import Usage
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.results import SETTLED_TRACES
from behaviour_assets.model.times import SECOND

UNNAMED_MODEL = "(unnamed model)"


def trace_keys(trace_ids: pa.Array | pa.ChunkedArray) -> Integers:
    """Stored digests of trace ids, which are far cheaper to look up than the ids. Two ids may share one."""
    codes, distinct = encode_runs(trace_ids)
    digests = map(xxhash.xxh3_64_intdigest, distinct.cast(pa.binary()).to_pylist())
    return np.fromiter(digests, np.uint64, len(distinct)).view(np.int64)[codes]


def assemble_traces(spans: Spans, usage: Usage) -> pa.Table:
    """Rows of `settled_traces`, in the order of `spans.trace_ids`."""
    settings, count = spans.settings, spans.trace_count
    leaders = np.flatnonzero(run_starts(spans.trace))
    start, end = spans.start[leaders], np.maximum.reduceat(spans.end, leaders)
    is_root = ~spans.has("parent_id")
    finished = spans.count(is_root & spans.has("end")) > 0
    record = integers(pc.index_in(spans.trace_ids, spans.trace_records["trace_id"].combine_chunks()), NONE)

    def field(name: str, *preferred: Flags) -> pa.Array:
        present = spans.has(name)
        rows = np.full(count, NONE)
        for mask in (*preferred, present):
            if (rows == NONE).any() and present.any():
                rows = np.where(rows == NONE, spans.first(mask & present), rows)
        if not len(spans.trace_records):
            return spans.column(name, rows)
        return pc.coalesce(pick(spans.trace_records[name], record), spans.column(name, rows))

    # A gateway's version must not label the agent behind it.
    does_the_work = spans.is_kind("agent", "llm", "tool")
    columns = {name: field(name, does_the_work, is_root) for name in ("release", "project", "service", "environment")}
    columns |= {name: field(name, is_root) for name in ("agent", "thread_id", "user_id", "exit_status")}
    columns["release"] = pc.coalesce(columns["release"], field("fallback_release"))
    with_model = np.flatnonzero(spans.has("model"))
    columns |= {
        "trace_id": spans.trace_ids,
        "trace_key": trace_keys(spans.trace_ids),
        "stream": _stream_labels([columns[name] for name in settings.streams], count),
        "start": start,
        "end": end,
        "settles_at": end + np.where(finished, settings.settle, max(settings.settle, settings.settle_without_root)),
        "experiment": (spans.count(flags(spans.column("experiment"))) > 0)
        | flags(pick(spans.trace_records["experiment"], record)),
        "has_error": (spans.count(spans.error) > 0) | np.append(spans.failures(spans.trace_records), False)[record],
        "steps": np.diff(leaders, append=len(spans)),
        "duration": (end - start) / SECOND,
        "models": distinct_lists(spans.trace[with_model], spans.as_held("model", with_model), count),
        "tools": distinct_lists(spans.trace[spans.tool_calls.rows], spans.tool_calls.names, count),
        "tags": _united(spans, "tags", record, is_root, _unite_tags),
        "metadata": _united(spans, "metadata", record, is_root, _unite_metadata),
        **_costs(spans, usage),
    }
    include = Cut.parse(settings.include)
    fields = SETTLED_TRACES.arrow(columns).select(["start", *include.columns(columns)])
    return SETTLED_TRACES.arrow(columns | {"included": include.mask(SETTLED_TRACES.frame(fields))})


def _stream_labels(fields: list[pa.Array], count: int) -> pa.Array:
    """The values joined by `/`, with `%` and `/` escaped so that no two streams share a label."""
    if not fields:
        return pa.repeat("", count)
    escaped = (pc.replace_substring(pc.replace_substring(field, "%", "%25"), "/", "%2F") for field in fields)
    return pc.binary_join_element_wise(*escaped, "/", null_handling="replace")


def _costs(spans: Spans, usage: Usage) -> dict[str, pa.Array]:
    priced = ~np.isnan(usage.cost)
    unpriced = np.flatnonzero(usage.counted & ~priced)
    total = np.bincount(spans.trace[priced], usage.cost[priced], spans.trace_count).astype(float)
    nothing_priced = spans.count(priced) == 0
    models = pc.fill_null(spans.column("model", unpriced), UNNAMED_MODEL)
    return {
        "cost": pa.array(total, mask=nothing_priced | (spans.count(unpriced) > 0)),
        "priced_cost": pa.array(total, mask=nothing_priced),
        "unpriced_models": distinct_lists(spans.trace[unpriced], models, spans.trace_count),
    }


def _united(spans: Spans, name: str, record: Integers, is_root: Flags, unite: Callable[[list[str]], str]) -> pa.Array:
    """One JSON document per trace from those of its record, its root and its other spans, in that order."""
    present = spans.has(name)
    rows = np.concatenate([np.flatnonzero(present & is_root), np.flatnonzero(present & ~is_root)])
    codes, documents = encode(pa.chunked_array([pick(spans.trace_records[name], record), spans.column(name, rows)]))
    if not len(documents):
        return pa.nulls(spans.trace_count, pa.string())
    trace = np.concatenate([np.arange(spans.trace_count), spans.trace[rows]])
    known = np.flatnonzero(codes != NONE)
    distinct = known[np.unique(trace[known] * len(documents) + codes[known], return_index=True)[1]]
    distinct = distinct[np.lexsort((distinct, trace[distinct]))]
    texts = documents.to_pylist()

    @cache
    def document(combination: tuple[int, ...]) -> str:
        return str(texts[combination[0]]) if len(combination) == 1 else unite([texts[code] for code in combination])

    united: list[str | None] = [None] * spans.trace_count
    for owner, pairs in groupby(zip(trace[distinct].tolist(), codes[distinct].tolist(), strict=True), itemgetter(0)):
        united[owner] = document(tuple(code for _, code in pairs))
    return pa.array(united, pa.string())


def _unite_tags(documents: list[str]) -> str:
    return json.dumps(sorted({tag for tags in json.loads(f"[{','.join(documents)}]") for tag in tags}))


def _unite_metadata(documents: list[str]) -> str:
    united: dict[str, str] = {}
    for metadata in reversed(json.loads(f"[{','.join(documents)}]")):
        united |= metadata
    return json.dumps(united, sort_keys=True)
