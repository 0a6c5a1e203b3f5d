"""Makes one record of a span that was delivered several times."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import (
    NONE,
    Integers,
    Values,
    distinct,
    encode,
    flags,
    integers,
    run_starts,
    spelled,
    whole,
)
from behaviour_assets.model.inputs import SPANS

_IDENTITY = ("trace_id", "span_id")
_ODD = 0x1E3779B97F4A7C15
_LOWEST = np.iinfo(np.int64).min


def merge_repeats(deliveries: pa.Table) -> pa.Table:
    """Field by field: a value beats none, then the record with the later end wins, then the greater value.

    `reading` and `batch` say when each delivery was taken in. Only a span's latest reading counts, since it
    was made with the user's corrected settings.
    """
    spans = deliveries.select(SPANS.schema.names)
    if _surely_distinct(whole(deliveries["span_id"])):
        return spans
    span, span_ids = encode(deliveries["span_id"])
    identity = encode(pa.array(encode(deliveries["trace_id"])[0] * len(span_ids) + span))[0]
    repeated = np.bincount(identity)[identity] > 1
    if not repeated.any():
        return spans
    rows = np.flatnonzero(repeated)
    rows = rows[np.argsort(identity[rows], kind="stable")]
    repeats = pa.table(list(map(spelled, deliveries.take(rows).columns)), deliveries.column_names)
    return pa.concat_tables([spans.filter(~repeated).cast(SPANS.schema), _merged(repeats, identity[rows])])


def _surely_distinct(ids: pa.Array) -> bool:
    """Ids of one length sort as numbers, many times faster than they hash as text. False may only mean unsure."""
    shortest, longest = pc.min_max(pc.binary_length(ids)).as_py().values()
    if not len(ids) or shortest != longest or longest < 16:
        return not len(ids)
    characters = np.frombuffer(pa.concat_arrays([ids]).buffers()[2], np.uint8, len(ids) * longest)
    first, last = (
        characters.reshape(-1, longest)[:, ends].copy().view(np.int64).ravel() for ends in (slice(8), slice(-8, None))
    )
    return len(distinct(first * _ODD + last)) == len(ids)


def _merged(repeats: pa.Table, identity: Integers) -> pa.Table:
    starts = run_starts(identity)
    leaders, group = np.flatnonzero(starts), np.cumsum(starts) - 1

    def best(rank: Integers) -> Integers:
        return np.asarray(np.maximum.reduceat(rank, leaders)[group])

    reading = integers(repeats["reading"], 0)
    by_end = np.where(reading == best(reading), integers(repeats["end"], -1), _LOWEST)
    # A label from `run --release` is not in the file, so it outlives a reading without one, and the first one stays.
    by_arrival = (reading << 44) - integers(repeats["batch"], 0)

    contenders = {"group": group}
    for name in SPANS.schema.names:
        if name not in _IDENTITY and repeats[name].null_count < len(repeats):
            rank = np.where(
                flags(repeats[name].is_valid()), by_arrival if name == "fallback_release" else by_end, _LOWEST
            )
            contenders[name] = pc.if_else((rank == best(rank)) & (rank != _LOWEST), repeats[name], None)
    if "metadata" in contenders:
        contenders["metadata"] = _united_metadata(repeats["metadata"], contenders["metadata"], group, by_end)
    fields = list(contenders)[1:]
    greatest = pa.table(contenders).group_by("group", use_threads=False).aggregate([(name, "max") for name in fields])
    first = leaders[np.asarray(greatest["group"])]
    return SPANS.arrow(
        {name: repeats[name].take(first) for name in _IDENTITY} | {name: greatest[f"{name}_max"] for name in fields}
    )


def _united_metadata(given: Values, winners: Values, group: Integers, rank: Integers) -> Values:
    """Each key of the metadata is a field of its own. Repeats mostly agree, and then the winner stands."""
    codes, documents = encode(given)
    rows = np.flatnonzero((codes != NONE) & (rank != _LOWEST))
    rows = rows[np.isin(group[rows], group[rows[~run_starts(group[rows]) & run_starts(codes[rows])]])]
    if not len(rows):
        return winners
    parsed, best = [json.loads(document) for document in documents.to_pylist()], defaultdict[int, dict[str, Any]](dict)
    for owner, code, place in zip(group[rows].tolist(), codes[rows].tolist(), rank[rows].tolist(), strict=True):
        fields = best[owner]
        fields |= {key: max(fields.get(key, (place, value)), (place, value)) for key, value in parsed[code].items()}
    united: list[str | None] = [None] * (group[-1] + 1)
    for owner, fields in best.items():
        united[owner] = json.dumps({key: value for key, (_, value) in fields.items()}, sort_keys=True)
    return pc.coalesce(pa.array(united, pa.string()).take(group), winners)
