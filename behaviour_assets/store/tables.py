"""The tables that only the store and the intake know: inputs as they are kept, and two records."""

from dataclasses import replace

from behaviour_assets.model.inputs import INPUTS, SPANS
from behaviour_assets.model.results import SETTLED_TRACES, count
from behaviour_assets.model.tables import INTEGER, TEXT, TEXTS, TIME, Column, Table, columns_of

_BATCH = Column("batch", INTEGER, "Rises with each batch that is taken in", required=True)
_ARRIVAL = (
    _BATCH,
    Column("reading", INTEGER, "Rises when `run --reread` supersedes the rows from before", required=True),
    Column("taken_at", TIME, "When the row was taken in", required=True),
)
_TRACE_KEY = columns_of(SETTLED_TRACES, ["trace_key"])

STORED_INPUTS = {
    name: replace(table, columns=(*table.columns, *_ARRIVAL, *(_TRACE_KEY if table is SPANS else ())))
    for name, table in INPUTS.items()
}
STORED_SPANS = STORED_INPUTS[SPANS.name]

TRACE_PLACES = Table(
    "trace_places",
    "One row per trace, batch and day: where a trace's spans lie, so that a late span finds the rest.",
    (*_TRACE_KEY, _BATCH, count("span_day", "Days since 1970"), count("spans", "How many lie there", minimum=1)),
)

SOURCE_FILES = Table(
    "source_files",
    "One row per file that was taken in.",
    (
        Column("url", TEXT, "Its absolute path or URL", required=True),
        count("size", "Its size then"),
        Column("modified", TIME, "Its time of change then; empty if reading failed, so that it is tried again"),
        count("offset", "The bytes that were read to the end of a record"),
        Column("digest", TEXT, "Tells a file that grew from one that was replaced"),
        Column("label", TEXT, "What `run --release` said when it was last read"),
        Column("settings", TEXT, "Digest of the settings that it was read with", required=True),
        Column("rejects", TEXTS, "What could not be read, with line and cause"),
        Column("note", TEXT, "Why it was passed over, or what of it waits"),
    ),
    unique=("url",),
)
