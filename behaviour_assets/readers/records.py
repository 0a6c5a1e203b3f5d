"""Flat records of one format, from JSON, CSV or Parquet alike, read a column at a time."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple, Self

from behaviour_assets.readers.contract import Piece
from behaviour_assets.readers.values import Json, Values

_NOT_IN_A_NAME = str.maketrans("", "", "_- \t\u00a0\ufeff")


@dataclass
class Origin:
    """The piece being read."""

    piece: Piece
    unit: str = "line"
    """What a place in it counts: lines, or the rows or messages of a binary file."""
    lines_before: int | None = None
    """Counted only once a reject needs it."""


Place = tuple[Origin, int | None]


class Refusal(NamedTuple):
    place: Place
    cause: str


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """One spelling for `traceId`, `trace_id` and `Trace ID`."""
    return name.lower().translate(_NOT_IN_A_NAME)


class Records:
    def __init__(self, columns: Mapping[str, Values], places: Sequence[Place]) -> None:
        self.columns = columns
        self.places = places
        self._spellings: dict[str, list[str]] = {}
        for name in columns:
            self._spellings.setdefault(plain_name(name), []).append(name)

    @classmethod
    def of(cls, rows: Sequence[Json], places: Sequence[Place]) -> Self:
        return cls(_ColumnsOfRows(rows), places)

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        if len(blocks) == 1:
            return blocks[0]
        columns: dict[str, list[Any]] = {name: [] for block in blocks for name in block.columns}
        for block in blocks:
            for name, values in columns.items():
                values += block.columns.get(name) or [None] * len(block)
        return cls(columns, [place for block in blocks for place in block.places])

    def __len__(self) -> int:
        return len(self.places)

    def has(self, *names: str) -> bool:
        return any(plain_name(name) in self._spellings for name in names)

    def get(self, *names: str) -> Values:
        """For each record, the first of these fields that has a value, however its name is spelled."""
        found = [self.columns[given] for name in names for given in self._spellings.get(plain_name(name), ())]
        return first_of(*found) if found else [None] * len(self)

    def take(self, rows: Sequence[int]) -> "Records":
        columns = {name: [values[row] for row in rows] for name, values in self.columns.items()}
        return Records(columns, [self.places[row] for row in rows])

    def nested(self, children: Iterable[list[Any] | None]) -> tuple["Records", list[int]]:
        """The records in each record's list, and the row that each came from."""
        pairs = [(row, child) for row, some in enumerate(children) if some for child in some]
        if not all(type(child) is dict for _, child in pairs):
            raise TypeError("a list holds something other than objects")
        parents = [row for row, _ in pairs]
        return Records.of([child for _, child in pairs], [self.places[row] for row in parents]), parents

    def with_column(self, name: str, values: Values) -> "Records":
        return Records(ChainMap({name: values}, self.columns), self.places)  # type: ignore[arg-type]


class Inner(NamedTuple):
    """Records found inside others, to be read apart so that a bad one costs none of its neighbours."""

    reader: Callable[..., Any]
    records: Records


def first_of(best: Values, *others: Values) -> Values:
    for values in others:
        if not any(values) and values.count(None) == len(values):
            continue
        best = [second if first is None or first == "" else first for first, second in zip(best, values, strict=True)]
    return best


class _ColumnsOfRows(Mapping[str, Values]):
    """Only the columns that are asked for are gathered."""

    def __init__(self, rows: Sequence[Json]) -> None:
        self._rows = rows
        self._gathered: dict[str, Values] = {}
        self._names = dict.fromkeys(sorted(set().union(*rows)))

    def __getitem__(self, name: str) -> Values:
        if name not in self._gathered:
            self._gathered[name] = list(map(dict.get, self._rows, repeat(name)))
        return self._gathered[name]

    def __iter__(self) -> Any:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
