"""The tables that the stages write, from traces to detections."""

from behaviour_assets.model.counters import COUNTERS, EXITS, FIXED_RULES, SENSITIVITIES
from behaviour_assets.model.inputs import ERROR_CLASSES, SPANS
from behaviour_assets.model.tables import FLAG, INTEGER, INTEGERS, NUMBER, TEXT, TEXTS, TIME, Column, Table, columns_of

RELEASE_STATUSES = ("no_baseline", "below_minimum", "inside", "outside")
NO_FIGURE_STATUSES = ("needs_content", "no_values", "below_minimum")

STREAM = Column("stream", TEXT, "The line of releases; empty text where the project has one line", required=True)
DAY_START = Column("day_start", TIME, "Midnight UTC of the partition's day", required=True, minimum=0)
RELEASE = Column("release", TEXT, "The release", required=True)
_KEY = Column("key", TEXT, "The tool, error class or exit of a keyed counter")
_MATCHED = Column("counter", TEXT, "The counter or fixed rule", required=True, choices=(*COUNTERS, *FIXED_RULES))


def count(name: str, description: str, *, required: bool = True, minimum: int = 0) -> Column:
    return Column(name, INTEGER, description, required=required, minimum=minimum)


SETTLED_TRACES = Table(
    "settled_traces",
    "One row per trace, with the time from which it counts as settled.",
    (
        *columns_of(SPANS, ["trace_id"]),
        Column("trace_key", INTEGER, "Digest of the trace id", required=True),
        STREAM,
        *columns_of(SPANS, ["release", "project", "service", "environment", "agent", "thread_id", "user_id"]),
        Column("start", TIME, "The earliest span start", required=True, minimum=0),
        Column("end", TIME, "The latest span end", required=True, minimum=0),
        Column("settles_at", TIME, "The trace is in no sample before this time", required=True, minimum=0),
        Column("experiment", FLAG, "True for an experiment run, which is in no sample", required=True),
        Column("included", FLAG, "False where the `include` setting keeps the trace out of everything", required=True),
        Column("has_error", FLAG, COUNTERS["has_error"].title, required=True),
        count("steps", COUNTERS["steps"].title, minimum=1),
        Column("duration", NUMBER, "Wall clock, seconds", required=True, minimum=0),
        Column("cost", NUMBER, "USD; empty with no usage, or with any usage that has no price", minimum=0),
        Column("priced_cost", NUMBER, "USD of the usage that has a price; empty if none has", minimum=0),
        Column("unpriced_models", TEXTS, "The models whose usage has no price"),
        *columns_of(SPANS, ["exit_status"]),
        Column("models", TEXTS, "The models called"),
        Column("tools", TEXTS, "The tools called"),
        *columns_of(SPANS, ["tags", "metadata"]),
    ),
    day_of="start",
    unique=("trace_id",),
    rules=(("ends after it starts", "start <= end"), ("settles after it ends", "end <= settles_at")),
)

COUNTER_TABLE = Table(
    "counter_table",
    "One row per trace: its fields, its counters, and the spans that show them.",
    (
        *SETTLED_TRACES.columns,
        *(count(name, COUNTERS[name].title) for name in ("model_calls", "tool_calls", "tool_errors", "tool_retries")),
        count("longest_tool_run", COUNTERS["longest_tool_run"].title),
        count("max_call_repeats", "Empty where tools were called and none has an input", required=False),
        Column("has_tool_error", FLAG, COUNTERS["has_tool_error"].title, required=True),
        Column("has_loop", FLAG, "Empty where the repeats are"),
        Column("exit", TEXT, "Empty with no exit status, or an unknown one", choices=("normal", *EXITS)),
        Column("tool_counts", INTEGERS, "The calls of each of `tools`"),
        Column("tool_spans", TEXTS, "The first call of each of `tools`"),
        Column("error_span", TEXT, "The first span with an error"),
        Column("tool_error_span", TEXT, "The first tool call with an error"),
        *(Column(f"{name}_span", TEXT, f"The first tool call with an error of class {name}") for name in ERROR_CLASSES),
        Column("retry_span", TEXT, "The first retry"),
        Column("longest_run_span", TEXT, "The call that begins the longest run of one tool"),
        Column("loop_span", TEXT, "The first call that is a third repeat"),
    ),
    day_of="start",
    unique=("trace_id",),
    rules=(
        ("calls are steps", "model_calls + tool_calls <= steps"),
        ("tool errors are tool calls", "tool_errors <= tool_calls"),
        ("a retry follows an error", "tool_retries <= tool_errors"),
        ("a run is made of tool calls", "longest_tool_run <= tool_calls"),
    ),
)

