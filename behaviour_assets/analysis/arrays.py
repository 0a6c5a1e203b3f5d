"""Small array tools that the analysis shares."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Integers = npt.NDArray[np.int64]
Numbers = npt.NDArray[np.float64]
Flags = npt.NDArray[np.bool_]
Values: TypeAlias = pa.Array | pa.ChunkedArray
Scalar = TypeVar("Scalar", bound=np.generic)

NONE = -1
"""Stands for no row, and for the code of a null."""


def whole(values: Values) -> pa.Array:
    if not isinstance(values, pa.ChunkedArray):
        return values
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def encode(values: Values) -> tuple[Integers, pa.Array]:
    """A code for each value, and the distinct values that the codes point into. A dictionary may have further ones."""
    encoded = whole(pc.dictionary_encode(values))
    return integers(encoded.indices, NONE), encoded.dictionary


def encode_runs(values: Values) -> tuple[Integers, pa.Array]:
    """As `encode`, and faster where equal values mostly stand together, as the ids of traces do."""
    found = pc.run_end_encode(whole(values))
    codes, distinct = encode(found.values)
    return np.repeat(codes, np.diff(found.run_ends, prepend=0)), distinct


def spelled(values: Values) -> Values:
    """A dictionary array as plain text, and any other as it is."""
    return values.cast(pa.string()) if pa.types.is_dictionary(values.type) else values


# Where gaps fall irregularly, `np.where` and Arrow's kernels lose most of their time to mispredicted branches.
# So `only`, `with_nulls`, `integers`, `flags` and `pick` work on bits.


def only(rows: Integers, wanted: Flags) -> Integers:
    """`NONE` for the rows that are not wanted."""
    return rows | (wanted.view(np.int8) - np.int8(1))


def with_nulls(values: npt.NDArray[Any], present: Flags) -> pa.Array:
    column = pa.array(values)
    validity = pa.py_buffer(np.packbits(present, bitorder="little"))
    return pa.Array.from_buffers(column.type, len(column), [validity, column.buffers()[1]])


def _unmasked(values: pa.Array) -> npt.NDArray[Any]:
    """The numbers of an array, with whatever lies under its nulls."""
    return np.asarray(pa.Array.from_buffers(values.type, len(values), [None, values.buffers()[1]], 0, values.offset))


def integers(values: Values, null: int) -> Integers:
    if not values.null_count:
        return _to_numpy(values, np.int64)
    values = whole(values if pa.types.is_integer(values.type) else values.cast(pa.int64()))
    return (_unmasked(values).astype(np.int64) - null) * flags(values.is_valid()) + null


def numbers(values: Values) -> Numbers:
    """Nulls become NaN."""
    return _to_numpy(pc.cast(values, pa.float64(), safe=False) if values.null_count else values, np.float64)


def flags(values: Values) -> Flags:
    """Nulls become false."""
    if values.null_count == len(values):
        return np.zeros(len(values), bool)
    values = whole(pc.and_kleene(values, values.is_valid()))
    bits = np.unpackbits(np.frombuffer(values.buffers()[1], np.uint8), bitorder="little")
    return bits[values.offset : values.offset + len(values)].view(bool)


def _to_numpy(values: Values, dtype: type[Scalar]) -> npt.NDArray[Scalar]:
    return np.asarray(values.to_numpy(zero_copy_only=False), dtype)


def pick(values: Values, rows: Integers) -> pa.Array:
    """The values at some rows, with a null for each `NONE`."""
    if values.null_count == len(values):
        return pa.nulls(len(rows), values.type)
    values, present = whole(values), rows != NONE
    if values.type not in (pa.int64(), pa.float64()):
        return values.take(with_nulls(rows, present))
    if values.null_count:
        present &= flags(values.is_valid())[rows]
    return with_nulls(_unmasked(values)[rows], present)


def run_starts(*keys: npt.NDArray[Any]) -> Flags:
    """True at each row whose keys differ from those of the row before."""
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def runs(*keys: npt.NDArray[Any]) -> tuple[Integers, Integers]:
    """The first row and the length of each run of equal keys."""
    firsts = np.flatnonzero(run_starts(*keys))
    return firsts, np.diff(firsts, append=len(keys[0]))


def distinct(values: Integers) -> Integers:
    """Sorted. Several times faster than `np.unique`, which hashes."""
    ordered = np.sort(values)
    return ordered[run_starts(ordered)]


def among(values: Integers, others: Integers) -> Flags:
    """As `np.isin`, and much faster on digests."""
    return flags(pc.is_in(values, pa.array(others, pa.int64())))


def in_order(rows: pa.Table, *columns: str) -> pa.Table:
    keys = rows.select(columns).combine_chunks()
    return rows_at(rows, integers(pc.sort_indices(keys, [(name, "ascending") for name in columns]), 0))


def rows_at(rows: pa.Table, places: Integers) -> pa.Table:
    """As `take`. Rows mostly come in time order already, and then the result is a few slices that need no copy."""
    firsts, sizes = runs(places - np.arange(len(places)))
    if not 0 < len(firsts) <= 1 + len(places) // 2000:
        return rows.take(places)
    return pa.concat_tables(rows.slice(first, size) for first, size in zip(places[firsts], sizes, strict=True))


def place_in_run(starts: Flags) -> Integers:
    """0 at the start of each run, then 1, 2 and so on."""
    rows = np.arange(len(starts))
    return np.asarray(rows - np.maximum.accumulate(np.where(starts, rows, 0)))


def first_rows(group: Integers, rows: Integers, groups: int) -> Integers:
    """For each group, the first of `rows` that is in it. The rows must come group by group."""
    first, owners = np.full(groups, NONE), group[rows]
    leaders = np.flatnonzero(run_starts(owners))
    first[owners[leaders]] = rows[leaders]
    return first


def lists(group: Integers, values: pa.Array, groups: int) -> pa.Array:
    """One list per group, of values that come group by group."""
    offsets = np.searchsorted(group, np.arange(groups + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, values)


def distinct_lists(group: Integers, values: Values, groups: int) -> pa.Array:
    """One sorted list per group, of its distinct values."""
    codes, names = encode_in_order(values)
    owner, code = np.divmod(distinct((group * len(names) + codes).compress(codes != NONE)), max(len(names), 1))
    return lists(owner, names.take(code), groups)


def encode_in_order(values: Values) -> tuple[Integers, pa.Array]:
    """As `encode`, with codes that sort as the values do."""
    codes, names = encode(values)
    order = np.asarray(pc.sort_indices(names))
    return np.append(np.argsort(order), NONE)[codes], names.take(order)
