"""Flat records of one format, from JSON, CSV or Parquet alike, read a column at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from behaviour_assets.analysis.arrays import Integers
from behaviour_assets.readers.coded import Coded, end_to_end
from behaviour_assets.readers.contract import Piece
from behaviour_assets.readers.layouts import Pack, column_of, names_in, unpacked
from behaviour_assets.readers.values import WRONG_SHAPE, Json, Values, mapping

_NOT_IN_A_NAME = str.maketrans("", "", "_- \t\u00a0\ufeff")
_MOST_SHAPES, _DEEPEST_FIELD = 32, 3


@dataclass
class Origin:
    """The piece being read."""

    piece: Piece
    unit: str = "line"
    """What a place in it counts: lines, or the rows or messages of a binary file."""
    lines_before: int | None = None
    """Counted only once a reject needs it."""


class Stretch(NamedTuple):
    """Many records that were read in one step. Their lines are found only once a reject needs them."""

    origin: Origin
    lines: Callable[[], Sequence[int]]

    def places(self, count: int) -> list["Place"]:
        return list(zip(repeat(self), range(count)))


Place = tuple[Origin, int | None] | tuple[Stretch, int]


class Refusal(NamedTuple):
    place: Place
    cause: str


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """One spelling for `traceId`, `trace_id` and `Trace ID`."""
    return name.lower().translate(_NOT_IN_A_NAME)


class Records:
    """Only the columns that are asked for are gathered."""

    def __init__(self, names: Iterable[str], gather: Callable[[str], Coded], places: Sequence[Place]) -> None:
        self.names = dict.fromkeys(names)
        self.places = places
        self._gather = gather
        self._gathered: dict[str, Coded] = {}
        self._spellings: dict[str, list[str]] = {}
        for name in self.names:
            self._spellings.setdefault(plain_name(name), []).append(name)

    @classmethod
    def of(cls, rows: Sequence[Json], places: Sequence[Place]) -> "Records":
        return cls(sorted(set().union(*rows)), lambda name: Coded.of(list(map(dict.get, rows, repeat(name)))), places)

    @classmethod
    def of_packs(cls, packs: Sequence[Pack], places: Sequence[Place]) -> "Records":
        return cls(names_in(packs), partial(column_of, packs), places)

    @classmethod
    def joined(cls, blocks: Sequence["Records"]) -> "Records":
        if len(blocks) == 1:
            return blocks[0]
        names = chain.from_iterable(block.names for block in blocks)
        places = list(chain.from_iterable(block.places for block in blocks))
        return cls(names, lambda name: end_to_end([block[name] for block in blocks]), places)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, name: str) -> Coded:
        """The field that is spelled just so."""
        if name not in self._gathered:
            self._gathered[name] = self._gather(name) if name in self.names else Coded.empty(len(self))
        return self._gathered[name]

    def has(self, *names: str) -> bool:
        return any(plain_name(name) in self._spellings for name in names)

    def column(self, *names: str) -> Coded:
        """For each record, the first of these fields that has a value, however its name is spelled."""
        found = [self[given] for name in names for given in self._spellings.get(plain_name(name), ())]
        return Coded.otherwise(*found) if found else Coded.empty(len(self))

    def objects(self, *names: str) -> Coded:
        """The same for objects, which may come as text. An empty one is no value."""
        return self.column(*names).merged().map(lambda given: mapping(given) or None)

    def get(self, *names: str) -> list[Any]:
        return self.column(*names).by_row()

    def take(self, rows: Iterable[int]) -> "Records":
        chosen = np.fromiter(rows, np.int64)
        return Records(self.names, lambda name: self[name].take(chosen), self._places_of(chosen))

    def without(self, rows: Iterable[int]) -> "Records":
        return self.take(np.delete(np.arange(len(self)), dropped)) if (dropped := list(rows)) else self

    def by_shape(self) -> tuple["Records", ...]:
        """In a few groups, by the types that they have where the records do not agree on one."""
        shapes: list[set[tuple[str, str]]] = [set() for _ in self.places]
        for name in self.names:
            with suppress(*WRONG_SHAPE):
                for row, types in self[name].map(partial(_types, name)).items():
                    shapes[row] |= types
        kinds = Counter(path for path, _ in set().union(*shapes))
        # A list's items count as well, since the good records' lists may all be empty.
        keys = [str(sorted(pair for pair in shape if kinds[pair[0]] > 1 or pair[0].endswith("."))) for shape in shapes]
        ranks = np.unique(np.array(keys, object), return_inverse=True)[1]
        groups = ranks * _MOST_SHAPES // (ranks.max() + 1)
        return tuple(self.take(np.flatnonzero(groups == group)) for group in np.unique(groups))

    def nested(self, name: str, *others: str, listing: Callable[[Any], Any] = list) -> tuple["Records", Integers]:
        """The records in each record's list, and the row that each came from.

        `listing` is given what is not a plain list of objects, such as text.
        """
        lists = self.column(name, *others)
        rows = np.flatnonzero(lists.present)
        lists = lists.take(rows)
        if lists.is_undecoded and (found := unpacked(lists.in_order(), are_lists=True)):
            parents = np.repeat(rows, found[1])
            return Records.of_packs(found[0], self._places_of(parents)), parents
        given = list(map(listing, lists.by_row()))
        children = list(chain.from_iterable(given))
        if set(map(type, children)) - {dict}:
            raise TypeError("a list holds something other than objects")
        parents = np.repeat(rows, np.fromiter(map(len, given), np.int64))
        return Records.of(children, self._places_of(parents)), parents

    def inner(self, name: str) -> "Records":
        """The object that each record has under a name, as a record."""
        objects = self.column(name)
        if objects.is_undecoded and objects.present.all() and (found := unpacked(objects.in_order())):
            return Records.of_packs(found[0], self.places)
        return Records.of([given or {} for given in objects.objects().by_row()], self.places)

    def _places_of(self, rows: Integers) -> list[Place]:
        return list(map(self.places.__getitem__, rows.tolist()))

    def with_columns(self, columns: dict[str, Coded]) -> "Records":
        return Records([*self.names, *columns], lambda name: columns.get(name) or self[name], self.places)


class Inner(NamedTuple):
    """Records found inside others, to be read apart so that a bad one costs none of its neighbours."""

    reader: Callable[..., Any]
    records: Records


def _types(path: str, value: Any, depth: int = 0) -> set[tuple[str, str]]:
    """The path and type of a value and of those inside it. A list's items share one path."""
    found = set() if value is None else {(path, type(value).__name__)}
    if depth < _DEEPEST_FIELD and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else zip(repeat(""), value):
            found |= _types(f"{path}.{key}", item, depth + 1)
    return found


def first_of(best: Values, *others: Values) -> Values:
    for values in others:
        if not any(values) and values.count(None) == len(values):
            continue
        best = [second if first is None or first == "" else first for first, second in zip(best, values, strict=True)]
    return best