RELEASE_INDEX = Table(
    "release_index",
    "One row per release and day that has traces.",
    (
        STREAM,
        Column("release", TEXT, "Empty text for traces with no release", required=True),
        DAY_START,
        count("stored", "All traces", minimum=1),
        count("spans", "Their spans", minimum=1),
        count("excluded", "Traces that `include` keeps out"),
        count("experiments", "Included traces of experiment runs"),
        count("traces", "The other traces, which samples are drawn from"),
        Column("first_start", TIME, "The earliest start among `traces`"),
        Column("last_start", TIME, "The latest start among `traces`"),
        Column("last_end", TIME, "The latest end of any trace", required=True),
        Column("settles_at", TIME, "When the last trace settles", required=True),
        Column("unpriced_models", TEXTS, "The models whose usage has no price"),
        Column("unknown_exits", TEXTS, "Some of the exit statuses that the settings do not map"),
    ),
    unique=("stream", "release", "day_start"),
    rules=(("every trace is accounted for", "excluded + experiments + traces == stored"),),
)

_COMPARISON = (
    STREAM,
    RELEASE,
    DAY_START,
    Column("sensitivity", TEXT, "The sensitivity in force", required=True, choices=tuple(SENSITIVITIES)),
    Column("window_end", TIME, "The last trace start in the release's window"),
    Column("first_seen", TIME, "The release's first start in the 90 days that were read"),
    Column("reference", TEXT, "The release compared with; empty where there is no baseline"),
    Column("reference_first_seen", TIME, "The reference's first start in those 90 days"),
    count("reference_traces", "The size of the reference sample", required=False),
    Column("reference_capped", FLAG, "True if the reference sample hit its cap", required=True),
    Column("counter", TEXT, "Empty in the one row of a partition with no baseline", choices=tuple(COUNTERS)),
    _KEY,
    Column("reference_mean", NUMBER, "The middle of the band", minimum=0),
    Column("h", NUMBER, "The band is the reference mean plus or minus this", minimum=0),
)
_PER_COUNTER = ("stream", "release", "day_start", "counter", "key")

REFERENCE_BASELINES = Table(
    "reference_baselines",
    "One row per release, day and counter: the band that the reference sets, as of the end of that day.",
    (*_COMPARISON, Column("status", TEXT, "Why there is no band", choices=NO_FIGURE_STATUSES)),
    day_of="day_start",
    unique=_PER_COUNTER,
)

BAND_VERDICTS = Table(
    "band_verdicts",
    "One row per release, day and counter: the release against its band, as of the end of that day.",
    (
        *_COMPARISON,
        Column("release_status", TEXT, "The verdict on the whole release", required=True, choices=RELEASE_STATUSES),
        count("traces", "The size of the release sample"),
        Column("capped", FLAG, "True if either sample hit its cap", required=True),
        Column("status", TEXT, "The verdict on the counter", choices=("inside", "outside", *NO_FIGURE_STATUSES)),
        Column("mean", NUMBER, "The mean of the release sample", minimum=0),
        Column("ratio", NUMBER, "Distance from the reference mean in band widths; outside above 1", minimum=0),
    ),
    day_of="day_start",
    unique=_PER_COUNTER,
    rules=(("outside means a ratio above 1", "(status == 'outside') == (ratio > 1)"),),
)

RELEASE_TREND = Table(
    "release_trend",
    "As `band_verdicts`, for each release's own last 7 days with no later data hidden. The day is its last.",
    BAND_VERDICTS.columns,
    unique=("stream", "release", "counter", "key"),
    rules=BAND_VERDICTS.rules,
)

DETECTIONS = Table(
    "detections",
    "One row per trace and counter that was outside a band or matched a fixed rule, as first written.",
    (
        STREAM,
        RELEASE,
        *columns_of(SETTLED_TRACES, ["trace_id", "trace_key", "start"]),
        Column("span_id", TEXT, "The span that shows it, where there is one"),
        _MATCHED,
        _KEY,
        Column("value", NUMBER, "The trace's value", required=True, minimum=0),
        Column("mode", TEXT, "Against a reference, or a fixed rule", required=True, choices=("band", "rule")),
        Column("reference", TEXT, "The release that set the band"),
        Column("reference_mean", NUMBER, "The middle of that band", minimum=0),
        Column("h", NUMBER, "Its width on each side", minimum=0),
        Column("class", TEXT, "Only where the counter itself names one", choices=("loop", *ERROR_CLASSES, *EXITS)),
        Column("written_at", TIME, "When the claim was made", required=True),
    ),
    day_of="start",
    unique=("stream", "release", "trace_id", "counter", "key"),
)

DETECTION_MATCHES = Table(
    "detection_matches",
    "One row per release, day, counter and key: every trace of that day that has matched, stored or not.",
    (
        STREAM,
        RELEASE,
        DAY_START,
        _MATCHED,
        _KEY,
        count("matched", "How many", minimum=1),
        Column("trace_keys", INTEGERS, "Which", required=True),
    ),
    day_of="day_start",
    unique=_PER_COUNTER,
)
