"""The array tools that work on Arrow's buffers give what Python's lists do, also on slices and chunks."""

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from behaviour_assets.analysis.arrays import NONE, encode_runs, flags, integers, only, pick, spelled, with_nulls

WHOLE = st.integers(-(2**63), 2**63 - 1)
WORDS = st.sampled_from(["", "a", "é"])
seeded = settings(deadline=None, derandomize=True)


@st.composite
def columns(draw, *kinds):
    type_, elements = draw(st.sampled_from(kinds))
    values = draw(st.lists(st.none() | elements, min_size=2, max_size=30))
    skip, cut = draw(st.integers(0, len(values) - 1)), draw(st.integers(0, 30))
    column = pa.array(values, type_)[skip:]
    chunks = [pa.array(part, type_) for part in (values[skip:][:cut], values[skip:][cut:])]
    return draw(st.sampled_from([column, pa.chunked_array([column]), pa.chunked_array(chunks)])), values[skip:]


@seeded
@given(
    columns(
        (pa.int64(), WHOLE),
        (pa.float64(), st.floats(allow_nan=False)),
        (pa.bool_(), st.booleans()),
        (pa.string(), WORDS),
        (pa.dictionary(pa.int32(), pa.string()), WORDS),
    ),
    st.data(),
)
def test_pick(given, data):
    column, values = given
    rows = data.draw(st.lists(st.integers(NONE, len(values) - 1)))
    picked = pick(column, np.array(rows, np.int64))
    picked.validate(full=True)
    assert picked.type == column.type
    assert spelled(picked).to_pylist() == [None if row == NONE else values[row] for row in rows]


@seeded
@given(columns((pa.int64(), WHOLE), (pa.int32(), st.integers(-9, 9)), (pa.bool_(), st.booleans())), WHOLE)
def test_integers(given, null):
    column, values = given
    assert integers(column, null).tolist() == [null if value is None else value for value in values]


@seeded
@given(columns((pa.bool_(), st.booleans())))
def test_flags(given):
    column, values = given
    assert flags(column).tolist() == list(map(bool, values))
    assert flags(column[:0]).tolist() == []


@seeded
@given(columns((pa.string(), WORDS)))
def test_encode_runs(given):
    column, values = given
    codes, distinct = encode_runs(column)
    assert distinct.to_pylist() == list(dict.fromkeys(value for value in values if value is not None))
    assert [[*distinct.to_pylist(), None][code] for code in codes] == values


@seeded
@given(st.lists(st.tuples(st.integers(NONE, 2**62), st.booleans())))
def test_only_and_with_nulls(pairs):
    rows, wanted = np.array([row for row, _ in pairs], np.int64), np.array([flag for _, flag in pairs], bool)
    assert only(rows, wanted).tolist() == [row if flag else NONE for row, flag in pairs]
    assert with_nulls(rows, wanted).to_pylist() == [row if flag else None for row, flag in pairs]
