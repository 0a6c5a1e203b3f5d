"""The attribute lists of many OTLP/JSON spans, which are most of the input.

With content capture off, most attributes repeat from span to span. So the lists stay JSON text, which is cut before
each attribute and hashed in Arrow, and each distinct piece is decoded once. The cuts are only a guess: a piece counts
if it decodes by itself. Where long prompts are most of the text, it is faster to decode lists with their spans.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain
from operator import add
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import Integers, among, distinct
from behaviour_assets.model.tables import TEXT
from behaviour_assets.readers.otlp_variants import any_value, attribute_map
from behaviour_assets.readers.raw import RawSpans
from behaviour_assets.readers.values import NOT_UTF_8, WRONG_FIELD, WRONG_SHAPE, Json

_BYTES_PER_ATTRIBUTE = 128
"""Hashing and copying this much distinct text costs as much as decoding one more attribute."""
_encode = msgspec.json.encode


class Node(msgspec.Struct, gc=False, rename="camel"):
    """Untracked by the garbage collector, which would otherwise take longer than the parser."""


class _Value(Node):
    string_value: str | None = None
    int_value: str | int | None = None
    double_value: Any = None
    bool_value: bool | None = None
    array_value: Json | None = None
    kvlist_value: Json | None = None
    bytes_value: str | None = None


class Attribute(Node):
    key: str
    value: _Value


# Decimals stay text, like the 64-bit integers, so that every value fits one column.
_LIST = msgspec.json.Decoder(tuple[Attribute, ...], float_hook=str)
_decode_any = msgspec.json.Decoder(float_hook=str).decode


class _Entries(NamedTuple):
    """One per attribute of a span: the span's row, and the attribute's place in `keys` and `values`."""

    rows: Integers
    codes: Integers
    keys: pa.Array
    values: pa.Array

    @classmethod
    def of(cls, rows: Integers, codes: Integers, lists: Sequence[tuple[Attribute, ...]]) -> "_Entries":
        attributes = list(chain.from_iterable(lists))
        keys, values = [attribute.key for attribute in attributes], [attribute.value for attribute in attributes]
        plain = [value.string_value or value.int_value or value.double_value or _value(value) for value in values]
        return cls(rows, codes, pa.array(keys, TEXT), as_text(plain))


class AttributeLists:
    """Lists that come as text must all come before those that come decoded."""

    def __init__(self, raw: RawSpans) -> None:
        self._raw = raw
        self._pieces: list[pa.Array] = []
        self._piece_counts: list[Integers] = []
        self._entries: list[_Entries] = []

    def add_texts(self, lists: Sequence[msgspec.Raw]) -> None:
        text = b"".join(lists)
        sizes = np.fromiter(map(len, lists), np.int64, len(lists))
        cuts, firsts = _cuts(np.frombuffer(text, np.uint8), np.cumsum(sizes) - sizes)
        buffers = [None, pa.py_buffer(np.append(cuts, len(text))), pa.py_buffer(text)]
        self._pieces.append(pa.Array.from_buffers(pa.large_string(), len(cuts), buffers))
        self._piece_counts.append(np.diff(firsts, append=len(cuts)))

    def is_worth_cutting(self) -> bool:
        """Judged by the first texts."""
        first = self._pieces[0]
        return len(self._pieces) > 1 or bool(first.unique().nbytes < _BYTES_PER_ATTRIBUTE * len(first))

    def add_decoded(self, lists: Sequence[tuple[Attribute, ...]], first_row: int) -> None:
        rows = np.repeat(np.arange(len(lists)) + first_row, np.fromiter(map(len, lists), np.int64, len(lists)))
        self._entries.append(_Entries.of(rows, np.arange(len(rows)), lists))

    def finish(self) -> None:
        parts = [self._cut_entries(), *self._entries] if self._pieces else self._entries
        rows, codes, keys, values = zip(*parts, strict=True)
        firsts = accumulate(map(len, keys), initial=0)
        self._raw.attributes.put_long(
            len(self._raw),
            np.concatenate(rows),
            np.concatenate(list(map(add, codes, firsts))),
            pa.concat_arrays(keys),
            pa.concat_arrays(values),
        )

    def _cut_entries(self) -> _Entries:
        encoded = pa.chunked_array(self._pieces).dictionary_encode()
        pieces, codes = encoded.chunk(0).dictionary, np.concatenate([chunk.indices for chunk in encoded.chunks])
        counts, lists = np.concatenate(self._piece_counts), _decoded(pieces)
        rows = np.repeat(np.arange(len(counts)), counts)
        if None in lists:
            odd_rows = distinct(rows[np.array([found is None for found in lists])[codes]])
            for row, first in zip(odd_rows.tolist(), rows.searchsorted(odd_rows), strict=True):
                own = pieces.take(codes[first : first + counts[row]]).cast(pa.large_binary())
                _put_plainly(self._raw, row, b"".join(own.to_pylist()))
            rows, codes = (entries[~among(rows, odd_rows)] for entries in (rows, codes))
            lists = [found or () for found in lists]
        sizes = np.fromiter(map(len, lists), np.int64, len(lists))
        if (sizes != 1).any():
            rows, codes = np.repeat(rows, sizes[codes]), _ranges((np.cumsum(sizes) - sizes)[codes], sizes[codes])
        return _Entries.of(rows, codes, lists)


def values_of(attributes: tuple[Attribute, ...]) -> Json:
    return {attribute.key: _value(attribute.value) for attribute in attributes}


def _cuts(text: np.ndarray, starts: Integers) -> tuple[Integers, Integers]:
    """Where each list starts, and each `{"key` but its first; and which of these cuts are the lists' starts.

    No text holds those bytes, as its quotes are escaped.
    """
    keys = _key_places(text)
    opens_list = text[keys - 1] == ord("[")
    cuts, firsts = keys - opens_list, np.flatnonzero(opens_list)
    if np.array_equal(cuts[firsts], starts):
        return cuts, firsts
    # A list inside a value has keys of its own, so its span stays whole.
    is_nested = np.zeros(len(starts) + 1, bool)
    is_nested[starts.searchsorted(np.setdiff1d(cuts[firsts], starts, assume_unique=True))] = True
    later = keys[~opens_list]
    cuts = np.sort(np.append(later[~is_nested[starts.searchsorted(later)]], starts))
    return cuts, cuts.searchsorted(starts)


def _key_places(text: np.ndarray) -> Integers:
    size = max(len(text) - 4, 0) // 8 * 8
    is_key = text[:size] == ord("{")
    is_key &= text[4 : size + 4] == ord("y")
    # Eight flags are searched at once, and the zeros below the first that is set tell its place among them.
    words = is_key.view("<u8")
    found = np.flatnonzero(words != 0)
    places = found * 8 + np.bitwise_count(words[found] - 1) // 8
    return np.asarray(places.compress(text[places + 1] == ord('"')))


def _decoded(pieces: pa.Array) -> list[Any]:
    """Each piece as a list by itself. None for one that was cut inside a value, or is not spelled as OTLP says."""
    opening, closing, nothing = (pa.scalar(text, pieces.type) for text in ("[", "]\n", ""))
    lines = pc.binary_join_element_wise(opening, pc.ascii_trim(pieces, "[], \t\r\n"), closing, nothing)
    try:
        return _LIST.decode_lines(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
    except (ValueError, RecursionError):
        return list(map(_decoded_or_none, lines.cast(pa.large_binary()).to_pylist()))


def _decoded_or_none(line: bytes) -> tuple[Attribute, ...] | None:
    try:
        return _LIST.decode(line)
    except (ValueError, RecursionError):
        return None


def _put_plainly(raw: RawSpans, row: int, text: bytes) -> None:
    # A plain map's decimals stay numbers, as they do wherever else it is read, so that equal inputs digest alike.
    decode: Callable[[str], Any] = _decode_any if text.startswith(b"[") else msgspec.json.decode
    try:
        raw.attributes.put(row, attribute_map(decode(text.decode())))
    except UnicodeError:
        raw.faults[row] = NOT_UTF_8
    except WRONG_SHAPE:
        raw.faults[row] = WRONG_FIELD


def _ranges(firsts: Integers, sizes: Integers) -> Integers:
    """`sizes` numbers from each of `firsts` on, one range after another."""
    return np.asarray(np.arange(sizes.sum()) + np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes))


def as_text(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values, TEXT)
    except pa.ArrowTypeError:
        return pa.array([value if value is None or type(value) is str else _encode(value) for value in values], TEXT)


def _value(value: _Value) -> Any:
    if value.array_value is not None:
        return any_value({"arrayValue": value.array_value})
    if value.kvlist_value is not None:
        return any_value({"kvlistValue": value.kvlist_value})
    for scalar in (value.string_value, value.int_value, value.double_value, value.bool_value):
        if scalar is not None:
            return scalar
    return value.bytes_value
