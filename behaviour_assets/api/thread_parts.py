"""Splits threads into ranges of their ids, so that the audit's memory is that of one range however many there are."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import Values
from behaviour_assets.store.snapshot import matching

ROWS_PER_PART = 1_100_000
"""Of each table. Every part reads the tables again, so smaller parts would cost more time than they save memory."""
IDS_AT_ONCE = 350_000
"""Fewer for a run, which also hashes, compares and writes each record."""

_REPEATS = 10
_SAMPLES_PER_PART = 1000
_ID = pc.field("thread_id")
_IDS = pa.schema([("thread_id", pa.string())])


def id_ranges(tables: Iterable[Iterable[Values]], size: int) -> list[pc.Expression]:
    """Conditions that share out all ids, each with about `size` rows of the largest table."""
    step = max(1, size // _SAMPLES_PER_PART)
    samples = [list(_every(step, ids)) for ids in tables]
    parts, sample = -(-max(map(len, samples)) * step // size), sorted(chain(*samples))
    edges = sorted({"", *(sample[len(sample) * part // parts] for part in range(1, parts))})
    return [*((low <= _ID) & (high > _ID) for low, high in pairwise(edges)), edges[-1] <= _ID]


def distinct_in_parts(ids: Iterable[Values], progress: Callable[[int, int], None]) -> Iterator[pa.Array]:
    """Each id once. They wait in a file meanwhile, since a backfill names every thread several times."""
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, _IDS) as sink:
            for some in ids:
                sink.write_table(pa.table([some], _IDS))

        def stored() -> Iterator[pa.Table]:
            file.seek(0)
            return (pa.table(batch) for batch in pa.ipc.open_stream(file))

        parts = id_ranges([(rows["thread_id"] for rows in stored())], _REPEATS * IDS_AT_ONCE)
        for number, part in enumerate(parts):
            inside = (chunk for rows in stored() for chunk in matching(rows, part)["thread_id"].chunks)
            found = pc.unique(pa.chunked_array(inside, pa.string()))
            for first in range(0, len(found), IDS_AT_ONCE):
                progress(number * len(found) + first, len(parts) * len(found))
                yield found.slice(first, IDS_AT_ONCE)


def _every(step: int, ids: Iterable[Values]) -> Iterator[str]:
    skip = 0
    for some in map(pc.drop_null, ids):
        yield from some.take(pa.array(range(skip, len(some), step), pa.int64())).to_pylist()
        skip = (skip - len(some)) % step
