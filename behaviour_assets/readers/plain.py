"""The plain tables that users write themselves. A value that cannot be read refuses its row, and is never guessed."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis import arrays
from behaviour_assets.model.inputs import EXPECTED_TURNS, RECEIPTS, SAMPLING_DECISIONS, SCORE_KINDS, SPAN_KINDS
from behaviour_assets.model.tables import FLAG, TEXT, Table
from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.conventions import KIND_OF_WORD, Conventions
from behaviour_assets.readers.raw import RawSpans
from behaviour_assets.readers.records import Records, Refusal, plain_name
from behaviour_assets.readers.rows import Rows, checked
from behaviour_assets.readers.scores import canonical_scores, verdict
from behaviour_assets.readers.timestamps import times
from behaviour_assets.readers.values import (
    Values,
    amounts,
    as_list,
    counts,
    flags,
    ids,
    is_set,
    numbers,
    rows_of,
    texts,
    whole,
)

COUNT_COLUMNS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
AMOUNT_COLUMNS = ("cost", "input_cost", "output_cost")

_OTHER_SPAN_COLUMNS = (
    "project release service agent environment thread_id user_id exit_status tool input output model provider tags "
    "metadata"
)
_OTHER_IDS = ("thread_id", "user_id", "test_run_id")
Check = tuple[Callable[[Values], pa.Array], str]


def read_spans(rows: Records, conventions: Conventions) -> Iterator[RawSpans | Refusal]:
    checks: dict[str, Check] = {
        **dict.fromkeys(COUNT_COLUMNS, (counts, "a whole number, 0 or more")),
        **dict.fromkeys(AMOUNT_COLUMNS, (amounts, "a number, 0 or more")),
        "kind": (
            lambda kinds: _one_of(kinds, (*SPAN_KINDS, *KIND_OF_WORD, "chain")),
            f"one of {', '.join(SPAN_KINDS)}",
        ),
    }
    faults = _faults(rows, checks)
    backwards = pc.less(times(rows.column("end").spread()), times(rows.column("start").spread()))
    faults |= dict.fromkeys(rows_of(backwards), "end is before start")
    yield from (Refusal(rows.places[row], cause) for row, cause in faults.items())
    rows = _with_whole_ids(rows.without(faults))
    get = rows.column
    raw = RawSpans.of(rows, conventions, get("trace_id"), get("span_id"), _parents(rows))
    known = (*_OTHER_SPAN_COLUMNS.split(), *COUNT_COLUMNS, *AMOUNT_COLUMNS, "kind")
    raw.attributes.put_columns({f"@{name}": get(name) for name in known if rows.has(name)})
    for name in rows.names:
        if plain_name(name).startswith("metadata."):
            # A header whose letter case was changed no longer tells that of the key.
            key = (name if name.startswith("metadata") else name.lower()).partition(".")[2].strip()
            raw.attributes.put_columns({f"metadata.{key}": rows[name]})
        elif name != "metadata" and conventions.wants(name):
            raw.attributes.put_columns({name: rows[name]})
    raw.add_failures(get("error").test(is_set), get("error"))
    yield raw


def read_scores(rows: Records, _: Conventions) -> Iterator[Rows | Refusal]:
    checks: dict[str, Check] = {
        "value": (
            lambda values: pc.coalesce(numbers(values), numbers(list(map(verdict, as_list(values))))),
            "a number",
        ),
        "passed": (flags, "true or false"),
        "kind": (lambda kinds: _one_of(kinds, SCORE_KINDS), " or ".join(SCORE_KINDS)),
    }
    faults = _faults(rows, checks)
    empty = pc.and_(texts(rows.get("value")).is_null(), texts(rows.get("passed")).is_null())
    faults = dict.fromkeys(rows_of(empty), "value is missing") | faults
    yield from (Refusal(rows.places[row], cause) for row, cause in faults.items())
    rows = _with_whole_ids(rows.without(faults))
    names = ("project", "name", "value", "passed", "time", "trace_id", "span_id", "thread_id", "test_run_id")
    yield from canonical_scores(
        rows.places,
        score_id=rows.get("score_id", "id"),
        human=[str(kind).strip().lower() == "annotation" for kind in rows.get("kind")],
        **{name: rows.get(name) for name in names},
    )


def read_expected_turns(rows: Records, _: Conventions) -> Iterator[Rows | Refusal]:
    return _as_declared(EXPECTED_TURNS, rows)


def read_sampling_decisions(rows: Records, _: Conventions) -> Iterator[Rows | Refusal]:
    return _as_declared(SAMPLING_DECISIONS, rows)


def read_receipts(rows: Records, _: Conventions) -> Iterator[Rows | Refusal]:
    return _as_declared(RECEIPTS, rows)


def _as_declared(table: Table, rows: Records) -> Iterator[Rows | Refusal]:
    rows, columns = _with_whole_ids(rows), {}
    for column in table.columns:
        typed = ids if column.name == "trace_id" else {TEXT: texts, FLAG: flags}.get(column.type, times)
        columns[column.name] = typed(rows.get(column.name))
    faults = {"time is not a time": _unread(rows.get("time"), columns["time"])} if "time" in columns else {}
    return checked(table, columns, rows.places, faults)


def _with_whole_ids(rows: Records) -> Records:
    """So that thread 17 of one table is that of another, where a data frame has made 17.0 of it."""
    names = (name for name in rows.names if plain_name(name) in map(plain_name, _OTHER_IDS))
    return rows.with_columns({name: rows[name].map(whole) for name in names if not rows[name].is_text})


def _parents(rows: Records) -> Coded:
    """A data frame's CSV has `1.0` for the parent of span `2`. Where ids themselves have dots, it stays as it is."""
    parents = rows.column("parent_id", "parent_span_id")
    if not parents.is_text or not pc.any(pc.ends_with(parents.values, ".0")).as_py():
        return parents
    is_numbered = rows.column("span_id").test(lambda span: str(span).isdigit())
    return parents.only(is_numbered).map(lambda parent: re.sub(r"^(\d+)\.0$", r"\1", parent)).otherwise(parents)


def _one_of(values: Values, words: tuple[str, ...]) -> pa.Array:
    return pc.index_in(pc.utf8_lower(pc.utf8_trim_whitespace(texts(values))), pa.array(words))


def _unread(values: Values, column: pa.Array) -> pa.Array:
    return pc.and_(column.is_null(), texts(values).is_valid()) if column.null_count else column.is_null()


def _faults(rows: Records, checks: dict[str, Check]) -> dict[int, str]:
    faults: dict[int, str] = {}
    for name, (typed, wanted) in checks.items():
        if rows.has(name):
            column = rows.column(name)
            unread = column.only(arrays.flags(typed(column.spread()).is_null()))
            is_given = unread.test(lambda value: value == value)  # a data frame writes NaN for none
            faults |= dict.fromkeys(np.flatnonzero(is_given).tolist(), f"{name} is not {wanted}")
    return faults
