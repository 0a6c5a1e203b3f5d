"""Spans as a format gives them, before any convention is applied."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import NONE, Flags, Integers, encode, flags, runs
from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.layouts import column_of, names_in, unpacked
from behaviour_assets.readers.records import Place, Records
from behaviour_assets.readers.timestamps import times
from behaviour_assets.readers.values import Json, Values, as_list, mapping

Column: TypeAlias = list[Any] | pa.Array
Sparse = dict[int, Any]
"""A column that holds only the rows that have a value."""

_RARE = 20
"""A key that fewer than one row in so many have is kept sparse, since there is no bound on the number of such keys."""


class Attributes(dict[str, Sparse | None]):
    """A column per attribute key. A key that no convention reads has None, so that its content is never held.

    What is put later wins.
    """

    def __init__(self, conventions: Conventions) -> None:
        self._conventions = conventions
        self.coded: dict[str, Coded] = {}

    def __missing__(self, key: str) -> Sparse | None:
        column = self[key] = {} if self._conventions.wants(key) else None
        return column

    def put(self, row: int, values: Json) -> None:
        for key, value in values.items():
            column = self[key]
            if column is not None and value is not None:
                column[row] = value

    def put_columns(self, columns: dict[str, Coded]) -> None:
        for key, column in columns.items():
            if self._conventions.wants(key) and column.present.any():
                earlier = self.column(key, len(column.codes))
                self.coded[key], self[key] = column.otherwise(earlier) if earlier else column, {}

    def put_objects(self, objects: Coded, convert: Callable[[Any], Json] = mapping) -> None:
        """Each row's object holds its attributes. `convert` is for what is not an object yet."""
        objects = objects.hashed()
        if objects.is_undecoded and (found := unpacked(objects.values)):
            keys = filter(self._conventions.wants, names_in(found[0]))
            self.put_columns({key: column_of(found[0], key).take(objects.codes) for key in keys})
            return
        objects = objects.objects(convert).used()
        counts = Counter(chain.from_iterable(objects.values))
        wanted = list(filter(self._conventions.wants, counts))
        rare = {key for key in wanted if counts[key] * _RARE < len(objects.values)}
        self.put_columns({key: objects.key(key) for key in wanted if key not in rare})
        if rare:
            for row, values in objects.only(~objects.test(rare.isdisjoint)).items():
                self.put(row, {key: value for key, value in values.items() if key in rare})

    def put_long(self, count: int, rows: Integers, codes: Integers, keys: pa.Array, values: pa.Array) -> None:
        """From one entry per attribute of `count` spans: its row and its place in `keys` and `values`."""
        key_codes, names = encode(keys)
        # With no value, an attribute is as good as absent.
        key_codes = np.where(flags(pc.not_equal(values, "")), key_codes, len(names))
        key_codes = key_codes.astype(np.min_scalar_type(len(names)))  # small integers sort in one pass
        places = np.empty(len(keys), np.int64)
        groups = zip(names.to_pylist(), _by_code(key_codes), _by_code(key_codes[codes]), strict=False)
        for key, own_values, entries in groups:
            if self._conventions.wants(key) and len(entries):
                places[own_values] = np.arange(len(own_values))
                held, given = places[codes[entries]], values.take(own_values)
                if len(entries) * _RARE < count:
                    pairs = zip(rows[entries].tolist(), given.take(held).to_pylist(), strict=True)
                    self[key] = dict(pairs) | (self.get(key) or {})
                else:
                    self.coded[key] = Coded(np.full(count, NONE), given)
                    self.coded[key].codes[rows[entries]] = held

    def column(self, key: str, count: int) -> Coded | None:
        if not (sparse := self.get(key)):
            return self.coded.get(key)
        column = Coded.of_sparse(sparse, count)
        return column.otherwise(self.coded[key]) if key in self.coded else column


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
        cls, records: Records, conventions: Conventions, trace_ids: Coded, span_ids: Coded, parent_ids: Coded
    ) -> "RawSpans":
        """Formats differ in how they name ids, and hardly at all in how they name the rest."""
        starts = records.column("start_time_unix_nano", "start", "start_time")
        ends = records.column("end_time_unix_nano", "end", "end_time")
        columns = trace_ids, span_ids, parent_ids, records.column("name"), starts, ends
        spread: list[Any] = [column.spread() for column in columns]
        return cls(conventions, list(records.places), *spread)

    @classmethod
    def of_trace_records(cls, traces: Records, conventions: Conventions) -> "RawSpans":
        nothing = Coded.empty(len(traces))
        raw = cls.of(traces, conventions, traces.column("id"), nothing, nothing)
        raw.starts, raw.of_traces = traces.column("start_time", "timestamp").spread(), True
        return raw

    def __len__(self) -> int:
        return len(self.places)

    def identities(self) -> list[Sequence[Any]]:
        """The ids of the traces, spans and parents, the starts and the ends, as they were given."""
        return list(map(as_list, (self.trace_ids, self.span_ids, self.parent_ids, self.starts, self.ends)))

    def inherit(self, traces: "RawSpans", trace_rows: Integers, *keys: str) -> None:
        """Gives each span these attributes of its trace, and its trace's id, where it has none of its own."""
        self.trace_ids = Coded.of(self.trace_ids).otherwise(Coded.of(traces.trace_ids).take(trace_rows)).spread()
        for key in keys:
            if given := traces.attributes.column(key, len(traces)):
                own = self.attributes.coded.get(key, Coded.empty(len(self)))
                self.attributes.coded[key] = own.otherwise(given.take(trace_rows))

    def add_resource(self, values: Json, spans: int) -> None:
        """The resource of the next `spans` spans."""
        self.resources.put(len(self.resource_spans), values)
        self.resource_spans.append(spans)

    def add_resources(self, resources: Coded) -> None:
        """The attributes of each span's resource. Neighbours mostly have the same."""
        firsts, sizes = runs(resources.codes)
        self.resources.put_objects(resources.take(firsts))
        self.resource_spans = sizes.tolist()

    def add_failures(self, failed: Flags, messages: Coded) -> None:
        self.attributes.put_columns({"@error": Coded.same(True, failed), "@error_text": messages.only(failed)})

    def add_statuses(self, statuses: Coded) -> None:
        """OpenTelemetry's status objects, under the names that its SDKs and OTLP give their parts."""
        statuses = statuses.only(statuses.test(bool)).distinct()
        failed = statuses.key("code").otherwise(statuses.key("status_code")).test(is_error)
        statuses = statuses.only(failed).distinct()
        self.add_failures(failed, statuses.key("message").otherwise(statuses.key("description")))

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
