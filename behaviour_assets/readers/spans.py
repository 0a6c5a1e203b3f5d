"""Turns raw spans of any format into the canonical table."""

from collections.abc import Collection, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis import arrays
from behaviour_assets.model.inputs import SPANS
from behaviour_assets.model.tables import INTEGER, LABEL, TEXT
from behaviour_assets.readers import failures, labels, tool_calls
from behaviour_assets.readers.coded import Coded, each_combination
from behaviour_assets.readers.fields import Fields
from behaviour_assets.readers.raw import RawSpans
from behaviour_assets.readers.records import Refusal
from behaviour_assets.readers.rows import Rows, checked
from behaviour_assets.readers.usage import usage_columns
from behaviour_assets.readers.values import Values, each_distinct, flags, ids, text, texts, where

_OWN_LABELS = ("kind", "model", "provider", "tool", "error_type", "error_class")
_NO_IDS = pa.array(["0" * 16, "0" * 32])
_TOOL_NAME_PREFIX = r"^(execute_tool |running tool: )"
_ERROR_SOURCES = ("error_code", "exception_type", "http_status", "error_text")


def canonical_spans(raw: RawSpans) -> Iterator[Rows | Refusal]:
    fields = Fields(raw)
    inputs, outputs = fields.given("input"), fields.given("output")
    tags = fields.given("tags").merged().map(labels.tag_list)
    if key := raw.conventions.settings.release_key:
        raw.attributes.coded["@release_tag"] = tags.map(partial(labels.tagged_value, key))
    columns = {
        "trace_id": ids(raw.trace_ids),
        "span_id": pa.repeat("", len(raw)) if raw.of_traces else ids(raw.span_ids),
        "start": raw.read_times(raw.starts),
        **{name: fields.labels(name) for name in ("project", "release", "service", "environment", "exit_status")},
        **{name: fields.column(name, texts) for name in ("agent", "thread_id", "user_id")},
        **dict.fromkeys(_OWN_LABELS, pa.nulls(len(raw), LABEL)),
        "experiment": fields.column("experiment", flags),
        "tags": labels.tags_column(tags),
        "metadata": labels.metadata_column(fields.metadata, inputs, outputs),
    }
    if not raw.of_traces:
        columns |= _own_columns(raw, fields, columns["agent"]) | usage_columns(fields, len(raw))
        columns |= _tool_columns(fields, columns["name"], inputs)
    end = raw.read_times(raw.ends)
    # Clocks get stepped back while a span runs. It then has no length, and still counts.
    columns |= {"end": pc.max_element_wise(end, columns["start"], skip_nulls=False), **_error_columns(fields, outputs)}
    faults = {cause: _rows_with(cause, raw) for cause in set(raw.faults.values())}
    faults["the end is not a time"] = _unread(raw.ends, end)
    yield from checked(SPANS, columns, raw.places, faults)


def _rows_with(cause: str, raw: RawSpans) -> pa.Array:
    return pa.array([raw.faults.get(row) == cause for row in range(len(raw))])


def _unread(given: Values, column: pa.Array) -> pa.Array:
    if not column.null_count:
        return column.is_null()
    unread = Coded.of(given).only(arrays.flags(column.is_null()))
    return pa.array(unread.test(lambda value: value and value != "0" and not str(value).startswith("1970")))


def _own_columns(raw: RawSpans, fields: Fields, agent: pa.Array) -> dict[str, pa.Array]:
    parents, names = ids(raw.parent_ids), texts(raw.names)
    unnamed = pc.and_(fields.is_kind("agent"), agent.is_null())
    if unnamed.true_count:
        agent = pc.coalesce(agent, each_distinct(_agent_in_name, where(unnamed, names), TEXT))
    return {
        "parent_id": where(pc.invert(pc.is_in(parents, _NO_IDS)), parents),
        "name": names,
        "kind": fields.kind.labels(),
        "agent": agent,
        "model": fields.labels("model"),
        "provider": fields.labels("provider"),
    }


def _agent_in_name(name: str) -> str | None:
    return None if name == "invoke_agent" or name.startswith("ai.") else name.removeprefix("invoke_agent ") or None


def _tool_columns(fields: Fields, names: pa.Array, inputs: Coded) -> dict[str, pa.Array]:
    is_tool = fields.is_kind("tool")
    tools = fields.coded("tool", texts)
    if (unnamed := is_tool & ~tools.present).any():
        spelled = pc.replace_substring_regex(where(unnamed, names), _TOOL_NAME_PREFIX, "").cast(TEXT)
        tools = tools.otherwise(Coded.of(spelled))
    # A record that does not say its kind may be the other half of a tool span.
    calls = (is_tool | fields.is_kind(None)) & inputs.present
    called = tools.otherwise(Coded.of(names)) if (calls & ~tools.present).any() else tools
    digest = partial(tool_calls.digest, redacted=frozenset(fields.conventions.settings.redacted))
    return {
        "tool": tools.labels(),
        "input_digest": each_combination(digest, calls, inputs.only(calls).merged(), called.distinct()).array(INTEGER),
    }


def _error_columns(fields: Fields, outputs: Coded) -> dict[str, pa.Array]:
    failed = fields.column("error", flags)
    if len(outputs.values):
        is_half = fields.is_kind(None) & (fields.coded("is_update", flags).codes != arrays.NONE)
        outputs = outputs.only(outputs.only(fields.is_kind("tool") | is_half).test(tool_calls.reports_failure))
        failed = pc.if_else(outputs.codes != arrays.NONE, True, failed)
    describe = partial(_describe_error, fields.conventions.settings.redacted)
    rows = arrays.flags(failed)
    sources = (source.only(rows).distinct() for source in (*map(fields.given, _ERROR_SOURCES), outputs))
    errors = each_combination(describe, rows, *sources)
    types, classes = (errors.map(itemgetter(part)).labels() for part in range(2))
    return {"error": failed, "error_type": types, "error_class": classes}


def _describe_error(
    redacted: Collection[str], code: Any, exception: Any, status: Any, message: Any, result: Any
) -> tuple[str | None, str | None]:
    message = text(message)
    message = failures.excerpt(message) if message and message not in redacted else None
    error_type, error_class = failures.describe(text(code), text(exception), text(status), message)
    if error_class is None and result is not None:
        error_class = failures.describe(None, None, None, failures.excerpt(str(result)))[1]
    return error_type, error_class
