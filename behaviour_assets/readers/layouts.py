"""Turns many JSON objects into columns, through structs made for the fields that they have shown.

Objects and long texts inside them stay JSON, so that those that repeat are decoded once and most content not at all.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from behaviour_assets.readers.coded import Coded, end_to_end
from behaviour_assets.readers.values import UNDECODED, Json, Values, packed

FEWEST_BYTES = 16 * 1024
MOST_BYTES = 2**20
"""Of JSON in one step. What is made of more leaves the CPU's cache before it is packed, and takes twice as long."""

_SPARE_FIELDS = 30
_SHORT_TEXT = 100
_NULL = msgspec.Raw(b"null")


class Pack(NamedTuple):
    rows: int
    columns: dict[str, Values]


class Layout:
    """`accepts` is given the fields that every object has and those that some have, and may decline them."""

    def __init__(self, accepts: Callable[[set[str], set[str]], Any]) -> None:
        self._accepts = accepts
        self._shapes: set[tuple[str, ...]] = set()
        self._is_short: dict[str, bool] = {}
        """By field, once it has had a value."""
        self._struct: Any = None
        self.accepted: Any = None
        """What `accepts` said of the last pack."""

    def pack(self, decode: Callable[[Any], list[Any]]) -> Pack | None:
        """`decode` gives the objects as a type. None if one is not valid, or if their fields are declined."""
        try:
            if self._struct:
                try:
                    return _pack(decode(self._struct))
                except msgspec.ValidationError:
                    pass
            return _pack(decode(self._struct)) if self._learn(decode(Json)) else None
        except (ValueError, RecursionError):
            return None

    def _learn(self, objects: list[Json]) -> bool:
        shapes = set(map(tuple, objects))
        # Where each object has few of the fields, a struct of them all is mostly waste.
        most = _SPARE_FIELDS + 2 * sum(map(len, objects)) / max(len(objects), 1)
        # Where the format changes, what was learnt of the one before is of no use.
        for known in (shapes | self._shapes, shapes):
            some = set(chain.from_iterable(known))
            every = some.intersection(*known)
            if len(some) <= most and (accepted := self._accepts(every, some)):
                break
        else:
            return False
        for name in some - self._is_short.keys():
            if values := [value for given in objects if (value := given.get(name)) is not None]:
                self._is_short[name] = all(map(_is_short, values))
        self._struct = _struct(tuple((name, name in every, self._is_short.get(name, False)) for name in sorted(some)))
        self._shapes, self.accepted = {tuple(some), tuple(every)}, accepted
        return True


def names_in(packs: Sequence[Pack]) -> list[str]:
    return list({name: None for pack in packs for name in pack.columns})


def column_of(packs: Sequence[Pack], name: str) -> Coded:
    parts = [pack.columns.get(name) for pack in packs]
    types = {getattr(part, "type", None) for part in parts}
    if len(types) == 1 and None not in types:
        return Coded.of(pa.concat_arrays(parts) if len(parts) > 1 else parts[0])
    sizes = (pack.rows for pack in packs)
    return end_to_end(
        [Coded.empty(n) if part is None else Coded.of(part) for n, part in zip(sizes, parts, strict=True)]
    )


def unpacked(texts: pa.Array, *, are_lists: bool = False) -> tuple[list[Pack], list[int]] | None:
    """The objects of some JSON texts, and how many each text holds. None if one holds anything else."""
    layout, packs, counts = Layout(lambda every, some: True), [], list[int]()

    def decode(text: pa.Buffer, done: int, type_: Any) -> list[Any]:
        found = decoder(list[type_] if are_lists else type_).decode_lines(text)
        counts[done:] = map(len, found) if are_lists else [1] * len(found)
        return list(chain.from_iterable(found)) if are_lists else found

    for text in _in_steps(texts):
        if not (pack := layout.pack(partial(decode, text, len(counts)))):
            return None
        packs.append(pack)
    return packs, counts


@lru_cache(maxsize=128)
def decoder(type_: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(type_)


def _in_steps(texts: pa.Array) -> Iterator[pa.Buffer]:
    """The first is short, since it is decoded twice."""
    _, offsets, characters = texts.buffers()
    edges = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    start, size = edges[0], FEWEST_BYTES
    while start < edges[-1]:
        stop = edges[min(edges.searchsorted(start + size), len(texts))]
        yield characters[start:stop]
        start, size = stop, min(4 * size, MOST_BYTES)


def _pack(structs: list[Any]) -> Pack:
    names = structs[0].__struct_encode_fields__ if structs else ()
    columns = zip(*map(msgspec.structs.astuple, structs), strict=True)
    return Pack(len(structs), {name: _column(values) for name, values in zip(names, columns, strict=True)})


def _column(values: Sequence[Any]) -> Values:
    if not isinstance(values[0], msgspec.Raw):
        return packed(values)
    offsets = np.cumsum(np.fromiter(chain([0], map(len, values)), np.int64, len(values) + 1))
    return pa.Array.from_buffers(UNDECODED, len(values), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(values))])


def _is_short(value: Any) -> bool:
    return len(value) <= _SHORT_TEXT if isinstance(value, str) else not isinstance(value, dict | list)


@lru_cache(maxsize=64)
def _struct(fields: tuple[tuple[str, bool, bool], ...]) -> Any:
    declared = []
    for number, (name, is_required, is_short) in enumerate(fields):
        # A release with no quotes must keep its digits, which takes a reading by itself.
        type_: Any = str | int | None if name == "release" else Any if is_short else msgspec.Raw
        default = msgspec.NODEFAULT if is_required else _NULL if type_ is msgspec.Raw else None
        declared.append((f"field_{number}", type_, msgspec.field(name=name, default=default)))
    return msgspec.defstruct("Record", declared, kw_only=True, forbid_unknown_fields=True, gc=False)
