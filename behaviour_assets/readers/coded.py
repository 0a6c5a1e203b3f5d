"""A column as some values and a code for each row, so that Python works once per value and not per row."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis import arrays
from behaviour_assets.analysis.arrays import NONE, Flags, Integers
from behaviour_assets.model.tables import FLAG, TEXT
from behaviour_assets.readers.values import UNDECODED, Json, Values, as_list, mapping, packed

_SAMPLE, _SHORT_OBJECT = 20, 300
_decode_object = msgspec.json.Decoder(Json).decode
_encoder = msgspec.json.Encoder(enc_hook=str)


class Coded(NamedTuple):
    codes: Integers
    """For each row, its place in `values`, or `NONE`."""
    values: Values

    @classmethod
    def empty(cls, rows: int) -> "Coded":
        return cls(np.full(rows, NONE), [])

    @classmethod
    def same(cls, value: Any, rows: Flags) -> "Coded":
        return cls(rows.astype(np.int64) - 1, [value])

    @classmethod
    def of(cls, values: Values) -> "Coded":
        """From a value for each row. Empty text is no value."""
        if not isinstance(values := packed(values), pa.Array):
            return cls._of_objects(values)
        if values.type == UNDECODED:
            return cls(np.arange(len(values)), values).without("null", '""')
        present = pc.binary_length(values).cast(FLAG) if values.type == TEXT else values.is_valid()
        return cls._each(values, arrays.flags(present))

    @classmethod
    def of_sparse(cls, values: dict[int, Any], rows: int) -> "Coded":
        codes = np.full(rows, NONE)
        codes[np.fromiter(values, np.int64, len(values))] = np.arange(len(values))
        return cls.of(list(values.values())).take(codes)

    @classmethod
    def _of_objects(cls, values: Sequence[Any]) -> "Coded":
        return cls._each(values, np.frombuffer(bytes([value is not None and value != "" for value in values]), bool))

    @classmethod
    def _each(cls, values: Values, present: Flags) -> "Coded":
        return cls(np.arange(len(values)), values).only(present) if present.any() else cls.empty(len(values))

    @property
    def present(self) -> Flags:
        return np.asarray(self.codes != NONE)

    @property
    def is_text(self) -> bool:
        return isinstance(self.values, pa.Array) and self.values.type == TEXT

    @property
    def is_undecoded(self) -> bool:
        return isinstance(self.values, pa.Array) and self.values.type == UNDECODED

    def by_row(self) -> list[Any]:
        codes, values = self.distinct()
        return list(map([*values, None].__getitem__, codes.tolist()))

    def spread(self) -> Values:
        """As `by_row`, but what is in Arrow stays there."""
        if isinstance(self.values, pa.Array) and not self.is_undecoded:
            return self.in_order()
        return self.by_row() if len(self.values) else pa.nulls(len(self.codes), TEXT)

    def in_order(self) -> pa.Array:
        """The value of each row, where they are in Arrow. Mostly they are so already."""
        is_so = np.array_equal(self.codes, np.arange(len(self.values)))
        return self.values if is_so else arrays.pick(self.values, self.codes)

    def items(self) -> Iterator[tuple[int, Any]]:
        rows = np.flatnonzero(self.present)
        return zip(rows.tolist(), self.take(rows).by_row(), strict=True)

    def only(self, rows: Flags) -> "Coded":
        return Coded(arrays.only(self.codes, rows), self.values)

    def without_nulls(self) -> "Coded":
        """Only where the values are in Arrow."""
        values: pa.Array = self.values
        return self.only(arrays.flags(values.is_valid())[self.codes]) if values.null_count else self

    def filled(self) -> "Coded":
        """Without empty objects and lists, be they text or not."""
        if self.is_text or self.is_undecoded:
            return self.without("{}", "[]", '"{}"', '"[]"')
        return self.only(self.test(lambda given: given not in ({}, [], "{}", "[]")))

    def without(self, *texts: str) -> "Coded":
        """Only where the values are in Arrow. Each is compared, since hashing would read long values to their end."""
        values: pa.Array = self.values
        unwanted = [arrays.flags(pc.equal(values, text)) for text in pa.array(texts, values.type)]
        return self.only(~np.append(np.any(unwanted, axis=0), True)[self.codes])

    def take(self, rows: Integers) -> "Coded":
        """`NONE` takes no value."""
        return Coded(np.append(self.codes, NONE)[rows], self.values)

    def otherwise(self, *others: "Coded") -> "Coded":
        """In each row, the first value of these columns."""
        parts, lacking = [self] if self.present.any() else [], ~self.present
        for other in others:
            if (gained := lacking & other.present).any():
                parts.append(other.only(gained))
                lacking &= ~gained
        if len(parts) < 2:
            return parts[0] if parts else self
        codes, values = _pooled(parts)
        return Coded(np.max(codes, axis=0), values)

    def used(self) -> "Coded":
        """Without the values that no row has."""
        if not len(self.values):
            return self
        if (is_used := np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:] > 0).all():
            return self
        kept, values = np.flatnonzero(is_used), self.values
        values = values.take(kept) if isinstance(values, pa.Array) else list(map(values.__getitem__, kept.tolist()))
        return Coded(np.append(np.cumsum(is_used) - 1, NONE)[self.codes], values)

    def hashed(self) -> "Coded":
        """As `used`, with equal texts held once."""
        codes, values = self.used()
        if not self.is_text and not self.is_undecoded:
            return Coded(codes, values)
        return Coded(*arrays.encode(values)).take(codes)

    def distinct(self) -> "Coded":
        """As `hashed`, with the values in a list."""
        codes, values = self.hashed()
        return Coded(codes, as_list(values))

    def merged(self) -> "Coded":
        """As `distinct`, with equal short objects listed once too. Worth it before slow work on each."""
        codes, values = self.distinct()
        if self.is_text or self.is_undecoded:
            return Coded(codes, values)
        try:
            if len(_encoder.encode(values[:: 1 + len(values) // _SAMPLE])) > _SAMPLE * _SHORT_OBJECT:
                return Coded(codes, values)
            texts = _encoder.encode_lines(values).splitlines()
        except (TypeError, ValueError, RecursionError):
            return Coded(codes, values)
        last = dict(zip(texts, range(len(texts)), strict=True))
        return Coded(np.fromiter(chain(map(last.__getitem__, texts), [NONE]), np.int64)[codes], values).used()

    def map(self, convert: Callable[[Any], Any]) -> "Coded":
        """A row whose value is converted to None or to empty text has no value."""
        codes, values = self.distinct()
        return Coded._of_objects(list(map(convert, values))).take(codes)

    def objects(self, convert: Callable[[Any], Json] = mapping) -> "Coded":
        """`convert` is for what is not an object yet, such as text."""
        column = self.distinct()
        with suppress(TypeError, ValueError, RecursionError):
            return Coded(column.codes, list(map(_decode_object, column.values)))
        return column if set(map(type, column.values)) <= {dict} else column.map(convert)

    def key(self, name: str) -> "Coded":
        """Of a column of objects."""
        codes, objects = self.distinct()
        return Coded.of(list(map(dict.get, objects, repeat(name)))).take(codes)

    def test(self, holds: Callable[[Any], Any]) -> Flags:
        """False where a row has no value."""
        codes, values = self.distinct()
        return np.fromiter(chain(map(holds, values), [False]), bool)[codes]

    def array(self, type_: pa.DataType) -> pa.Array:
        if not len(self.values):
            return pa.nulls(len(self.codes), type_)
        return arrays.pick(pa.array(self.values, type_), self.codes)

    def labels(self) -> pa.Array:
        """Text as a `LABEL` array, whose dictionary holds no value that no row has."""
        codes, values = Coded(self.codes, pa.array(self.values, TEXT)).hashed()
        return pa.DictionaryArray.from_arrays(
            arrays.with_nulls(codes.astype(np.int32), codes != NONE), values, safe=False
        )


def end_to_end(columns: Sequence[Coded]) -> Coded:
    codes, values = _pooled(columns)
    return Coded(np.concatenate(codes), values)


def _pooled(columns: Sequence[Coded]) -> tuple[list[Integers], Values]:
    """Each column's codes into one pool of all their values."""
    columns = [column.used() for column in columns]
    firsts = accumulate((len(column.values) for column in columns), initial=0)
    codes = [arrays.only(c.codes + first, c.present) for c, first in zip(columns, firsts, strict=False)]
    parts = [column.values for column in columns if len(column.values)]
    if any(column.is_undecoded for column in columns):  # and may never need to be decoded
        parts = [c.values if c.is_undecoded else pa.array(map(_as_json, as_list(c.values)), UNDECODED) for c in columns]
    types = {part.type if isinstance(part, pa.Array) else None for part in parts}
    if len(types) == 1 and None not in types:
        return codes, pa.concat_arrays(parts)
    return codes, list(chain.from_iterable(map(as_list, parts)))


