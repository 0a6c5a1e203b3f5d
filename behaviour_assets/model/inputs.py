"""The canonical tables that every reader gives, whatever the format. Empty text is always null."""

from behaviour_assets.model.tables import FLAG, INTEGER, NUMBER, TEXT, TIME, Column, Table
from behaviour_assets.model.times import END_OF_TIME

SPAN_KINDS = ("llm", "tool", "agent", "retriever", "other")
ERROR_CLASSES = ("timeout", "invalid_arguments", "environment", "unknown")
SCORE_KINDS = ("metric", "annotation")
SCORE_TARGETS = ("trace", "span", "thread", "test_run")

_PROJECT = Column("project", TEXT, "The project in the tracing platform")
_THREAD = Column("thread_id", TEXT, "The conversation", required=True)

SPANS = Table(
    "spans",
    "One row per delivery of a span, with no content. Repeats are merged when they are read.",
    (
        Column("trace_id", TEXT, "Lower-case hex where the id is hex or base64, else as given", required=True),
        Column("span_id", TEXT, "Spelled like the trace id", required=True),
        Column("parent_id", TEXT, "Empty for a root"),
        Column("start", TIME, "Nanoseconds since 1970", required=True, minimum=0, maximum=END_OF_TIME),
        Column("end", TIME, "Empty while the span is running", minimum=0, maximum=END_OF_TIME),
        Column("name", TEXT, "The span's name"),
        Column("kind", TEXT, "Empty where the record does not say, which counts as other", choices=SPAN_KINDS),
        _PROJECT,
        Column("release", TEXT, "The release of the agent"),
        Column("fallback_release", TEXT, "From `run --release`; used only if no span of the trace has a release"),
        Column("service", TEXT, "The service"),
        Column("environment", TEXT, "The deployment environment"),
        Column("agent", TEXT, "The agent's name"),
        Column("thread_id", TEXT, "The conversation"),
        Column("user_id", TEXT, "The end user"),
        Column("exit_status", TEXT, "As the agent reported it"),
        Column("experiment", FLAG, "True for a span of an experiment run"),
        Column("tool", TEXT, "The tool's name. A tool span with none goes by its span name"),
        Column("input_digest", INTEGER, "Digest of the first 1,000 characters of a tool's input; empty for no content"),
        Column("error", FLAG, "True where the span failed, control-flow exceptions included"),
        Column("error_type", TEXT, "The exception's class name, else the error code; never its text"),
        Column("error_class", TEXT, "Empty where no source tells, which counts as unknown", choices=ERROR_CLASSES),
        Column("model", TEXT, "The model that answered, else the one asked for"),
        Column("provider", TEXT, "The model's provider"),
        Column("input_tokens", INTEGER, "All input tokens, cached ones included", minimum=0),
        Column("output_tokens", INTEGER, "All output tokens", minimum=0),
        Column("cache_read_tokens", INTEGER, "The input tokens read from a cache", minimum=0),
        Column("cache_write_tokens", INTEGER, "The input tokens written to a cache", minimum=0),
        Column("cost", NUMBER, "Reported cost, USD", minimum=0),
        Column("input_cost", NUMBER, "Reported cost of the input, USD", minimum=0),
        Column("output_cost", NUMBER, "Reported cost of the output, USD", minimum=0),
        Column("tags", TEXT, "A JSON array of text"),
        Column("metadata", TEXT, "A JSON object of text values, each of 200 characters at most"),
    ),
    day_of="start",
)

SCORES = Table(
    "scores",
    "One row per delivery of a metric result or a human annotation. The latest row of an id holds.",
    (
        Column("score_id", TEXT, "The source's id. With none, target, name, kind and time identify the score"),
        _PROJECT,
        Column("name", TEXT, "The metric or the annotation's name", required=True),
        Column("kind", TEXT, "A metric result or human feedback", required=True, choices=SCORE_KINDS),
        Column("value", NUMBER, "Empty for a label with no number"),
        Column("passed", FLAG, "The source's pass flag, or its value where that is a boolean"),
        Column("time", TIME, "When it was last given", required=True, minimum=0, maximum=END_OF_TIME),
        Column("target", TEXT, "What was scored", required=True, choices=SCORE_TARGETS),
        Column("trace_id", TEXT, "For a trace or a span"),
        Column("span_id", TEXT, "For a span"),
        Column("thread_id", TEXT, "For a thread"),
        Column("test_run_id", TEXT, "For a test run"),
    ),
    day_of="time",
)

EXPECTED_TURNS = Table(
    "expected_turns",
    "One row per trace that the application says belongs to a thread.",
    (
        _PROJECT,
        _THREAD,
        Column("trace_id", TEXT, "The turn's trace", required=True),
        Column("time", TIME, "When the turn happened", minimum=0, maximum=END_OF_TIME),
    ),
)

SAMPLING_DECISIONS = Table(
    "sampling_decisions",
    "One row per decision to score a thread or not.",
    (_PROJECT, _THREAD, Column("selected", FLAG, "True if the thread is to be scored", required=True)),
)

RECEIPTS = Table(
    "receipts",
    "One row per answer of a destination about a thread's outcome.",
    (
        _PROJECT,
        _THREAD,
        Column("time", TIME, "When the destination answered", required=True, minimum=0, maximum=END_OF_TIME),
        Column("ok", FLAG, "True if the outcome exists", required=True),
    ),
)

INPUTS = {table.name: table for table in (SPANS, SCORES, EXPECTED_TURNS, SAMPLING_DECISIONS, RECEIPTS)}
