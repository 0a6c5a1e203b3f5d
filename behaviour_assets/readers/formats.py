"""Tells a record's format from the names of its fields. To read a new format, add its module and a row here."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from behaviour_assets.readers import console, langfuse, langsmith, mlflow, opik, otlp_variants, phoenix, plain
from behaviour_assets.readers.intake import Reader
from behaviour_assets.readers.records import plain_name


class Format(NamedTuple):
    name: str
    reader: Reader
    fields: str
    """What a record must have, in any letter case. `a|b` is either, and `!a` is what it must not have."""


# A table of one's own may have a row's `id` too, and read as a platform's it would lose its kinds and errors.
_SPAN = "id trace_id start_time !span_id !parent_id"
_OBSERVATION = (
    f"{_SPAN} "
    "level|parent_observation_id|usage_details|cost_details|status_message|provided_model_name|total_cost|latency|"
    "session_id|user_id|release|version|model_parameters"
)
# No platform's record has all the columns of one of these, whatever further columns a table shares with it.
_SURELY_PLAIN = (
    Format("spans", plain.read_spans, "trace_id span_id start end"),
    Format("scores", plain.read_scores, "name value time trace_id|thread_id|test_run_id"),
    Format("destination receipts", plain.read_receipts, "thread_id time ok"),
    Format("sampling decisions", plain.read_sampling_decisions, "thread_id selected"),
)
_EXPECTED_TURNS = Format(
    "expected turns", plain.read_expected_turns, "thread_id trace_id !span_id !value !start !start_time !score"
)
_PLAIN = (*_SURELY_PLAIN, _EXPECTED_TURNS)
# The first that fits is taken.
FORMATS = (
    Format("OTLP", otlp_variants.read_requests, "resource_spans|batches"),
    Format("OTLP spans", otlp_variants.read_spans, "trace_id span_id start_time_unix_nano"),
    *_SURELY_PLAIN,
    Format("OTLP logs", otlp_variants.read_logs, "resource_logs"),
    Format("console logs", otlp_variants.read_log_records, "body severity_number severity_text attributes"),
    Format("MLflow traces", mlflow.read_traces, "info data"),
    Format("MLflow search results", mlflow.read_search_results, "trace request_time"),
    Format("Langfuse downloads", langfuse.read_downloads, "trace observations"),
    Format("Opik exports", opik.read_exports, "trace spans"),
    Format("Opik CSV", opik.read_export_rows, "trace_id trace_start_time"),
    Format("Phoenix spans", phoenix.read_spans, "context|context.span_id start_time span_kind|status_code"),
    Format("console spans", console.read_spans, "context start_time"),
    Format("Phoenix annotations", phoenix.read_annotations, "annotator_kind name|annotation_name"),
    Format("LangSmith runs", langsmith.read_runs, "id run_type|dotted_order app_path"),
    Format("LangSmith bulk exports", langsmith.read_runs_with_averages, "id run_type|dotted_order"),
    Format("LangSmith feedback", langsmith.read_feedback, "key score|value run_id|feedback_source"),
    Format(
        "Langfuse scores",
        langfuse.read_scores,
        "name value|string_value timestamp id|source|data_type !time !thread_id",
    ),
    Format(
        "Langfuse observations", langfuse.read_observations, f"{_OBSERVATION} release|trace_name|user_id|session_id"
    ),
    Format("bare Langfuse observations", langfuse.read_bare_observations, _OBSERVATION),
    Format("Opik spans", opik.read_spans, _SPAN),
    Format(
        "Opik threads",
        opik.read_threads,
        "id thread_model_id|number_of_messages|first_message|status !trace_id !name !input",
    ),
    Format("Opik traces", opik.read_traces, "id start_time !trace_id"),
    Format(
        "Langfuse traces", langfuse.read_traces, "id timestamp observations|release|session_id|user_id|tags !trace_id"
    ),
    _EXPECTED_TURNS,
)
_SIGNS_OF_DATA = frozenset({"traceid", "spanid", "threadid", "testrunid", "spans", "runtype"})


@lru_cache(maxsize=1024)
def reader_of(names: tuple[str, ...]) -> Reader | None:
    present = set(map(plain_name, names))
    return next((format_.reader for format_ in FORMATS if not _lacking(format_, present, present)), None)


def common_reader(every: set[str], some: set[str]) -> Reader | None:
    """That of all records that have the fields in `every` and any of those in `some`, if they have the same one."""
    least, most = set(map(plain_name, every)), set(map(plain_name, some))
    first = next((format_ for format_ in FORMATS if not _lacking(format_, most, least)), None)
    return first.reader if first and not _lacking(first, least, most) else None


def required_fields(reader: Reader | None) -> set[str]:
    fields = (field for format_ in FORMATS if format_.reader is reader for field in format_.fields.split())
    return {plain_name(field) for field in fields if "|" not in field and "!" not in field}


def looks_like_data(names: Iterable[str]) -> bool:
    return not _SIGNS_OF_DATA.isdisjoint(map(plain_name, names))


def why_unknown(names: Iterable[str]) -> str:
    if not looks_like_data(names):
        return "the fields are not those of any known format"
    present = set(map(plain_name, names))
    lacks = {format_: _lacking(format_, present, present) for format_ in _PLAIN}
    near = [format_ for format_ in _PLAIN if not any(field.startswith("!") for field in lacks[format_])]
    found = {format_: len(format_.fields.split("!")[0].split()) - len(lacks[format_]) for format_ in near}
    nearest = max(near, key=lambda format_: (found[format_], found[format_] > 1 and len(lacks[format_]) == 1))
    lacking = ", ".join(lacks[nearest]).replace("|", " or ")
    return f"the fields are not those of any known format; a plain table of {nearest.name} also needs {lacking}"


def _lacking(format_: Format, present: set[str], suspected: set[str]) -> list[str]:
    """The fields that it must have and are not `present`, and those that it must not have and are `suspected`."""
    return [
        field
        for field in format_.fields.split()
        if (
            plain_name(field[1:]) in suspected
            if field.startswith("!")
            else present.isdisjoint(map(plain_name, field.split("|")))
        )
    ]