def _as_json(value: Any) -> bytes:
    try:
        return _encoder.encode(value)
    except (TypeError, ValueError, RecursionError):
        return b"?"  # fails when it is decoded, which costs only its own record


def each_combination(convert: Callable[..., Any], rows: Flags, *columns: Coded) -> Coded:
    """`convert` of the columns' values in the given rows, called once for each combination that occurs."""
    chosen = np.flatnonzero(rows)
    combination = np.zeros(len(chosen), np.int64)
    for column in columns:
        if len(column.values):
            combination = arrays.encode(pa.array(combination * (len(column.values) + 1) + column.codes[chosen]))[0]
    codes, examples = np.full(len(rows), NONE), np.empty(combination.max(initial=NONE) + 1, np.int64)
    codes[chosen], examples[combination] = combination, chosen
    arguments = (Coded(column.codes[examples], column.values).by_row() for column in columns)
    return Coded(codes, list(map(convert, *arguments)))


def objects_of(columns: dict[str, Coded]) -> Coded:
    """An object for each row that has a value in some column."""

    def gather(*values: Any) -> Json:
        return {name: value for name, value in zip(columns, values, strict=True) if value is not None}

    distinct = [column.distinct() for column in columns.values()]
    return each_combination(gather, in_any(distinct), *distinct)


def in_any(columns: Sequence[Coded]) -> Flags:
    return np.asarray(np.any([column.present for column in columns], axis=0))
