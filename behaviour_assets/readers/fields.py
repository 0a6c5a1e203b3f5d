"""Looks a field up in the attributes of many spans at once."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, reduce
from operator import or_

import numpy as np
import pyarrow as pa

from behaviour_assets.analysis.arrays import NONE, Flags
from behaviour_assets.readers.coded import Coded, each_combination, in_any, objects_of
from behaviour_assets.readers.conventions import METADATA_PREFIXES, Convention
from behaviour_assets.readers.raw import Attributes, RawSpans
from behaviour_assets.readers.values import Json, Values, as_list, texts

Typed = Callable[[Values], pa.Array]


class Fields:
    """The user's names come first, then the conventions; in each, a span's attribute beats its resource's."""

    def __init__(self, raw: RawSpans) -> None:
        self._raw = raw
        self.conventions = raw.conventions
        self._no_codes = np.full(len(raw), NONE)
        self._kinds: dict[str | None, Flags] = {}
        self._resource_rows = np.repeat(np.arange(len(raw.resource_spans)), raw.resource_spans)
        layers = [layer.take(self._resource_rows) for layer in self._metadata(raw.resources, len(raw.resource_spans))]
        self.metadata = _united([*layers, *self._metadata(raw.attributes, len(raw))], len(raw))
        """Each span's metadata as one object, content included."""
        self._metadata_keys = set().union(*self.metadata.values)

    @cached_property
    def kind(self) -> Coded:
        return self.coded("kind", texts)

    def is_kind(self, kind: str | None) -> Flags:
        """None stands for a record that does not say its kind."""
        if kind not in self._kinds:
            codes, kinds = self.kind
            self._kinds[kind] = np.array([*(name == kind for name in as_list(kinds)), kind is None])[codes]
        return self._kinds[kind]

    def column(self, field: str, typed: Typed) -> pa.Array:
        return self.coded(field, typed).array(_nothing(typed).type)

    def labels(self, field: str) -> pa.Array:
        return self.coded(field, texts).labels()

    def coded(self, field: str, typed: Typed) -> Coded:
        """A value that cannot be read as the type passes on to the next source."""
        found = Coded(self._no_codes, _nothing(typed))
        for rule, source in self._sources(field):
            if (source.present & ~found.present).any():
                source = source.distinct() if rule.read or source.is_undecoded else source
                read = Coded(source.codes, typed(list(map(rule.read, source.values)) if rule.read else source.values))
                found = found.otherwise(read.without_nulls())
        return found

    def given(self, field: str) -> Coded:
        """The values as they were given, for fields that are objects or content."""
        sources = (source.map(rule.read) if rule.read else source for rule, source in self._sources(field))
        return Coded(self._no_codes, []).otherwise(*sources)

    def _sources(self, field: str) -> Iterator[tuple[Convention, Coded]]:
        for rules in (self.conventions.own.get(field, ()), self.conventions.standard[field]):
            for find in (self._of_spans, self._of_resources):
                for rule in rules:
                    if source := find(rule.key):
                        yield rule, source.only(self.is_kind(rule.on)) if rule.on else source

    def _of_spans(self, key: str) -> Coded | None:
        if not key.startswith("metadata."):
            return self._raw.attributes.column(key, len(self._raw))
        name = key.removeprefix("metadata.")
        return self.metadata.key(name) if name in self._metadata_keys else None

    def _of_resources(self, key: str) -> Coded | None:
        column = self._raw.resources.column(key, len(self._raw.resource_spans))
        return column and Coded(column.codes[self._resource_rows], column.values)

    def _metadata(self, attributes: Attributes, rows: int) -> list[Coded]:
        """Columns of objects, of which the later ones win."""
        given = (attributes.column(rule.key, rows) for rule in reversed(self.conventions.standard["metadata"]))
        layers = [column.objects() for column in given if column]
        keyed: dict[str, Coded] = {}
        for key, column in attributes.coded.items():
            if key.startswith(METADATA_PREFIXES):
                keyed[_name_in(key)] = column.otherwise(keyed.get(_name_in(key), column))
        layers += [objects_of(keyed)] if keyed else []
        rare: dict[int, Json] = {}
        for key, sparse in attributes.items():
            if sparse and key.startswith(METADATA_PREFIXES):
                name = _name_in(key)
                for row, value in sparse.items():
                    rare.setdefault(row, {})[name] = value
        return [*layers, Coded.of_sparse(rare, rows).merged()] if rare else layers


def _name_in(key: str) -> str:
    return next(key.removeprefix(prefix) for prefix in METADATA_PREFIXES if key.startswith(prefix))


def _united(layers: list[Coded], rows: int) -> Coded:
    if len(layers) < 2:
        return layers[0].distinct() if layers else Coded.empty(rows)
    return each_combination(lambda *parts: reduce(or_, filter(None, parts), {}), in_any(layers), *layers)


@cache
def _nothing(typed: Typed) -> pa.Array:
    return typed([])
