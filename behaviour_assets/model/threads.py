"""The ten states of a scored conversation, and the tables of the audit."""

from behaviour_assets.model.inputs import RECEIPTS
from behaviour_assets.model.results import count
from behaviour_assets.model.tables import FLAG, NUMBER, TEXT, TEXTS, TIME, Column, Table, columns_of

NEXT_STEPS = {
    "telemetry_missing": "An expected trace is not stored. Check the flush, the collector and the project.",
    "thread_fragmented": "Its turns carry different thread ids. Mend how the id is passed on before judging.",
    "active": "The conversation may go on. Leave it alone.",
    "coverage_excluded": "It was not picked for scoring. Count it as not covered.",
    "scoring_pending": "The evaluator still has time. Wait.",
    "scoring_overdue": "No score came. Check the evaluator's logs, credentials, rate limits and queue.",
    "score_stale": "The score is of an earlier version of the conversation. Score it again.",
    "quality_alert": "The score misses the threshold. Read the conversation.",
    "outcome_unverified": "No receipt confirms the last turn's outcome. Ask the destination.",
    "verified": "Nothing to do. Keep the record.",
}
STATES = tuple(NEXT_STEPS)
"""In order of precedence: a thread is in the first that applies."""
QUIET_STATES = ("active", "coverage_excluded", "scoring_pending")
"""Legitimate waiting or sampling, which never pages."""

_FINDING = (
    Column("project", TEXT, "The project in which the thread is expected"),
    Column("policy", TEXT, "The name of the score that is audited; empty where no thread has a score"),
    Column("state", TEXT, "The first state that applies", required=True, choices=STATES),
    Column(
        "identity", TEXT, "`observed` where no turns were expected", required=True, choices=("expected", "observed")
    ),
    Column("changes_at", TIME, "When the clock alone will change the state"),
    count("turns", "The stored traces that carry the thread's id"),
    count("missing_turns", "Expected traces that are not stored in the project"),
    count("stray_turns", "Expected traces that carry another thread id, or none"),
    Column("dated", TIME, "The start of the last turn, stored or missing", required=True, minimum=0),
    Column("last_turn", TIME, "The start of the last stored turn"),
    Column("last_activity", TIME, "The latest span end"),
    Column("selected", FLAG, "The sampling decision; empty where none was recorded"),
    Column("score", NUMBER, "The latest score, stale or not"),
    Column("score_time", TIME, "When it was given"),
    Column("receipt_ok", FLAG, "The latest receipt"),
    Column("receipt_time", TIME, "When the destination answered"),
    Column("receipt_problem", TEXT, "Why the receipt function gave no answer"),
)

AUDITED_THREADS = Table(
    "audited_threads",
    "One row per thread and policy, with ids as given. It is shown and never stored.",
    (
        Column("thread_id", TEXT, "The conversation", required=True),
        *_FINDING,
        Column("observed_ids", TEXTS, "The thread ids that its turns carry"),
        Column("next_step", TEXT, "What to do", required=True),
    ),
)

THREAD_AUDIT = Table(
    "thread_audit",
    "One row per thread and policy each time that its state, evidence or policy changed, by the day of its last turn.",
    (
        Column("thread_hash", TEXT, "Keyed hash of the project and the thread id", required=True),
        Column("looked_at", TIME, "The time of the look", required=True, minimum=0),
        Column("workspace", TEXT, "The workspace in which the thread is expected"),
        *_FINDING,
        Column("observed_hashes", TEXTS, "Keyed hashes of the thread ids that its turns carry"),
        Column("cooldown_seconds", NUMBER, "The policy's cooldown", required=True, minimum=0),
        Column("grace_seconds", NUMBER, "The policy's grace period", required=True, minimum=0),
        Column("threshold", NUMBER, "The policy's threshold", required=True),
        Column("better", TEXT, "Which side of it is acceptable", required=True, choices=("higher", "lower")),
        Column("sampling_rate", NUMBER, "The policy's sampling rate", required=True, minimum=0, maximum=1),
        Column("rule_version", TEXT, "The version of the scoring rule"),
        Column("evaluator", TEXT, "What gives the score"),
    ),
    day_of="dated",
    rules=(("verified has every turn", "(state != 'verified') | (missing_turns + stray_turns == 0)"),),
)

CONFIRMED_OUTCOMES = Table(
    "confirmed_outcomes",
    "One row per outcome that a policy's receipt function confirmed, so that the destination is not asked again.",
    (*columns_of(RECEIPTS, ["project", "thread_id", "time", "ok"]), *_FINDING[1:2]),
    day_of="time",
)
