"""The table of findings."""

from typing import Literal, get_args

from behaviour_assets.model.counters import COUNTERS
from behaviour_assets.model.results import BAND_VERDICTS, DAY_START, RELEASE, STREAM, count
from behaviour_assets.model.tables import FLAG, NUMBER, TEXT, TEXTS, TIME, Column, Table, columns_of

NoteKind = Literal["step", "few_hours", "new_tool", "vanished_tool", "instrumentation", "model", "traffic"]

_STATUSES = ("no_baseline", "below_minimum", "unchanged", "changed")
_KINDS = ("finding", "mix_only", *get_args(NoteKind))

FINDINGS = Table(
    "findings",
    "One row per release, day and finding, breach that is only mix, or note, as of the end of that day.",
    (
        STREAM,
        RELEASE,
        DAY_START,
        count("place", "The row's place in its partition, the weightiest first"),
        *columns_of(BAND_VERDICTS, ["reference"]),
        Column("status", TEXT, "Whether anything was found, or why nothing could be", required=True, choices=_STATUSES),
        Column("kind", TEXT, "Empty in the one row of a partition with nothing to report", choices=_KINDS),
        Column("text", TEXT, "The story that a finding belongs to, or the note"),
        Column("counter", TEXT, "The counter that moved", choices=tuple(COUNTERS)),
        *columns_of(BAND_VERDICTS, ["key"]),
        Column("segment", TEXT, "A cut; empty for all traces"),
        Column("mean", NUMBER, "In the release's traces of the segment", minimum=0),
        Column("reference_mean", NUMBER, "In the reference's", minimum=0),
        Column("mix_part", NUMBER, "The part of the change that different traffic gives"),
        Column("behaviour_part", NUMBER, "The part that remains between like traces"),
        Column("p_value", NUMBER, "Two-sided, for this counter and segment alone", minimum=0, maximum=1),
        Column("supporting", FLAG, "True if it is reported only for moving with a stronger finding"),
        Column("examples", TEXTS, "Trace ids that show it"),
        Column("time", TIME, "When a step began"),
    ),
    day_of="day_start",
    unique=("stream", "release", "day_start", "place"),
    rules=(("a finding has its evidence", "(kind == 'finding') == (p_value >= 0)"),),
)
