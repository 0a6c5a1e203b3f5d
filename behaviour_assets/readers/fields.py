"""Looks a field up in the attributes of many spans at once."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from behaviour_assets.analysis.arrays import NONE, Flags, flags
from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.conventions import METADATA_PREFIXES, Convention
from behaviour_assets.readers.raw import Attributes, RawSpans
from behaviour_assets.readers.values import Json, Values, as_list, mapping, texts

Typed = Callable[[Values], pa.Array]


class Fields:
    """The user's names come first, then the conventions; in each, a span's attribute beats its resource's."""

    def __init__(self, raw: RawSpans) -> None:
        self._raw = raw
        self.conventions = raw.conventions
        self._resource_rows = np.repeat(np.arange(len(raw.resource_spans)), raw.resource_spans)
        self.metadata = self._metadata(raw.attributes)
        """By row, all that the span has as metadata, content included."""
        if shared := self._metadata(raw.resources):
            for row, resource in enumerate(self._resource_rows.tolist()):
                if resource in shared:
                    self.metadata[row] = shared[resource] | self.metadata.get(row, {})
        self._metadata_keys = set().union(*self.metadata.values())

    @cached_property
    def kind(self) -> Coded:
        return self.coded("kind", texts)

    def is_kind(self, kind: str | None) -> Flags:
        """None stands for a record that does not say its kind."""
        codes, kinds = self.kind
        return np.array([*(name == kind for name in as_list(kinds)), kind is None])[codes]

    def column(self, field: str, typed: Typed) -> pa.Array:
        return self.coded(field, typed).array(_nothing(typed).type)

    def coded(self, field: str, typed: Typed) -> Coded:
        """A value that cannot be read as the type passes on to the next source."""
        codes, found = np.full(len(self._raw), NONE), _nothing(typed)
        for rule, source in self._sources(field):
            if (wanted := (codes == NONE) & (source.codes != NONE)).any():
                values = _read(rule.read, source.values, typed)
                if values.null_count:
                    wanted &= flags(values.is_valid())[source.codes]
                codes, found = np.where(wanted, source.codes + len(found), codes), pa.concat_arrays([found, values])
        return Coded(codes, found)

    def given(self, field: str) -> Coded:
        """A list of values as they were given, for fields that are objects or content."""
        codes, found = np.full(len(self._raw), NONE), list[Any]()
        for rule, source in self._sources(field):
            codes = np.where((codes == NONE) & (source.codes != NONE), source.codes + len(found), codes)
            found += source.map(rule.read).values if rule.read else as_list(source.values)
        return Coded(codes, found)

    def _sources(self, field: str) -> Iterator[tuple[Convention, Coded]]:
        for rules in (self.conventions.own.get(field, ()), self.conventions.standard[field]):
            for find in (self._of_spans, self._of_resources):
                for rule in rules:
                    if source := find(rule.key):
                        yield rule, source.only(self.is_kind(rule.on)) if rule.on else source

    def _of_spans(self, key: str) -> Coded | None:
        if not key.startswith("metadata."):
            return self._raw.attributes.column(key, len(self._raw))
        if (name := key.removeprefix("metadata.")) not in self._metadata_keys:
            return None
        given = {row: values[name] for row, values in self.metadata.items() if values.get(name) is not None}
        return Coded.of_sparse(given, len(self._raw))

    def _of_resources(self, key: str) -> Coded | None:
        column = self._raw.resources.column(key, len(self._raw.resource_spans))
        return column and Coded(column.codes[self._resource_rows], column.values)

    def _metadata(self, attributes: Attributes) -> dict[int, Json]:
        found: dict[int, Json] = {}
        for rule in reversed(self.conventions.standard["metadata"]):
            given = {row: v if type(v) is dict else mapping(v) for row, v in attributes.unpacked(rule.key).items()}
            found |= given | {row: found[row] | given[row] for row in found.keys() & given.keys()}
        for key, sparse in attributes.items():
            if sparse and key.startswith(METADATA_PREFIXES):
                name = next(key.removeprefix(prefix) for prefix in METADATA_PREFIXES if key.startswith(prefix))
                for row, value in sparse.items():
                    found[row] = found.get(row, {}) | {name: value}
        return found


@cache
def _nothing(typed: Typed) -> pa.Array:
    return typed([])


def _read(read: Callable[[Any], Any] | None, values: Values, typed: Typed) -> pa.Array:
    if read is None:
        return typed(values)
    try:
        encoded = pa.array(values, pa.string()).dictionary_encode()
    except (pa.ArrowException, TypeError):
        return typed([read(value) for value in values])
    return typed([read(value) for value in encoded.dictionary.to_pylist()]).take(encoded.indices)
