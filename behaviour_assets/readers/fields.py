"""Looks a field up in the attributes of many spans at once."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from behaviour_assets.readers.conventions import METADATA_PREFIXES, Convention
from behaviour_assets.readers.raw import Attributes, RawSpans, Sparse
from behaviour_assets.readers.values import Json, Values, mapping, texts

Typed = Callable[[Values], pa.Array]


class Fields:
    """The user's names come first, then the conventions; in each, a span's attribute beats its resource's."""

    def __init__(self, raw: RawSpans) -> None:
        self._raw = raw
        self.conventions = raw.conventions
        self.metadata = self._metadata(raw.attributes)
        """By row, all that the span has as metadata, content included."""
        if shared := self._metadata(raw.resources):
            for row, resource in enumerate(raw.resource_rows):
                if resource in shared:
                    self.metadata[row] = shared[resource] | self.metadata.get(row, {})
        self._metadata_keys = set().union(*self.metadata.values())

    @cached_property
    def kind(self) -> pa.Array:
        return self.column("kind", texts)

    def column(self, field: str, typed: Typed) -> pa.Array:
        found = pa.nulls(len(self._raw), _type_of(typed))
        for rule, attributes in self._sources(field):
            if not found.null_count:
                break
            rows, values = self._split(attributes, rule.key)
            of_spans = attributes is self._raw.attributes
            positions = np.full(len(self._raw) if of_spans else self._raw.resource_count, -1)
            positions[rows] = np.arange(len(rows))
            if not of_spans:
                positions = positions[self._resource_rows]
            wanted = (positions >= 0) & found.is_null().to_numpy(zero_copy_only=False)
            if rule.on:
                wanted &= pc.equal(self.kind, rule.on).fill_null(False).to_numpy(zero_copy_only=False)
            if wanted.any():
                column = _read(rule.read, values, typed).take(pa.array(positions, mask=~wanted))
                found = column if found.null_count == len(found) else pc.coalesce(found, column)
        return found

    def values(self, field: str) -> Sparse:
        """As they were given, for fields that are objects or content."""
        found: Sparse = {}
        for rule, attributes in reversed(list(self._sources(field))):
            sparse = self._sparse(attributes, rule.key)
            if attributes is not self._raw.attributes:
                sparse = {row: sparse[of] for row, of in enumerate(self._raw.resource_rows) if of in sparse}
            if rule.read:
                sparse = {row: rule.read(value) for row, value in sparse.items()}
            found = found | sparse if found else sparse
        return found

    def _sources(self, field: str) -> Iterator[tuple[Convention, Attributes]]:
        for rules in (self.conventions.own.get(field, ()), self.conventions.standard[field]):
            for attributes in (self._raw.attributes, self._raw.resources):
                for rule in rules:
                    if rule.key in attributes.packed or self._sparse(attributes, rule.key):
                        yield rule, attributes

    def _sparse(self, attributes: Attributes, key: str) -> Sparse:
        if key.startswith("metadata.") and attributes is self._raw.attributes:
            return self._of_metadata(key.removeprefix("metadata."))
        return attributes.unpacked(key)

    def _of_metadata(self, key: str) -> Sparse:
        if key not in self._metadata_keys:
            return {}
        return {row: values[key] for row, values in self.metadata.items() if values.get(key) is not None}

    def _split(self, attributes: Attributes, key: str) -> tuple[NDArray[np.int64], Values]:
        if key in attributes.packed:
            return attributes.packed[key]
        sparse = self._sparse(attributes, key)
        return np.fromiter(sparse, np.int64, len(sparse)), list(sparse.values())

    @cached_property
    def _resource_rows(self) -> NDArray[np.int64]:
        return np.array(self._raw.resource_rows, np.int64)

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
def _type_of(typed: Typed) -> pa.DataType:
    return typed([]).type


def _read(read: Callable[[Any], Any] | None, values: Values, typed: Typed) -> pa.Array:
    if read is None:
        return typed(values)
    try:
        encoded = pa.array(values, pa.string()).dictionary_encode()
    except (pa.ArrowException, TypeError):
        return typed([read(value) for value in values])
    return typed([read(value) for value in encoded.dictionary.to_pylist()]).take(encoded.indices)
