"""Spans as a format gives them, before any convention is applied."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from behaviour_assets.readers.conventions import EVALUATION_PREFIXES, METADATA_PREFIXES, Conventions
from behaviour_assets.readers.records import Place, Records
from behaviour_assets.readers.timestamps import times
from behaviour_assets.readers.values import Json, Values

Column: TypeAlias = list[Any] | pa.Array
Sparse = dict[int, Any]
"""A column that holds only the rows that have a value."""


class Packed(NamedTuple):
    """The same in Arrow, as text."""

    rows: NDArray[np.int64]
    values: pa.Array


class Attributes(dict[str, Sparse | None]):
    """A column per attribute key. A key that no convention reads has None, so that its content is never held."""

    def __init__(self, conventions: Conventions) -> None:
        self._wants = conventions.wants
        self.packed: dict[str, Packed] = {}

    def __missing__(self, key: str) -> Sparse | None:
        column = self[key] = {} if self._wants(key) else None
        return column

    def put(self, row: int, values: Json) -> None:
        for key, value in values.items():
            column = self[key]
            if column is not None and value is not None:
                column[row] = value

    def put_long(self, rows: NDArray[np.int64], keys: pa.Array, values: pa.Array) -> None:
        """From one entry per attribute of every span. Columns that are read row by row are unpacked at once."""
        encoded = keys.dictionary_encode()
        codes = encoded.indices.to_numpy().astype(np.min_scalar_type(len(encoded.dictionary)))
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))
        for key, entries in zip(encoded.dictionary.to_pylist(), groups, strict=False):
            if self._wants(key):
                self.packed[key] = Packed(rows[entries], values.take(entries))
                if key in self or key.startswith((*METADATA_PREFIXES, *EVALUATION_PREFIXES)):
                    self.unpacked(key)

    def unpacked(self, key: str) -> Sparse:
        if packed := self.packed.pop(key, None):
            pairs = zip(packed.rows.tolist(), packed.values.to_pylist(), strict=True)
            self[key] = {row: value for row, value in pairs if value} | (self.get(key) or {})
        return self.get(key) or {}

    def put_each(self, objects: Iterable[Json]) -> None:
        for row, values in enumerate(objects):
            if values:
                self.put(row, values)

    def put_columns(self, columns: dict[str, Values]) -> None:
        for key, values in columns.items():
            if (column := self[key]) is not None and values.count(None) < len(values):
                column.update({row: value for row, value in enumerate(values) if value is not None and value != ""})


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
    resource_rows: list[int] = field(default_factory=list)
    """For each span, its row of `resources`. Empty where the format has no resources."""
    resource_count: int = 0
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
        self.resources.put(self.resource_count, values)
        self.resource_rows += [self.resource_count] * spans
        self.resource_count += 1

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
