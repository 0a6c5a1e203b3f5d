"""Spans as a format gives them, before any convention is applied."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import NONE, Integers, encode, flags
from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.conventions import EVALUATION_PREFIXES, METADATA_PREFIXES, Conventions
from behaviour_assets.readers.records import Place, Records
from behaviour_assets.readers.timestamps import times
from behaviour_assets.readers.values import Json, Values

Column: TypeAlias = list[Any] | pa.Array
Sparse = dict[int, Any]
"""A column that holds only the rows that have a value."""


class Attributes(dict[str, Sparse | None]):
    """A column per attribute key. A key that no convention reads has None, so that its content is never held."""

    def __init__(self, conventions: Conventions) -> None:
        self._wants = conventions.wants
        self.coded: dict[str, Coded] = {}

    def __missing__(self, key: str) -> Sparse | None:
        column = self[key] = {} if self._wants(key) else None
        return column

    def put(self, row: int, values: Json) -> None:
        for key, value in values.items():
            column = self[key]
            if column is not None and value is not None:
                column[row] = value

    def put_long(self, count: int, rows: Integers, codes: Integers, keys: pa.Array, values: pa.Array) -> None:
        """From one entry per attribute of `count` spans: its row and its place in `keys` and `values`."""
        key_codes, names = encode(keys)
        # With no value, an attribute is as good as absent.
        key_codes = np.where(flags(pc.not_equal(values, "")), key_codes, len(names))
        key_codes = key_codes.astype(np.min_scalar_type(len(names)))  # small integers sort in one pass
        places = np.empty(len(keys), np.int64)
        groups = zip(names.to_pylist(), _by_code(key_codes), _by_code(key_codes[codes]), strict=False)
        for key, own_values, entries in groups:
            if self._wants(key) and len(entries):
                places[own_values] = np.arange(len(own_values))
                held, given = places[codes[entries]], values.take(own_values)
                if key in self or key.startswith((*METADATA_PREFIXES, *EVALUATION_PREFIXES)):
                    pairs = zip(rows[entries].tolist(), given.take(held).to_pylist(), strict=True)
                    self[key] = dict(pairs) | (self.get(key) or {})
                else:
                    self.coded[key] = Coded(np.full(count, NONE), given)
                    self.coded[key].codes[rows[entries]] = held

    def column(self, key: str, count: int) -> Coded | None:
        return Coded.of_sparse(sparse, count) if (sparse := self.get(key)) else self.coded.get(key)

    def unpacked(self, key: str) -> Sparse:
        return dict(self.coded[key].items()) if key in self.coded else self.get(key) or {}

    def put_each(self, objects: Iterable[Json]) -> None:
        for row, values in enumerate(objects):
            if values:
                self.put(row, values)

    def put_columns(self, columns: dict[str, Values]) -> None:
        for key, values in columns.items():
            if (column := self[key]) is not None and values.count(None) < len(values):
                column.update({row: value for row, value in enumerate(values) if value is not None and value != ""})


def _by_code(codes: np.ndarray) -> list[Integers]:
    """For each code from 0 on, the places that have it, in order."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))


@dataclass
class RawSpans:
    conventions: Conventions
    places: list[Place] = field(default_factory=list)
    trace_ids: Column = field(default_factory=list)
    span_ids: Column = field(default_factory=list)
    parent_ids: Column = field(default_factory=list)
    names: Column = field(default_factory=list)
    starts: Column = field(default_factory=list)
    ends: Column = field(default_factory=list)
    read_times: Callable[[Values], pa.Array] = times
    of_traces: bool = False
    """The rows are not spans, and only carry the fields of a whole trace."""
    resource_spans: list[int] = field(default_factory=list)
    """For each row of `resources`, how many spans in a row have it. Empty where the format has no resources."""
    faults: dict[int, str] = field(default_factory=dict)
    """The rows to refuse, each with its cause."""
    evaluations: list[tuple[int, Any, Json]] = field(default_factory=list)
    """The row, time and attributes of each evaluation event."""

    def __post_init__(self) -> None:
        self.attributes = Attributes(self.conventions)
        self.resources = Attributes(self.conventions)

    @classmethod
    def of(
        cls, records: Records, conventions: Conventions, trace_ids: Values, span_ids: Values, parent_ids: Values
    ) -> "RawSpans":
        """Formats differ in how they name ids, and hardly at all in how they name the rest."""
        starts = records.get("start_time_unix_nano", "start", "start_time")
        ends = records.get("end_time_unix_nano", "end", "end_time")
        columns: tuple[Any, ...] = trace_ids, span_ids, parent_ids, records.get("name"), starts, ends
        return cls(conventions, list(records.places), *columns)

    @classmethod
    def of_trace_records(cls, traces: Records, conventions: Conventions) -> "RawSpans":
        nothing, starts = [None] * len(traces), traces.get("start_time", "timestamp")
        raw = cls.of(traces, conventions, traces.get("id"), nothing, nothing)
        raw.starts, raw.of_traces = list(starts), True
        return raw

    def __len__(self) -> int:
        return len(self.places)

    def inherit(self, traces: "RawSpans", trace_rows: list[int], *keys: str) -> None:
        """Gives each span these attributes of its trace, and its trace's id, where it has none of its own."""
        self.trace_ids = [own or traces.trace_ids[of] for own, of in zip(self.trace_ids, trace_rows, strict=True)]
        for key in keys:
            if given := traces.attributes[key]:
                inherited = {row: given[of] for row, of in enumerate(trace_rows) if of in given}
                self.attributes[key] = inherited | (self.attributes[key] or {})

    def add_resource(self, values: Json, spans: int) -> None:
        """The resource of the next `spans` spans."""
        self.resources.put(len(self.resource_spans), values)
        self.resource_spans.append(spans)

    def add_resources(self, resources: Iterable[Json]) -> None:
        """One for each span. Neighbours mostly have the same."""
        for values, same in groupby(resources):
            self.add_resource(values, len(list(same)))

    def add_failure(self, row: int, message: Any) -> None:
        self.attributes.put(row, {"@error": True, "@error_text": message or None})

    def add_statuses(self, statuses: Values) -> None:
        """OpenTelemetry's status objects, under the names that its SDKs and OTLP give their parts."""
        for row, status in enumerate(statuses):
            if status and is_error(status.get("code") or status.get("status_code")):
                self.add_failure(row, status.get("message") or status.get("description"))

    def add_event(self, row: int, name: Any, time: Any, values: Json) -> None:
        if name == "exception":
            self.attributes.put(row, {key: values.get(key) for key in ("exception.type", "exception.message")})
        elif name == EVALUATION_EVENT:
            self.evaluations.append((row, time, values))


EVALUATION_EVENT = "gen_ai.evaluation.result"
READ_EVENTS = ("exception", EVALUATION_EVENT)


def is_error(status: Any) -> bool:
    """Whether an OpenTelemetry status code, by number or by any of its names, says so."""
    return status == 2 or (isinstance(status, str) and status.upper().endswith(("ERROR", "2")))
