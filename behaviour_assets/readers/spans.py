"""Turns raw spans of any format into the canonical table."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.model.inputs import SPANS
from behaviour_assets.model.tables import FLAG, INTEGER, TEXT
from behaviour_assets.readers import failures, labels, tool_calls
from behaviour_assets.readers.fields import Fields
from behaviour_assets.readers.raw import RawSpans, Sparse
from behaviour_assets.readers.records import Refusal
from behaviour_assets.readers.rows import Rows, checked
from behaviour_assets.readers.usage import usage_columns
from behaviour_assets.readers.values import Values, as_list, each_distinct, flags, ids, rows_of, text, texts, where

_TRACE_FIELDS = ("project", "release", "service", "environment", "agent", "thread_id", "user_id", "exit_status")
_NO_IDS = pa.array(["0" * 16, "0" * 32])
_TOOL_NAME_PREFIX = r"^(execute_tool |running tool: )"
_ERROR_SOURCES = ("error_code", "exception_type", "http_status", "error_text")


def canonical_spans(raw: RawSpans) -> Iterator[Rows | Refusal]:
    fields = Fields(raw)
    inputs, outputs = fields.values("input"), fields.values("output")
    tags = labels.tag_lists(fields.values("tags"))
    if key := raw.conventions.settings.release_key:
        raw.attributes["@release_tag"] = labels.tagged_values(tags, key)
    columns = {
        "trace_id": ids(raw.trace_ids),
        "span_id": pa.repeat("", len(raw)) if raw.of_traces else ids(raw.span_ids),
        "start": raw.read_times(raw.starts),
        **{name: fields.column(name, texts) for name in _TRACE_FIELDS},
        "experiment": fields.column("experiment", flags),
        "tags": labels.json_column(tags, len(raw)),
        "metadata": labels.json_column(labels.kept_metadata(fields.metadata, inputs, outputs), len(raw)),
    }
    if not raw.of_traces:
        columns |= _own_columns(raw, fields, columns["agent"]) | usage_columns(fields, len(raw))
        columns |= _tool_columns(fields, columns["name"], inputs)
    end = raw.read_times(raw.ends)
    # Clocks get stepped back while a span runs. It then has no length, and still counts.
    columns |= {"end": pc.max_element_wise(end, columns["start"], skip_nulls=False), **_error_columns(fields, outputs)}
    faults = {"the end is not a time": _unread(raw.ends, end)}
    yield from checked(SPANS, columns, raw.places, faults)


def _unread(given: Values, column: pa.Array) -> pa.Array:
    if not column.null_count:
        return column.is_null()
    is_given = pa.array(
        [bool(value) and value != "0" and not str(value).startswith("1970") for value in as_list(given)], FLAG
    )
    return pc.and_(is_given, column.is_null())


def _own_columns(raw: RawSpans, fields: Fields, agent: pa.Array) -> dict[str, pa.Array]:
    parents, names = ids(raw.parent_ids), texts(raw.names)
    unnamed = pc.and_(pc.equal(fields.kind, "agent"), agent.is_null())
    if unnamed.true_count:
        agent = pc.coalesce(agent, each_distinct(_agent_in_name, where(unnamed, names), TEXT))
    return {
        "parent_id": where(pc.invert(pc.is_in(parents, _NO_IDS)), parents),
        "name": names,
        "kind": fields.kind,
        "agent": agent,
        "model": fields.column("model", texts),
        "provider": fields.column("provider", texts),
    }


def _agent_in_name(name: str) -> str | None:
    return None if name == "invoke_agent" or name.startswith("ai.") else name.removeprefix("invoke_agent ") or None


def _tool_columns(fields: Fields, names: pa.Array, inputs: Sparse) -> dict[str, pa.Array]:
    is_tool = pc.equal(fields.kind, "tool")
    tool = fields.column("tool", texts)
    if pc.and_(is_tool, tool.is_null()).true_count:
        tool = pc.coalesce(tool, pc.replace_substring_regex(where(is_tool, names), _TOOL_NAME_PREFIX, "").cast(TEXT))
        tool = where(pc.not_equal(tool, ""), tool)
    digests: list[int | None] = [None] * len(names)
    if inputs:
        redacted = frozenset(fields.conventions.settings.redacted)
        known: dict[str, int | None] = {}
        called = pc.coalesce(tool, names)
        # A record that does not say its kind may be the other half of a tool span.
        for row in rows_of(is_tool.fill_null(True)):
            given = inputs.get(row)
            if type(given) is str and given in known:
                digests[row] = known[given]
            elif given is not None:
                digests[row] = tool_calls.digest(given, partial(_text_at, called, row), redacted)
                if type(given) is str and "ame" not in given:  # no tool's name in it, so the same for every tool
                    known[given] = digests[row]
    return {"tool": tool, "input_digest": pa.array(digests, INTEGER)}


def _text_at(column: pa.Array, row: int) -> Any:
    return column[row].as_py()


def _error_columns(fields: Fields, outputs: Sparse) -> dict[str, pa.Array]:
    failed = fields.column("error", flags)
    results = {}
    if outputs:
        is_tool = pc.equal(fields.kind, "tool").fill_null(False)
        is_half = pc.and_(fields.kind.is_null(), fields.column("is_update", flags).is_valid())
        candidates = rows_of(pc.or_(is_tool, is_half))
        results = {row: outputs[row] for row in candidates if tool_calls.reports_failure(outputs.get(row))}
    if results:
        failed = pc.if_else(pa.array([row in results for row in range(len(failed))]), True, failed)
    redacted = fields.conventions.settings.redacted
    codes, exceptions, statuses, messages = (fields.values(name) for name in _ERROR_SOURCES)
    types: list[str | None] = [None] * len(failed)
    classes = types.copy()
    for row in rows_of(failed):
        message = text(messages.get(row))
        message = failures.excerpt(message) if message and message not in redacted else None
        sources = text(codes.get(row)), text(exceptions.get(row)), text(statuses.get(row))
        types[row], classes[row] = failures.describe(*sources, message)
        if classes[row] is None and row in results:
            classes[row] = failures.describe(None, None, None, failures.excerpt(str(results[row])))[1]
    return {"error": failed, "error_type": pa.array(types, TEXT), "error_class": pa.array(classes, TEXT)}
