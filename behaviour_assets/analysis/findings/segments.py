"""The segments in which counters are tested, and the profiles that say which traces are alike."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import NONE, Flags, Integers, encode, encode_in_order, integers
from behaviour_assets.analysis.findings.groups import crossed, dense, dot, share
from behaviour_assets.model.cut import Term
from behaviour_assets.model.settings.findings import FindingOptions

FIELDS = ("agent", "environment", "service", "project")
COLUMNS = (*FIELDS, "models", "tags", "metadata")
LEAST_SEGMENT = 5
"""Traces on each side."""

_MOST_VALUES = 30
_MOST_PROFILES = 1000
_MOST_PROFILES_FOR_EVEN_TAGS = 32
"""A tag that is as common at all times cannot mislead, so it is not worth many more profiles."""
_MOST_CELLS_FOR_TAGS = 15_000
"""Tags that occur in any combination double the work each. The most uneven come first, and one always fits."""
_UNEVEN_Z = 2.5
_TRACES_PER_PROFILE = 10
_LEAST_INFORMATION = 0.05
"""A field that leaves less than this share of the comparison is another name for the release, not traffic."""


class Segment(NamedTuple):
    term: Term | None
    """None for all traces."""
    traces: Flags
    is_traffic: bool = False
    """True if the profiles tell its traces from the others."""

    @property
    def cut(self) -> str | None:
        return None if self.term is None else str(self.term)


def information(groups: Integers, in_release: Flags) -> float:
    """How much a comparison inside groups can tell: the inverse of the variance of its difference."""
    total, released = np.bincount(groups), np.bincount(groups, in_release)
    return float(share(released * (total - released), total).sum())


def divide(
    rows: pa.Table, in_release: Flags, period: Integers, options: FindingOptions
) -> tuple[Integers, list[Segment]]:
    """Each trace's profile, and the segments, of which the first is all traces.

    The model is a segment but no part of a profile: which model runs is the release's own doing.
    `period` tells the hours of each side apart.
    """
    profile = np.zeros(len(rows), np.int64)
    segments = [Segment(None, np.ones(len(rows), bool), is_traffic=True)]
    needed = _LEAST_INFORMATION * information(profile, in_release)

    def refine(codes: Integers | Flags, most: int, most_cells: float = np.inf) -> bool:
        nonlocal profile
        finer = crossed(profile, codes)
        usable = bool(finer.max() < most) and information(finer, in_release) >= needed
        usable = usable and (len(rows) <= most_cells or bool(crossed(finer, period).max() < most_cells))
        profile = finer if usable else profile
        return usable

    # Tags and metadata may cut the traffic into crumbs, in which little could be compared.
    few = min(_MOST_PROFILES, len(rows) // _TRACES_PER_PROFILE)
    for key, field, values in _single_valued(rows, options):
        codes, names = encode_in_order(values)
        if codes.min() < codes.max():
            is_traffic = refine(dense(codes + 1), few if field else _MOST_PROFILES)
            for code in _commonest(np.bincount(codes + 1)[1:]):
                segments.append(Segment(Term(key, (names[code].as_py(),), field=field), codes == code, is_traffic))
    tags = [(_unevenness(tagged, in_release, period), tag, tagged) for tag, tagged in _tags(rows["tags"], options)]
    most_cells = max(_MOST_CELLS_FOR_TAGS, 2 * (int(crossed(profile, period).max()) + 2)) if tags else 0
    for unevenness, tag, tagged in sorted(tags, key=lambda entry: -entry[0]):
        most = few if unevenness >= _UNEVEN_Z else min(few, _MOST_PROFILES_FOR_EVEN_TAGS)
        is_traffic = _on_both_sides(tagged, in_release) and refine(tagged, most, most_cells)
        segments.append(Segment(Term("tag", (tag,)), tagged, is_traffic))
    owners = np.repeat(np.arange(len(rows)), integers(pc.list_value_length(rows["models"]), 0))
    for model, called in _holders(pc.list_flatten(rows["models"]), owners, len(rows)):
        segments.append(Segment(Term("model", (model,)), called))
    distinct: dict[bytes, Segment] = {}
    for segment in segments:
        distinct.setdefault(np.packbits(segment.traces).tobytes(), segment)
    return profile, list(distinct.values())


def _single_valued(rows: pa.Table, options: FindingOptions) -> Iterator[tuple[str, str | None, pa.Array]]:
    yield from ((key, None, rows[key]) for key in FIELDS if rows[key].null_count < len(rows))
    if options.metadata:
        codes, documents = _documents(rows["metadata"])
        for field in options.metadata:
            values = pa.array([*(document.get(field) for document in documents), None], pa.string())
            yield "metadata", field, values.take(np.where(codes == NONE, len(documents), codes))


def _tags(column: pa.ChunkedArray, options: FindingOptions) -> Iterator[tuple[str, Flags]]:
    if column.null_count == len(column):
        return
    codes, documents = _documents(column)
    lists = pa.array(documents, pa.list_(pa.string())).take(pa.array(codes, mask=codes == NONE))
    found = _holders(pc.list_flatten(lists), integers(pc.list_parent_indices(lists), 0), len(column))
    yield from ((tag, tagged) for tag, tagged in found if tag not in options.ignored_tags)


def _documents(column: pa.ChunkedArray) -> tuple[Integers, list[dict[str, str]]]:
    codes, texts = encode(column)
    return codes, json.loads(f"[{','.join(texts.to_pylist())}]")


def _holders(values: pa.Array, owners: Integers, traces: int) -> Iterator[tuple[str, Flags]]:
    """The commonest values of a list column, each with the traces that hold it."""
    codes, names = encode_in_order(values)
    for code in _commonest(np.bincount(codes)):
        held = np.zeros(traces, bool)
        held[owners[codes == code]] = True
        yield names[code].as_py(), held


def _commonest(counts: Integers) -> list[int]:
    order = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    return [int(code) for code in order if counts[code] >= 2 * LEAST_SEGMENT]


def _unevenness(tagged: Flags, *groupings: Integers | Flags) -> float:
    """Roughly as a normal deviate, how much a tag's share differs between groups (Fisher's form of a chi-square)."""
    deviates, mean = [], tagged.mean()
    for groups in groupings:
        sizes = np.bincount(groups)
        excess = np.bincount(groups, tagged) - mean * sizes
        chi_square = share(dot(excess, share(excess, sizes)), mean * (1 - mean))
        deviates.append(np.sqrt(2 * chi_square) - np.sqrt(max(0, 2 * int(np.count_nonzero(sizes)) - 3)))
    return float(max(deviates))


def _on_both_sides(tagged: Flags, in_release: Flags) -> bool:
    """A tag that one side all but lacks, or all but always has, marks the change itself, as a feature flag does."""
    if in_release.all():
        return True
    shares = np.array([tagged[in_release].mean(), tagged[~in_release].mean()])
    return all(pair.min() >= _LEAST_INFORMATION * pair.max() for pair in (shares, 1 - shares))
